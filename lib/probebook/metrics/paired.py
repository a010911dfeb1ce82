"""Compare two classifiers on the same examples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, signal, stats

from probebook import checks
from probebook.metrics.intervals import (
    CROSS_FITTED,
    balanced_error,
    balanced_mean,
    bootstrap_mean,
    group_sums,
)


@dataclass(frozen=True)
class PairedTest:
    """The gain in accuracy over a baseline, its interval, and the disagreements behind it.

    Of ``n`` examples, the baseline alone gets ``n01`` wrong, and it alone gets ``n10`` right.
    """

    delta: float
    low: float
    high: float
    n01: int
    n10: int
    p_value: float
    n: int


def mcnemar(n01: int, n10: int) -> float:
    """The exact two-sided p-value of McNemar's test (1947): ``2 P(B ≤ min(n01, n10))``, at most 1.

    ``B`` counts heads in ``n01 + n10`` tosses of a fair coin.

    Parameters
    ----------
    n01, n10 : int
        How many examples only the one classifier gets right, and how many only the other.

    Examples
    --------
    >>> from probebook import mcnemar
    >>> round(mcnemar(26, 20), 3)
    0.461
    """
    for name, count in (("n01", n01), ("n10", n10)):
        if not (count >= 0 and float(count).is_integer()):
            raise ValueError(f"{name} must be a count, not {count}.")
    if abs(int(n01) - int(n10)) <= 1:
        return 1.0
    return float(2 * stats.binom.cdf(min(n01, n10), int(n01) + int(n10), 0.5))


def paired_test(
    correct: ArrayLike,
    baseline_correct: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    level: float = 0.95,
    draws: int = 10_000,
    seed: int = 0,
    labels: ArrayLike | None = None,
    cross_fitted: bool = False,
) -> PairedTest:
    """Compare two classifiers on the same examples: the gain in accuracy, ``(n01 - n10) / n``.

    The interval is a paired bootstrap's, and the test is exact: it flips the sign of each group's
    net gain, which without groups is McNemar's test. With ``labels`` or ``cross_fitted``, the
    interval and the test are Student's, on the groups' totals, as in an audit.

    The bootstrap's interval is too narrow with a handful of groups or of disagreements, and
    Student's with few groups of very unlike size.

    Parameters
    ----------
    correct, baseline_correct : bool array (n,)
        Whether each classifier gets each example right.
    groups : array (n,), optional
        Examples that share a group, such as a document, are not independent, and count as one.
    level : float
        The interval's coverage.
    draws, seed : int
        The number of the bootstrap's resamples, and their seed.
    labels : array (n,), optional
        The true labels. With them the gain is in balanced accuracy: each class weighs the same.
    cross_fitted : bool
        Whether the predictions come from cross-validation, whose folds train each other's probes.
        That can double the variance, so the interval is widened by √2.

    Returns
    -------
    PairedTest
        The gain ``delta`` with ``low``, ``high`` and ``p_value``. Read it with ``ruling``.

    Examples
    --------
    >>> from probebook import paired_test
    >>> correct = [True] * 90 + [False] * 10
    >>> baseline_correct = [True] * 78 + [False] * 22
    >>> test = paired_test(correct, baseline_correct)
    >>> test.delta, test.n01, test.n10, round(test.p_value, 4)
    (0.12, 12, 0, 0.0005)
    """
    ours = checks.flags(correct, "correct")
    theirs = checks.flags(baseline_correct, "baseline_correct")
    checks.same_length(correct=ours, baseline_correct=theirs)
    gains = ours - theirs
    n01, n10 = int((gains > 0).sum()), int((gains < 0).sum())
    if labels is None and not cross_fitted:
        gain = bootstrap_mean(gains, groups, level=level, draws=draws, seed=seed)
        p_value = mcnemar(n01, n10) if groups is None else _sign_flip(group_sums(gains, groups)[0])
    else:
        checks.fraction(level, "level")
        codes = np.zeros_like(gains) if labels is None else checks.encode(labels, "labels")[1]
        units = checks.encode(np.arange(len(gains)) if groups is None else groups, "groups")[1]
        checks.same_length(correct=gains, labels=codes, groups=units)
        widening = CROSS_FITTED if cross_fitted else 1.0
        gain = balanced_mean(gains, codes, units, level=level, widening=widening)
        value, error, freedom = balanced_error(gains, codes, units)
        p_value = float(2 * stats.t.sf(abs(value) / (widening * error), freedom))
    return PairedTest(gain.value, gain.low, gain.high, n01, n10, p_value, len(gains))


def _sign_flip(gains: np.ndarray) -> float:
    """Convolve the groups' ±gain into the exact null distribution of the total won."""
    null = np.ones(1)
    sizes, counts = np.unique(np.abs(gains[gains != 0]).astype(int), return_counts=True)
    for size, count in zip(sizes, counts, strict=True):
        won = np.zeros(size * count + 1)
        won[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        null = signal.convolve(null, won, method="direct")
    fewer = int(min(gains[gains > 0].sum(), -gains[gains < 0].sum()))
    return float(min(1.0, 2 * null[: fewer + 1].sum()))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Adjust p-values for having made several tests, by Holm's (1979) method.

    Parameters
    ----------
    p_values : array (tests,)
        Those of every test in the family. The tests need not be independent.

    Returns
    -------
    array (tests,)
        The adjusted p-values, in the order given.

    Examples
    --------
    >>> from probebook import holm
    >>> holm([0.04, 0.01, 0.03]).round(2).tolist()
    [0.06, 0.03, 0.06]
    """
    p = checks.vector(p_values, "p_values").astype(float)
    if ((p < 0) | (p > 1)).any():
        raise ValueError("p_values must lie between 0 and 1.")
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def mcnemar_power(disagreements: int, share: float, alpha: float = 0.05) -> float:
    """How often McNemar's test rejects if one side wins each disagreement with chance ``share``."""
    wins = np.arange(disagreements + 1)
    p_values = 2 * stats.binom.cdf(np.minimum(wins, disagreements - wins), disagreements, 0.5)
    return float(stats.binom.pmf(wins[p_values < alpha], disagreements, share).sum())


def detectable_gain(test: PairedTest, alpha: float = 0.05, power: float = 0.8) -> float:
    """The smallest true gain that McNemar's test finds with this ``power``.

    It assumes independent examples, and as many disagreements as were seen, or else the fewest
    with which the test can reject at all.
    """
    count = max(test.n01 + test.n10, int(np.log2(2 / alpha)) + 1)
    share = optimize.brentq(lambda share: mcnemar_power(count, share, alpha) - power, 0.5, 1)
    return count * (2 * share - 1) / test.n
