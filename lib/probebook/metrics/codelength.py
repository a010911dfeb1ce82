"""The online code length of labels given features (Voita and Titov, 2020)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.neural_network import MLPClassifier

from probebook import checks
from probebook.metrics.gain_intervals import effective_groups
from probebook.metrics.intervals import Estimate
from probebook.metrics.jackknife import jackknife_error
from probebook.probes.estimators import LinearProbe, MLPProbe

_OPEN_C = 4.0 ** np.arange(-7, 3)


@dataclass(frozen=True)
class CodeLength:
    """``bits`` with the features, against ``baseline_bits`` without them.

    ``cumulative_bits[i]`` is the cost of the first ``sent[i]`` labels. The 95% intervals allow for
    which examples, or groups, were there to be sent. They take the fitted probes as given.
    """

    bits: float
    baseline_bits: float
    sent: tuple[int, ...]
    cumulative_bits: tuple[float, ...]
    bits_interval: Estimate | None = None
    compression_interval: Estimate | None = None

    @property
    def compression(self) -> float:
        """``baseline_bits / bits``, which is above 1 when the features help."""
        return self.baseline_bits / self.bits


def online_code_length(
    Z: ArrayLike,
    y: ArrayLike,
    *,
    calibrated: bool = True,
    probe: BaseEstimator | None = None,
    seed: int = 0,
    groups: ArrayLike | None = None,
) -> CodeLength:
    """The minimum description length (MDL) of labels given features (Voita and Titov, 2020).

    Shuffled labels are sent in blocks, each at ``-Σ log₂ p(y | z)`` under a probe of those before.

    *Calibrated*: the probe is an ``MLPProbe``, blocks double in size, and the baseline is the
    Krichevsky-Trofimov code, which learns the label frequencies. Each block is sent by an equal
    mixture of probe and baseline, so it never costs more than one bit above the baseline.

    *Not calibrated*, as the Latent-Anything notebook has it: an MLP trained without early
    stopping, ten equal blocks, probabilities floored at 1e-6, and a uniform baseline.

    Parameters
    ----------
    Z, y : array (n, d) and (n,)
        Features and labels.
    calibrated : bool
        Which of the two codes to use.
    probe : classifier, optional
        Any scikit-learn classifier with ``predict_proba``, in place of the MLP. A
        ``LinearProbe()`` without a ``C`` is, in the calibrated code, a mixture over ``C`` from 4⁻⁷
        to 16, weighted by the labels already sent. Any other keeps the settings that it is given:
        if they make it overconfident, as a weak penalty on wide features does, it saves nothing.
    seed : int
        For the order of the labels, and the MLP.
    groups : array (n,), optional
        Each group is sent within one block, so that no probe has met it before.

    Returns
    -------
    CodeLength
        ``bits``, ``baseline_bits`` and their ratio, ``compression``; and ``bits_interval`` and
        ``compression_interval``, which take the fitted probes as given.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import LinearProbe, online_code_length
    >>> Z = np.random.default_rng(0).normal(size=(500, 4))
    >>> online_code_length(Z, Z[:, 0] > 0, probe=LinearProbe()).compression > 3
    True
    """
    features, classes, codes = checks.labelled(Z, y)
    order = np.random.RandomState(seed).permutation(len(codes))
    ends = np.arange(len(codes) + 1)
    if groups is not None:
        group_of = checks.encode(groups, "groups")[1]
        checks.same_length(y=codes, groups=group_of)
        turn = np.random.RandomState(seed).permutation(group_of.max() + 1)[group_of]
        order, ends = np.argsort(turn, kind="stable"), np.append(0, np.bincount(turn).cumsum())
    features, codes, n, count = features[order], codes[order], len(codes), len(classes)
    if calibrated:
        probe = MLPProbe(random_state=seed) if probe is None else probe
        doublings = max(1, int(np.log2(n / (8 * count))))
        edges = _snapped([0] + [n >> shift for shift in range(doublings, -1, -1)], ends)
        baseline = [_frequency_code(codes[:edge], count) for edge in edges]
    else:
        probe = MLPClassifier((64,), max_iter=2000, random_state=seed) if probe is None else probe
        edges = _snapped(np.linspace(0, n, 11).astype(int), ends)
        baseline = [edge * float(np.log2(count)) for edge in edges]

    # What each label costs without the features, and with them, is kept for the intervals.
    costs, without = [], -np.log2(np.bincount(codes)[codes] / n) * calibrated
    each, rivals = without.copy(), _rivals(probe) if calibrated else [probe]
    trust = np.full(len(rivals), 1 / len(rivals))
    for (start, stop), plain in zip(pairwise(edges), np.diff(baseline), strict=True):
        if len(set(codes[:start])) < 2:
            costs.append(plain)
            continue
        chances = _chances(rivals, features[:stop], codes[:stop], start)
        right, trust = _mixed(chances, trust) if len(rivals) > 1 else (chances[0], trust)
        if calibrated:
            # A class that has not occurred yet keeps the share that the baseline gives it.
            share, unseen = 1 / (2 * start + count), count - len(set(codes[:start]))
            seen = np.isin(codes[start:stop], codes[:start])
            right = np.where(seen, right * (1 - share * unseen), share).clip(min=1e-300)
            costs.append(1 - np.logaddexp2(np.log2(right).sum(), -plain))
            if -np.log2(right).sum() < plain:
                each[start:stop] = -np.log2(right)
        else:
            each[start:stop] = -np.log2(right.clip(min=1e-6))
            costs.append(each[start:stop].sum())
    cumulative = np.cumsum(costs).tolist()
    bits, ratio = cumulative[-1], baseline[-1] / cumulative[-1]
    bits_spread = _spread(each / bits, edges, ends)
    ratio_spread = _spread(without / baseline[-1] - each / bits, edges, ends)
    # The mixture's bit a block is paid or not, as the probe happens to do.
    ratio_spread = max(ratio_spread, 1 + calibrated * len(costs) / bits)
    return CodeLength(
        bits,
        baseline[-1],
        tuple(edges[1:]),
        tuple(cumulative),
        Estimate(bits, bits / bits_spread, bits * bits_spread),
        Estimate(ratio, ratio / ratio_spread, ratio * ratio_spread),
    )


def _rivals(probe: BaseEstimator) -> list[BaseEstimator]:
    """The probe, or a copy for each penalty if it leaves its own open."""
    if isinstance(probe, LinearProbe) and probe.C is None:
        return [clone(probe).set_params(C=C) for C in _OPEN_C]
    return [probe]


def _chances(
    probes: list[BaseEstimator], features: np.ndarray, codes: np.ndarray, start: int
) -> np.ndarray:
    """The probability (probes, rows) of each label from ``start`` on, after a fit to the rest."""
    fitted, rows = [clone(probe) for probe in probes], np.arange(len(codes) - start)
    if len(fitted) > 1:
        LinearProbe.fit_sweep(fitted, features[:start], codes[:start], None)
    else:
        fitted = [fitted[0].fit(features[:start], codes[:start])]
    probs, chances = np.zeros((len(rows), codes.max() + 1)), []
    for probe in fitted:
        probs[:, probe.classes_] = probe.predict_proba(features[start:])
        chances.append(probs[rows, codes[start:]])
    return np.array(chances)


def _mixed(chances: np.ndarray, trust: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's probability under Bayes' mixture of the probes, and the next block's ``trust``.

    A tenth of the trust is shared out anew, since more rows may favour another penalty.
    """
    evidence = np.log(trust)[:, None] + np.log(chances.clip(min=1e-300)).cumsum(axis=1)
    right = np.exp(np.diff(logsumexp(evidence, axis=0), prepend=0))
    return right, 0.9 * softmax(evidence[:, -1]) + 0.1 / len(trust)


