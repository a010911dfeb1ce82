"""Intervals over concepts that come in families. A family counts as one draw, of its own size."""

import numpy as np
import pandas as pd
from scipy import stats

from probebook.metrics.gain_intervals import effective_groups
from probebook.metrics.intervals import Estimate
from probebook.metrics.jackknife import jackknife_error

FEWEST_FAMILIES = 3  # With fewer there is no interval.


def family_mean(values: pd.Series, families: pd.Series) -> Estimate:
    """The mean of all known ``values``, with Student's interval from leaving out each family."""
    known = values.notna()
    numbers, units = values[known].to_numpy(float), pd.factorize(families[known])[0]
    mean = float(numbers.mean()) if len(numbers) else np.nan
    if len(set(units)) < FEWEST_FAMILIES:
        return Estimate(mean, np.nan, np.nan)
    error, freedom = jackknife_error(numbers, np.zeros(len(units), int), units)
    half = float(stats.t.isf(0.025, freedom) * error)
    return Estimate(mean, mean - half, mean + half)


def family_share(hits: pd.Series, families: pd.Series) -> Estimate:
    """The share of ``hits``, with an interval in the manner of Korn and Graubard (1998).

    That is Clopper and Pearson's, for the number of independent draws that would be as precise.
    A share near 0 or 1 shows little of its spread, so the draws are taken to be no more than the
    families. At 0 or 1 they are as many as the families are worth, given their unlike sizes.
    """
    mean = family_mean(hits, families)
    if np.isnan(mean.low):
        return mean
    share, sizes = mean.value, families.value_counts().to_numpy()
    draws = effective_groups(sizes)
    if 0 < share < 1:
        error = max((mean.high - share) / stats.norm.isf(0.025), 1e-9)
        draws = min(share * (1 - share) / error**2, len(sizes))
    yes, no = draws * share, draws * (1 - share)
    low = stats.beta.ppf(0.025, yes, no + 1) if yes else 0
    high = stats.beta.isf(0.025, yes + 1, no) if no else 1
    return Estimate(share, float(low), float(high))
