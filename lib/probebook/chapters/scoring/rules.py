"""When a number reproduces, and when a claim holds. No tolerance looks at the gap it judges."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from probebook.chapters.scoring.rows import Kind, Number, Verdict, as_number, decimals
from probebook.metrics.intervals import Estimate
from probebook.metrics.rulings import Ruling, ruling

Z = float(stats.norm.isf(0.025))
# What "about the same" means where a chapter has fixed no margin of its own: an audit's default.
MARGIN = 0.02
_ABOVE: dict[Ruling, Verdict] = {"better": "yes", "worse": "no", "inconclusive": "inconclusive"}

RULES: dict[Kind, str] = {
    "exact": "The seeds or the data are the source's own, so nothing varies: e = 0, and every "
    "printed digit must agree.",
    "share": "An accuracy or another share p of n test examples has the binomial error "
    "√(p(1 − p)/n). On IMDB, whole films are resampled instead.",
    "gain": "A difference between two probes on the same examples has the paired error (√d)/n, "
    "where d counts the examples that just one of them gets right.",
    "statistic": "ρ has its bootstrap error over the test images. A median has the error of a "
    "box plot's notch, 0.8 IQR/√n.",
    "conformal": "A set size or a singleton rate varies with the evaluation images and with the "
    "threshold. The latter misses its coverage c by √(c(1 − c)/n), which we multiply by the "
    "figure's slope up to the next target.",
    "random model": "The source's untrained model is another draw than ours. To the error over "
    "films we add, in quadrature, Student's prediction interval for one more seed, from the spread "
    "of our models at layer 0. It counts twice in a difference between two layers.",
    "p-value": "A p-value is itself random. We turn it into a z-score with the sign of its gain, "
    "and a z-score has e = 1.",
}


@dataclass(frozen=True)
class Seeds:
    """A standard deviation measured on ``measured`` models, for a mean over ``averaged``."""

    sd: float
    measured: int
    averaged: int

    def reach(self, new_models: int = 0) -> float:
        """Student's 95% half-width for the mean, or for its distance from one new model."""
        error = self.sd * np.sqrt(1 / self.averaged + new_models)
        return float(stats.t.isf(0.025, self.measured - 1) * error)


def standard_error(estimate: Estimate) -> float:
    """The standard error behind a 95% interval."""
    return (estimate.high - estimate.low) / (2 * Z)


def around(value: float, reach: float) -> Estimate:
    """``value ± reach``."""
    return Estimate(float(value), float(value - reach), float(value + reach))


def rounding(printed: str) -> float:
    """Half a unit of the last printed digit; nothing for a truth value."""
    return 0.0 if printed.isalpha() else 0.5 * 10.0 ** -decimals(printed)


def compare(
    name: str,
    printed: str,
    kind: Kind,
    ours: float,
    error: float = 0.0,
    their_error: float | None = None,
    seeds: Seeds | None = None,
) -> Number:
    """Allow both sides' sampling error at 95%, and rounding. Theirs is ours unless it is given."""
    sampling = Z * np.hypot(error, error if their_error is None else their_error)
    reach = np.hypot(sampling, seeds.reach(new_models=1) if seeds else 0) + rounding(printed)
    return Number(name, printed, kind, around(ours, reach))


def compare_share(name: str, printed: str, ours: float, n: int) -> Number:
    """Two shares of ``n`` examples, each with its own binomial error."""
    errors = [np.sqrt(p * (1 - p) / n) for p in (ours, as_number(printed))]
    return compare(name, printed, "share", ours, *errors)


def compare_p_value(name: str, printed: str, ours: float, gain: float) -> Number:
    """Our two-sided p-value for ``gain``, against one that was published for a positive gain."""
    z = np.sign(gain) * stats.norm.isf(ours / 2) + np.array([1, -1]) * Z * np.sqrt(2)
    ends = 2 * stats.norm.sf(z.clip(min=0)) + np.array([-1, 1]) * rounding(printed)
    return Number(name, printed, "p-value", Estimate(float(ours), *ends.clip(0, 1).tolist()))


def above(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    """Yes if the whole interval is above ``threshold``, and no if none of it is."""
    if estimate.high == threshold:  # Not worse, as with two sets of one label, but not above.
        return "no"
    return _ABOVE[ruling((estimate.low - threshold, estimate.high - threshold))]


def below(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    """The mirror image of ``above``."""
    return above(Estimate(-estimate.value, -estimate.high, -estimate.low), -threshold)


def near(estimate: Estimate, target: float = 0.0, margin: float = MARGIN) -> Verdict:
    """Yes if the whole interval is within ``margin`` of ``target``, and no if none of it is."""
    return every(above(estimate, target - margin), below(estimate, target + margin))


def differs(estimate: Estimate) -> Verdict:
    """Yes if the interval excludes zero. No interval can show that a difference is exactly zero."""
    return "inconclusive" if ruling(estimate) == "inconclusive" else "yes"


def fact(true: bool | np.bool_) -> Verdict:
    """A claim that is checked directly, or that one counterexample refutes."""
    return "yes" if true else "no"


def every(*verdicts: Verdict) -> Verdict:
    """The verdict on a claim that needs all of its parts."""
    order: tuple[Verdict, ...] = ("no", "untested", "inconclusive", "yes")
    return min(verdicts, key=order.index)
