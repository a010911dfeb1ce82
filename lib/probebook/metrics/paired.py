"""Compare two classifiers on the same examples."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, signal, stats

from probebook import checks
from probebook.metrics.gain_intervals import (
    balanced_gain,
    effective_groups,
    grouped_critical,
    tango,
)
from probebook.metrics.intervals import CROSS_FITTED, Estimate, balanced_error
from probebook.metrics.jackknife import jackknife_error

# With fewer groups, even a gain in every one of them has an exact p-value above 0.05.
FEW_GROUPS = 6


class FewGroupsWarning(UserWarning):
    """A paired test rests on too few groups to be trusted."""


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
    n01, n10 = checks.untensored([n01, n10])
    for name, count in (("n01", n01), ("n10", n10)):
        if not (count >= 0 and float(count).is_integer()):
            raise ValueError(f"{name} must be a count, not {count}.")
    if abs(int(n01) - int(n10)) <= 1:
        return 1.0
    return float(2 * stats.binom.cdf(min(int(n01), int(n10)), int(n01) + int(n10), 0.5))


def paired_test(
    correct: ArrayLike,
    baseline_correct: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    level: float = 0.95,
    labels: ArrayLike | None = None,
    cross_fitted: bool = False,
) -> PairedTest:
    """Compare two classifiers on the same examples: the gain in accuracy, ``(n01 - n10) / n``.

    The interval is Tango's (1998) score interval, which holds with few disagreements or none. With
    ``groups``, it is widened to match Student's interval on the groups' totals; and if there is no
    disagreement at all, it allows for whole groups that disagree. The test is exact: it flips the
    sign of each group's net gain, which without groups is McNemar's test. So in a close case, the
    interval can exclude zero while the test does not reject.

    With ``labels`` or ``cross_fitted``, the interval and the test are Student's, on the groups'
    totals. Where few groups disagree, the interval reaches as far as Tango's. Both allow for groups
    of unlike size, by the jackknife, and for disagreements in a rare class that the sample lacks.

    The interval is too narrow if much of the gain comes from a rare kind of group that the sample
    may lack.

    Parameters
    ----------
    correct, baseline_correct : bool array (n,)
        Whether each classifier gets each example right.
    groups : array (n,), optional
        Examples that share a group, such as a document, are not independent, and count as one.
    level : float
        The interval's coverage.
    labels : array (n,), optional
        The true labels. With them the gain is in balanced accuracy: each class weighs the same.
    cross_fitted : bool
        Whether the predictions come from cross-validation, whose folds train each other's probes.
        That can double the variance, so the interval is widened by √2.

    Returns
    -------
    PairedTest
        The gain ``delta`` with ``low``, ``high`` and ``p_value``. Read it with ``ruling``.

    Warns
    -----
    FewGroupsWarning
        If the groups are worth fewer than six of equal size. A single group is an error, since it
        cannot show how groups differ.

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
    checks.fraction(level, "level")
    gains, n = ours - theirs, len(ours)
    n01, n10 = int((gains > 0).sum()), int((gains < 0).sum())
    units = np.arange(n) if groups is None else checks.encode(groups, "groups")[1]
    checks.same_length(correct=gains, groups=units)
    if labels is not None or cross_fitted:
        codes = np.zeros_like(gains) if labels is None else checks.encode(labels, "labels")[1]
        checks.same_length(correct=gains, labels=codes)
        if n < 2:
            raise ValueError("correct must hold at least two examples for Student's interval.")
        widening = CROSS_FITTED if cross_fitted else 1.0
        gain, p_value = _balanced(gains, codes, units, level, widening)
    elif groups is None:
        gain = tango(n01, n10, n, stats.norm.isf((1 - level) / 2))
        p_value = mcnemar(n01, n10)
    else:
        gain = tango(n01, n10, n, grouped_critical(gains, units, level))
        p_value = _sign_flip(np.bincount(units, gains))
    if groups is not None:
        _warn_of_few_groups(np.bincount(units))
    return PairedTest(gain.value, gain.low, gain.high, n01, n10, p_value, n)


def _balanced(
    gains: np.ndarray, codes: np.ndarray, units: np.ndarray, level: float, widening: float
) -> tuple[Estimate, float]:
    """``balanced_gain`` and its p-value, or the jackknife's where those are more cautious."""
    gain = balanced_gain(gains, codes, units, level, widening)
    _, error, freedom = balanced_error(gains, codes, units)
    p_value = 2 * stats.t.sf(abs(gain.value) / (widening * error), freedom)
    error, freedom = jackknife_error(gains, codes, units)
    # An example of a rare class weighs more than others, and the sample may lack those that
    # disagree. Three are allowed for, the most that plausibly go unseen.
    counts = np.bincount(codes)
    error = widening * np.sqrt(error**2 + 3 * np.ptp((len(counts) * counts) ** -2.0))
    if error:
        p_value = max(p_value, 2 * stats.t.sf(abs(gain.value) / error, freedom))
    half = float(stats.t.isf((1 - level) / 2, freedom) * error)
    low, high = min(gain.low, gain.value - half), max(gain.high, gain.value + half)
    return Estimate(gain.value, max(low, -1.0), min(high, 1.0)), float(p_value)


def _warn_of_few_groups(sizes: np.ndarray) -> None:
    if (worth := round(effective_groups(sizes))) < FEW_GROUPS:
        unequal = f", so unlike in size that they count as {worth}" if worth < len(sizes) else ""
        warnings.warn(
            f"paired_test has only {len(sizes)} groups{unequal}. Its interval holds only if the "
            "groups' gains are roughly normal, which so few cannot show. Test on more groups, or "
            "report each group's gain on its own.",
            FewGroupsWarning,
            stacklevel=3,
        )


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