def _spread(shares: np.ndarray, edges: list[int], ends: np.ndarray) -> float:
    """The factor of a 95% interval, from what each label adds to a quantity's logarithm.

    This is the delta method, with the blocks as strata and the groups as units.
    """
    centred = np.concatenate([block - block.mean() for block in np.split(shares, edges[1:-1])])
    totals = np.add.reduceat(centred, ends[:-1])
    freedom = max(len(totals) - len(edges) + 1, 1)
    error = np.sqrt((totals**2).sum() * len(totals) / freedom)
    half, sizes = stats.t.isf(0.025, freedom) * error, np.diff(ends)
    if effective_groups(sizes) < 100:
        # A large group can fill a block, and centring the block then hides it.
        units = np.arange(len(sizes)).repeat(sizes)
        spread, degrees = jackknife_error(shares * len(shares), np.zeros_like(units), units)
        half = max(half, stats.t.isf(0.025, degrees) * spread)
    return float(np.exp(half))


def _snapped(edges: ArrayLike, ends: np.ndarray) -> list[int]:
    """Each edge moved on to the next place where a group ends."""
    return np.unique(ends[ends.searchsorted(np.asarray(edges))]).tolist()


def _frequency_code(codes: np.ndarray, count: int) -> float:
    """Bits when each label has probability ``(times seen + ½) / (labels sent + count / 2)``."""
    log_probability = (gammaln(np.bincount(codes, minlength=count) + 0.5) - gammaln(0.5)).sum()
    log_probability -= gammaln(len(codes) + count / 2) - gammaln(count / 2)
    return float(-log_probability / np.log(2))
