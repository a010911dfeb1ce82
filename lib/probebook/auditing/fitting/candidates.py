"""The models among which the audit's heads are chosen."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

NONLINEAR = ("rbf", "mlp", "quadratic")
# The kernel also reads this many leading principal components, and the quadratic head at most.
LEADING = 8
# A massive direction would use up the steps of the heads that descend a gradient, so they ask for
# these features. Rows that need no whitening give them the standardised ones.
EVEN = "whitened"


@dataclass(frozen=True)
class Candidate:
    """A kind of ``head``, the ``features`` that it reads, and its ``penalty``.

    Except in the networks, that is the L2 penalty on the mean loss, or 1 / nC. It so shrinks a fit
    as much when that is repeated on more rows.

    Features are ``"standardised"``, ``"whitened"``, ``"unscaled"``, or the ``"leading"`` principal
    components. The kernel has a ``gamma``, and the networks and the L1 probe a ``sparsity``. A
    nonlinear head may be fitted ``on_residuals`` of a linear probe. A ``linearised`` network is the
    linear probe along its mean gradient, and a linear probe may have ``tuned_thresholds``.
    The quadratic head multiplies so many ``components``. A ``gated`` network's scores are
    multiplied by a linear probe's leaning, so it need only learn where that probe is to be trusted,
    and where to be reversed. Logistic regression with ``flips`` allows for wrong labels.
    """

    head: str
    features: str
    penalty: float = 0.0
    gamma: float | None = None
    sparsity: float = 0.0
    on_residuals: bool = False
    linearised: bool = False
    tuned_thresholds: bool = False
    components: int | None = None
    gated: bool = False
    flips: bool = False

    @property
    def linear(self) -> bool:
        """Whether it is linear in the features as they were given."""
        return self.head not in NONLINEAR or self.linearised


GATED = Candidate("mlp", EVEN, 0.35, gated=True)
SPARSE = Candidate("l1", EVEN, sparsity=0.7)


def grid(
    scalings: Collection[str], shape: tuple[int, ...], classes: int, nonlinear: bool
) -> list[Candidate]:
    """For training rows of this ``shape``. Without ``classes`` the targets are continuous.

    The smoothest fits come first, so that a tie goes to them.
    """
    width = shape[1]
    found = []
    for features in scalings:
        if classes:
            # On wide features weak penalties are slow to converge, and seldom of use.
            weak = [penalty for penalty, most in ((3e-5, 128), (1e-7, 32)) if width <= most]
            found += [Candidate("logistic", features, p) for p in (1.0, 0.1, 0.01, 1e-3, *weak)]
        penalties = (100.0, 20.0, 5.0, 2.0, 1.0, 0.3, 0.1, 0.03, 3e-3, 1e-6)
        found += [Candidate("ridge", features, penalty) for penalty in penalties]
    found += [Candidate("l1", EVEN, sparsity=sparsity) for sparsity in (1.5, 0.7, 0.25)]
    if nonlinear:
        networks = _networks()
        found += [replace(each, linearised=True) for each in networks]
        found += _quadratics(min(shape)) + _kernels(scalings, min(shape)) + networks
        if classes == 2:
            found.append(GATED)
        if robust(shape, classes):
            found.append(replace(GATED, penalty=0.08, sparsity=0.4))
    if 0 < classes <= 10:
        sharp = [each for each in found if each.linearised and not each.on_residuals]
        sharp += [SPARSE, base(shape, classes)]
        sharp += filter(None, [robust(shape, classes)])
        found += [replace(each, tuned_thresholds=True) for each in sharp]
    return found


def base(shape: tuple[int, ...], classes: int) -> Candidate:
    """The linear probe whose residuals are learnt. Wide features need more penalty."""
    wanted = shape[1] / shape[0] / (4 if classes else 1)
    penalty = 10.0 ** np.clip(round(np.log10(wanted)), -3, 0)
    return Candidate("logistic" if classes else "ridge", EVEN, float(penalty))


def robust(shape: tuple[int, ...], classes: int) -> Candidate | None:
    """The linear probe that allows for wrong labels, if there are rows enough to tell them."""
    possible = classes == 2 and shape[0] >= 10 * shape[1]
    return Candidate("logistic", EVEN, 3e-5, flips=True) if possible else None


def landmark_count(examples: int, final: bool) -> int:
    """How many training examples carry the kernel: while it is tuned, or in its ``final`` fit."""
    count = int(np.clip(examples // 8, 160, 700))
    return min(examples, 4 * count if final else count)


def _networks() -> list[Candidate]:
    settings = ((1.3, 0.0, True), (0.15, 1.2, True), (0.08, 0.4, False), (0.25, 0.0, False))
    return [
        Candidate("mlp", EVEN, penalty, sparsity=sparsity, on_residuals=on_residuals)
        for penalty, sparsity, on_residuals in settings
    ]


def _quadratics(rank: int) -> list[Candidate]:
    counts = [count for count in (2, 4, LEADING) if count < 2 * rank]
    return [
        Candidate("quadratic", "leading", 0.1, on_residuals=True, components=count)
        for count in counts
    ]


def _kernels(scalings: Collection[str], rank: int) -> list[Candidate]:
    kernels = [("standardised", 0.3), *((features, 1.0) for features in scalings)]
    if rank <= 16:
        kernels.append(("standardised", 5.0))
    if rank > 2 * LEADING:
        kernels.append(("leading", 0.3))
    return [
        Candidate("rbf", features, penalty, gamma, on_residuals=on_residuals)
        for features, gamma in kernels
        for penalty in (1e-2, 6e-4, 3e-5)
        for on_residuals in (True, False)
    ]
