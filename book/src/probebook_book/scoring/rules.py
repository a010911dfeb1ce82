"""When a number reproduces, and when a claim holds. No tolerance looks at the gap it judges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from probebook.metrics.intervals import Estimate, mean_interval
from probebook.metrics.rulings import Ruling, ruling
from probebook_book.scoring.rows import Count, Judgement, Kind, Number, Verdict, decimals

Z = float(stats.norm.isf(0.025))
# What "about the same" means where a chapter has fixed no margin of its own: an audit's default.
MARGIN = 0.02
_ABOVE: dict[Ruling, Verdict] = {"better": "yes", "worse": "no", "inconclusive": "inconclusive"}
# One run's verdict on a claim, and the value that it rests on.
Outcome = tuple[Verdict, float]

RULES: dict[Kind, str] = {
    "exact": "The seeds or the counts are the source's own, so nothing varies, and every printed "
    "digit must agree.",
    "backbone": "The note's backbone is treated as one more of ours. With the mean and the "
    "standard deviation s of our n backbones, its figure must lie within t·s·√(1 + 1/n) of that "
    "mean: Student's 95% prediction interval. All are scored on the same test images, so these "
    "add no further error.",
    "pretrained model": "The post leaves open how much of a review it reads, so its errors need "
    "not fall on the same reviews as ours. Each side gets our standard error e over films, and "
    "the tolerance is 1.96·√2·e.",
    "random model": "The post's untrained model is also another draw than ours. To that tolerance "
    "we add, in quadrature, the prediction interval for one more model, from the spread of ours "
    "at layer 0.",
}


@dataclass(frozen=True)
class Seeds:
    """A standard deviation measured on ``measured`` models, for a mean over ``averaged``."""

    sd: float
    measured: int
    averaged: int

    def reach(self) -> float:
        """Student's 95% half-width for the distance of one new model from the mean."""
        error = self.sd * np.sqrt(1 + 1 / self.averaged)
        return float(stats.t.isf(0.025, self.measured - 1) * error)


@dataclass(frozen=True)
class Standard:
    """What a report asks of one measured value, in the source's run and in ours alike."""

    word: str
    met_by: Callable[[float], bool]

    def judge(self, value: float, evidence: str) -> Judgement:
        """The verdict on the source's own value."""
        return Judgement(fact(self.met_by(value)), evidence)

    def over(
        self, outcomes: Sequence[Outcome], noun: str, evidence: str, show: Callable[[float], str]
    ) -> Judgement:
        """As ``across``, but by the runs' values. Their own tests are only counted."""
        met = [(fact(self.met_by(value)), value) for _, value in outcomes]
        held = sum(verdict == "yes" for verdict, _ in met)
        significant = sum(verdict == "yes" for verdict, _ in outcomes)
        count = Count(held, len(outcomes), noun, self.word, significant)
        return replace(across(met, noun, evidence, show), count=count)


AHEAD = Standard("ahead", lambda gain: gain > 0)
HIGHER = Standard("higher", lambda change: change > 0)
LOWER = Standard("lower", lambda change: change < 0)


def standard_error(estimate: Estimate) -> float:
    """The standard error behind a 95% interval."""
    return (estimate.high - estimate.low) / (2 * Z)


def around(value: float, reach: float) -> Estimate:
    """``value ± reach``."""
    return Estimate(float(value), float(value - reach), float(value + reach))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """``first`` minus ``second``, if they are independent. Each side's errors add in quadrature."""
    value = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(float(value), float(value - down), float(value + up))


def rounding(printed: str) -> float:
    """Half a unit of the last printed digit; nothing for a truth value."""
    return 0.0 if printed.isalpha() else 0.5 * 10.0 ** -decimals(printed)


def compare(
    name: str, printed: str, kind: Kind, ours: float, error: float = 0.0, seeds: Seeds | None = None
) -> Number:
    """Allow the standard ``error`` on both sides at 95%, one more of ``seeds``, and rounding."""
    reach = np.hypot(Z * np.sqrt(2) * error, seeds.reach() if seeds else 0) + rounding(printed)
    return Number(name, printed, kind, around(ours, reach))


def compare_backbones(name: str, printed: str, ours: Sequence[float]) -> Number:
    """Whether the printed figure could be that of one more backbone like ``ours``."""
    if len(ours) < 2:
        raise ValueError(f"The spread between backbones needs two or more, not {len(ours)}.")
    seeds = Seeds(float(np.std(ours, ddof=1)), len(ours), len(ours))
    return compare(name, printed, "backbone", float(np.mean(ours)), seeds=seeds)


def above(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    """Yes if the whole interval is above ``threshold``, and no if none of it is."""
    if estimate.high == threshold:  # Not worse, as with two sets of one label, but not above.
        return "no"
    return _ABOVE[ruling((estimate.low - threshold, estimate.high - threshold))]


def below(estimate: Estimate, threshold: float = 0.0) -> Verdict:
    """The mirror image of ``above``."""
    return above(Estimate(-estimate.value, -estimate.high, -estimate.low), -threshold)


def near(estimate: Estimate, target: float = 0.0) -> Verdict:
    """Yes if the whole interval is within ``MARGIN`` of ``target``, and no if none of it is."""
    return every(above(estimate, target - MARGIN), below(estimate, target + MARGIN))


def wins(test: Any, p_value: float | None = None) -> Verdict:
    """Whether a paired test is ruled better, at its own p-value or at a corrected one."""
    return _ABOVE[ruling(test, p_value=p_value)]


def differs(estimate: Estimate) -> Verdict:
    """Yes if the interval excludes zero. No interval can show that a difference is exactly zero."""
    return "inconclusive" if ruling(estimate) == "inconclusive" else "yes"


def fact(true: bool | np.bool_) -> Verdict:
    """A claim that is checked directly, or that one counterexample refutes."""
    return "yes" if true else "no"


def every(*verdicts: Verdict) -> Verdict:
    """The verdict on a claim that needs all of its parts."""
    order: tuple[Verdict, ...] = ("no", "inconclusive", "yes")
    return min(verdicts, key=order.index)


def some(*verdicts: Verdict) -> Verdict:
    """The verdict on a claim that needs only one of its parts."""
    order: tuple[Verdict, ...] = ("yes", "inconclusive", "no")
    return min(verdicts, key=order.index)


def combined(verdicts: Sequence[Verdict]) -> Verdict:
    """Yes or no if all agree on it, partly if only some say yes, and otherwise inconclusive."""
    if len(set(verdicts)) == 1:
        return verdicts[0]
    return "partly" if "yes" in verdicts else "inconclusive"


def across(
    outcomes: Sequence[Outcome], noun: str, evidence: str, show: Callable[[float], str]
) -> Judgement:
    """Judge a claim on several runs. The range of their values takes the place of ``{}``."""
    verdicts, values = zip(*outcomes, strict=True)
    span = " to ".join(dict.fromkeys(map(show, (min(values), max(values)))))
    mean = mean_interval(values) if len(values) > 1 else values[0]
    count = Count(verdicts.count("yes"), len(verdicts), noun)
    return Judgement(combined(verdicts), evidence.format(span), mean, count)
