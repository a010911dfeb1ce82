"""Confidence intervals for one quantity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from probebook import checks
from probebook.metrics.jackknife import jackknife_error

# Predictions from cross-fitting are not independent: each example is scored once, and helps to fit
# the probes that score the other folds. Where they mostly fit noise, every pair of examples so
# enters the sum twice, which doubles its variance. Intervals are widened by this factor.
CROSS_FITTED = 2**0.5


@dataclass(frozen=True)
class Estimate:
    """A value and its interval. ``f"{estimate:.1%}"`` formats all three numbers."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def as_columns(name: str, value: Estimate) -> dict[str, float]:
    """An estimate as three columns."""
    return {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}


def proportion(hits: ArrayLike) -> Estimate:
    """The share of true entries, with Wilson's 95% interval."""
    values = checks.flags(hits, "hits")
    n, share, z = len(values), values.mean(), stats.norm.isf((1 - 0.95) / 2)
    centre, half = n * share + z**2 / 2, z * np.sqrt(n * share * (1 - share) + z**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (n + z**2), 0, 1).tolist()
    return Estimate(float(share), low, high)


def mean_interval(values: ArrayLike, level: float = 0.95) -> Estimate:
    """The mean of a few independent repeats, with Student's interval."""
    repeats = checks.vector(values, "values")
    checks.fraction(level, "level")
    if len(repeats) < 2:
        raise ValueError("values must hold at least two repeats.")
    half = float(stats.t.isf((1 - level) / 2, len(repeats) - 1) * stats.sem(repeats))
    mean = float(repeats.mean())
    return Estimate(mean, mean - half, mean + half)


def bootstrap_mean(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    level: float = 0.95,
    draws: int = 10_000,
    seed: int = 0,
) -> Estimate:
    """The mean, with a percentile interval from resampling examples, or else whole groups."""
    numbers = checks.vector(values, "values").astype(float)
    checks.fraction(level, "level")
    if draws < 1:
        raise ValueError(f"draws must be at least 1, not {draws}.")
    units = np.arange(len(numbers)) if groups is None else checks.encode(groups, "groups")[1]
    checks.same_length(examples=numbers, groups=units)
    sums, sizes = np.bincount(units, numbers), np.bincount(units)
    # Units with the same sum and size are interchangeable, so a resample is one multinomial draw.
    kinds, counts = np.unique(sums + 1j * sizes, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(len(sums), counts / len(sums), size=draws)
    means = (drawn @ kinds.real) / (drawn @ kinds.imag)
    low, high = np.quantile(means, [(1 - level) / 2, (1 + level) / 2]).tolist()
    return Estimate(float(numbers.mean()), low, high)


def balanced_mean(
    values: np.ndarray,
    codes: np.ndarray,
    units: np.ndarray,
    *,
    level: float = 0.95,
    widening: float = 1.0,
) -> Estimate:
    """The mean over classes of each class's mean, with a Student interval that clusters by unit.

    ``values`` are hits, or differences of hits. ``codes`` number the true classes from 0, and
    ``units`` the independent units from 0 without gaps. Where those differ in size, the interval
    is at least as wide as the jackknife's.
    """
    value, error, freedom = balanced_error(values, codes, units)
    half = float(widening * stats.t.isf((1 - level) / 2, freedom) * error)
    if np.ptp(np.bincount(units)):
        error, freedom = jackknife_error(values, codes, units)
        half = max(half, float(widening * stats.t.isf((1 - level) / 2, freedom) * error))
    return Estimate(value, value - half, value + half)


def balanced_error(
    values: np.ndarray, codes: np.ndarray, units: np.ndarray
) -> tuple[float, float, float]:
    """The value of ``balanced_mean``, its standard error, and that error's degrees of freedom.

    Two unseen errors are added to the variance, as in Agresti and Coull's (1998) interval, so that
    a perfect score does not pass for a certain one. Where no error shows otherwise, each of the two
    takes a whole unit. A class within a single unit cannot show its variance, and is given that of
    a coin.
    """
    counts, count = np.bincount(codes), units.max() + 1
    present = counts[counts > 0]
    means = np.bincount(codes, values) / counts.clip(min=1)
    spans = np.bincount(np.unique(codes.astype(np.int64) * count + units) // count)
    free = (spans - 1).clip(min=1)
    scale = np.sqrt(spans / free) / counts.clip(min=1)
    deviations = np.bincount(units, (values - means[codes]) * scale[codes])
    chances = spans[spans > 0] if (values == values[0]).all() else present
    variance = (deviations**2).sum() + 2 * np.mean(chances**-2.0) + (spans == 1).sum() / 4
    # Satterthwaite's degrees of freedom, for units that vary alike in every class.
    shares = 1 / spans[spans > 0]
    freedom = min(count - 1, shares.sum() ** 2 / (shares**2 / free[spans > 0]).sum())
    return float(means.sum() / len(present)), np.sqrt(variance) / len(present), freedom
