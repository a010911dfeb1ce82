"""Conditional probing (Hewitt, Ethayarajh, Liang and Manning, 2021)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator

from probebook import checks
from probebook.metrics.gain_intervals import effective_groups
from probebook.metrics.intervals import Estimate, bootstrap_mean
from probebook.metrics.jackknife import jackknife_error
from probebook.metrics.temperature import best_temperature, log_losses
from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import select_probe
from probebook.probes.solver import feature_scales

_PARTS = ("train", "validation", "test")
# Factors on the baseline and on the new features. A quarter is sixteen times the penalty.
_BALANCES = ((1, 1), (1, 1 / 4), (1, 1 / 16), (1 / 4, 1), (1 / 16, 1))
# With fewer groups of equal size than this, a percentile bootstrap is too narrow.
_MANY_GROUPS = 500


@dataclass(frozen=True)
class ConditionalInformation:
    """The bits that a test label costs given the baseline, and given both sets of features.

    ``gain`` is their difference, with its 95% interval. ``saved`` has that difference for each
    test row. ``unknown`` counts the test rows whose class no training row has: they cost nothing
    on either side.
    """

    gain: Estimate
    baseline_bits: float
    joint_bits: float
    unknown: int
    saved: np.ndarray = field(compare=False, repr=False)


def conditional_probing(
    Z: ArrayLike,
    baseline: ArrayLike,
    y: ArrayLike,
    split: ArrayLike,
    *,
    candidates: Mapping[Any, BaseEstimator] | None = None,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> ConditionalInformation:
    """What features add to a baseline, in bits for each label (Hewitt and others, 2021).

    One probe reads the baseline, and another reads it side by side with ``Z``. The gain is the
    fall in test log-loss, ``H(y | baseline) - H(y | baseline, Z)``. It is information that such a
    probe can *use*: a function of the baseline adds bits if it makes the label easier to read.

    Each side picks its own candidate and its own temperature on the validation rows. Otherwise a
    mere copy of the baseline would seem to add something, because a second copy of each feature
    halves the penalty. With few candidates a trace of that remains: pass the baseline as ``Z`` to
    see how much.

    By default the baseline and ``Z`` each get a penalty of their own. A shared one cannot both
    spare a few strong features and restrain hundreds of weak ones, and the gain would fall below
    zero. Even so, the gain and its interval are those of the fitted probes. With few training rows
    for each feature, they find only a part of the information that ``Z`` holds.

    Parameters
    ----------
    Z, baseline : array (n, d) and (n, b)
        The features in question, and those that are taken as known, such as layer 0.
    y : array (n,)
        The labels.
    split : array (n,)
        ``"train"``, ``"validation"`` or ``"test"`` for each row.
    candidates : dict, optional
        Classifiers with ``predict_proba``, as for ``select_probe``. By default, a ``LinearProbe``
        for each power of two of ``C`` from 2⁻¹² to 4, at five ratios of the two penalties. Your
        own candidates read the two sets of features side by side, as they are.
    groups : array (n,), optional
        Rows that belong together, such as a sentence's words. The interval resamples whole
        groups, and no group may lie in two parts. It takes the fitted probes as given.
    seed : int
        For the resamples.

    Returns
    -------
    ConditionalInformation
        ``gain``, with ``value``, ``low`` and ``high``; and ``baseline_bits`` and ``joint_bits``.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import conditional_probing, ruling
    >>> known, new, noise = np.random.default_rng(0).normal(size=(3, 3000, 1))
    >>> y = (known + new + noise)[:, 0] > 0
    >>> split = np.repeat(["train", "validation", "test"], 1000)
    >>> ruling(conditional_probing(new, known, y, split).gain, margin=0.01)
    'better'
    >>> ruling(conditional_probing(known, known, y, split).gain, margin=0.01)
    'equivalent'
    """
    extra = checks.matrix(Z, "Z", keep_float32=True)
    given = checks.matrix(baseline, "baseline", keep_float32=True)
    codes, parts = checks.encode(y, "y")[1], checks.vector(split, "split")
    units = np.arange(len(codes)) if groups is None else checks.encode(groups, "groups")[1]
    checks.same_length(Z=extra, baseline=given, y=codes, split=parts, groups=units)
    train, validation, test = _rows_of_parts(parts, units)
    known = np.isin(codes, codes[train])
    if not (known & validation).any() or not (known & test).any():
        raise ValueError("No validation row, or no test row, has the class of a training row.")
    joint: Iterable[np.ndarray]
    if candidates is None:
        candidates = {C: LinearProbe(C, False, tol=1e-5) for C in 2.0 ** np.arange(-12, 3)}
        given, extra = (each / feature_scales(each[train], None) for each in (given, extra))
        joint = (np.hstack([given * left, extra * right]) for left, right in _BALANCES)
    else:
        joint = [np.hstack([given, extra])]
    parts_known = train, validation & known, test & known
    costs = np.zeros((2, len(codes)))
    for cost, versions in zip(costs, ([given], joint), strict=True):
        tried = (_tried(candidates, features, codes, *parts_known) for features in versions)
        cost[test & known] = max(tried, key=lambda each: each[0])[1]
    alone, together = costs[:, test]
    gain = _mean_saving(alone - together, units[test], seed)
    # Two probes that all but agree give an interval without width. Yet one setting that is tuned
    # on n rows may cost 1.96² / 2n nats by chance.
    luck = float(1.96**2 / (2 * validation.sum() * np.log(2)))
    gain = Estimate(gain.value, min(gain.low, gain.value - luck), max(gain.high, gain.value + luck))
    unknown = int((test & ~known).sum())
    return ConditionalInformation(
        gain, float(alone.mean()), float(together.mean()), unknown, alone - together
    )


def _mean_saving(saved: np.ndarray, units: np.ndarray, seed: int) -> Estimate:
    """The bootstrap's interval, which with few groups reaches as far as the jackknife's."""
    gain = bootstrap_mean(saved, units, draws=2000, seed=seed)
    if (worth := effective_groups(np.bincount(units))) >= _MANY_GROUPS:
        return gain
    error, freedom = jackknife_error(saved, np.zeros_like(units), units)
    # Log-losses have a long tail, which a small sample may miss. This adds the first term of
    # Edgeworth's series for a tail as skewed as the exponential's.
    half = float(error * (stats.t.isf(0.025, freedom) + (2 * 1.96**2 + 1) / (3 * np.sqrt(worth))))
    return Estimate(gain.value, min(gain.low, gain.value - half), max(gain.high, gain.value + half))


def _tried(
    candidates: Mapping[Any, BaseEstimator],
    features: np.ndarray,
    codes: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    test: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The best candidate's validation score, and the bits that each test label costs under it."""
    tuning = features[validation], codes[validation]
    found = select_probe(
        candidates, features[train], codes[train], *tuning, scoring=_tempered_score
    )
    temperature = best_temperature(*_scores(found.probe, *tuning))
    scored = _scores(found.probe, features[test], codes[test])
    return found.scores[found.best], log_losses(*scored, temperature) / np.log(2)


def _rows_of_parts(parts: np.ndarray, units: np.ndarray) -> list[np.ndarray]:
    if (found := set(parts.tolist())) != set(_PARTS):
        raise ValueError(
            f"split must hold {', '.join(_PARTS)} and nothing else, not "
            f"{', '.join(sorted(map(str, found))[:6])}."
        )
    rows = [parts == part for part in _PARTS]
    counts = [len(np.unique(units[each])) for each in rows]
    if sum(counts) > len(np.unique(units)):
        raise ValueError("groups has a group with rows in two parts of split. Keep each whole.")
    if counts[-1] < 2:
        raise ValueError("The test part needs at least two rows, and two groups, for an interval.")
    return rows


def _scores(probe: Any, Z: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log-probabilities, and each row's true column. No label costs more than about 40 bits."""
    return np.log(probe.predict_proba(Z).clip(min=1e-12)), probe.classes_.searchsorted(codes)


def _tempered_score(probe: Any, Z: np.ndarray, codes: np.ndarray) -> float:
    scored = _scores(probe, Z, codes)
    return -float(log_losses(*scored, best_temperature(*scored)).mean())
