"""What one backbone's own tests show. The chapter and the scorecard count the backbones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from probebook.metrics.intervals import Estimate, proportion
from probebook.metrics.paired import paired_test
from probebook_book.chapters.readability.comparisons import VERDICTS
from probebook_book.chapters.readability.evidence import SCORE, TARGET, Evidence, interval
from probebook_book.reporting.templates import number, percent, points
from probebook_book.scoring.rows import Judgement, Verdict
from probebook_book.scoring.rules import (
    MARGIN,
    Outcome,
    Standard,
    above,
    across,
    below,
    difference,
    every,
    fact,
    some,
    wins,
)

_LEADS: dict[str, Verdict] = {
    VERDICTS["better"]: "yes",
    VERDICTS["equivalent"]: "no",
    VERDICTS["worse"]: "no",
    VERDICTS["inconclusive"]: "inconclusive",
}


@dataclass(frozen=True)
class Conclusion:
    """``judge`` gives one backbone's verdict and its ``measure``, which ``show`` formats."""

    text: str
    measure: str
    show: Callable[[float], str]
    judge: Callable[[Evidence], Outcome]

    def on(self, backbones: list[Evidence], standard: Standard | None = None) -> Judgement:
        """The verdict over all backbones: by their own tests, or by a ``standard``."""
        outcomes = [self.judge(each) for each in backbones]
        combine = standard.over if standard else across
        return combine(outcomes, "backbone", f"{self.measure}: {{}}.", self.show)


def leads(backbone: Evidence, epoch: int) -> Outcome:
    """Whether the tuned nonlinear head is better than the tuned linear one."""
    strict = backbone.verdicts.loc[epoch]
    return _LEADS[strict["verdict"]], strict["delta"]


def _adds_little(backbone: Evidence) -> Outcome:
    gain = interval(backbone.verdicts.loc[backbone.last])
    return below(gain, backbone.settings["margin"]), gain.value


def _more_readable(backbone: Evidence) -> Outcome:
    test = paired_test(*(backbone.correct(epoch, "logistic") for epoch in (backbone.last, 1)))
    return wins(test), test.delta


def _tighter(backbone: Evidence) -> Outcome:
    change = difference(backbone.rho(backbone.last), backbone.rho(1))
    return below(change), change.value


def _wider(backbone: Evidence) -> Outcome:
    change = difference(backbone.margin(backbone.last), backbone.margin(1))
    return above(change), change.value


def _beats_logistic(backbone: Evidence) -> Outcome:
    tests = backbone.as_noted(backbone.last, "logistic")
    return some(*(wins(test, test.p_holm) for test in tests.itertuples())), tests["delta"].max()


def _some_significant(backbone: Evidence) -> Outcome:
    tests = backbone.as_noted(backbone.last, "logistic")
    smallest = tests["p_value"].where(tests["delta"] > 0, 1).min()
    return fact(smallest < 0.05), smallest


def _svm_is_better(backbone: Evidence) -> Outcome:
    heads = ("linear_svm", "logistic")
    test = paired_test(*(backbone.correct(backbone.last, head) for head in heads))
    return wins(test), test.delta


def _none_beats_best(backbone: Evidence) -> Outcome:
    tests = backbone.as_noted(backbone.last, "best linear")
    shown = any(wins(test, test.p_holm) == "yes" for test in tests.itertuples())
    return fact(not shown), tests["delta"].max()


def _mostly_easy(backbone: Evidence) -> Outcome:
    answers = backbone.predictions.filter(like=f"epoch{backbone.last}.")
    easy = proportion(answers.eq(backbone.predictions["label"], axis=0).all(axis=1))
    return above(easy, 0.5), easy.value


def _sets_shrink(backbone: Evidence) -> Outcome:
    def singletons(epoch: int) -> Estimate:
        n = backbone.n - backbone.n // 2
        count = round(n * backbone.as_reported.loc[epoch, "singleton_rate"])
        return proportion([True] * count + [False] * (n - count))

    change = difference(singletons(backbone.last), singletons(0))
    return above(change), change.value


def _one_label(backbone: Evidence) -> Outcome:
    sets = backbone.coverage
    late = sets[(sets["epoch"] >= 2) & sets["score"].isin(["rank", SCORE])]
    largest = late["avg_set_size"].max()
    return fact(largest < 1 + MARGIN), largest


def _coarse(backbone: Evidence) -> Outcome:
    # An accuracy just over the target can fall short of it on the calibration half.
    tuned = backbone.results.query("protocol == 'tuned'")
    clear = tuned.loc[tuned["accuracy"] > TARGET + MARGIN, ["epoch", "head"]]
    largest = backbone.coverage.query("score == 'rank'").merge(clear)["avg_set_size"].max()
    return fact(largest < 1 + MARGIN), largest


def _no_smaller_sets(backbone: Evidence) -> Outcome:
    final = backbone.size_differences.query("epoch == @backbone.last")
    verdicts = [above(interval(row), -MARGIN) for _, row in final.iterrows()]
    return every(*verdicts), final["delta"].min()


_SIZE, _GAIN = partial(number, spec=".3f"), "Gain of the best tuned nonlinear head, in points"
CONCLUSIONS = {
    "readable": Conclusion(
        "Logistic regression gains accuracy from epoch 1 to the end",
        "Rise in accuracy, in points",
        points,
        _more_readable,
    ),
    "tighter": Conclusion("ρ falls over those epochs", "Change in ρ", number, _tighter),
    "wider": Conclusion(
        "The margins grow over those epochs", "Growth of the normalised median", number, _wider
    ),
    "beats logistic": Conclusion(
        "Untuned, a nonlinear head beats logistic regression at the end",
        "Largest gain, in points",
        points,
        _beats_logistic,
    ),
    "significant": Conclusion(
        "One of those gains is significant before Holm's correction",
        "Smallest p-value of a gain",
        partial(number, spec=".2g"),
        _some_significant,
    ),
    "svm": Conclusion(
        "Untuned, the linear SVM beats logistic regression at the end",
        "Gain of the SVM over logistic regression, in points",
        points,
        _svm_is_better,
    ),
    "none beats best": Conclusion(
        "Untuned, no head is shown to beat the best linear one at the end",
        "Largest gain, in points",
        points,
        _none_beats_best,
    ),
    "leads untrained": Conclusion(
        "Tuned, the nonlinear head is better on the untrained backbone",
        _GAIN,
        points,
        partial(leads, epoch=0),
    ),
    "leads early": Conclusion(
        "Tuned, the nonlinear head is better at epoch 1", _GAIN, points, partial(leads, epoch=1)
    ),
    "adds little": Conclusion(
        "Tuned, the nonlinear head adds less than the equivalence margin at the end",
        _GAIN,
        points,
        _adds_little,
    ),
    "easy": Conclusion(
        "At the end most images are easy for every head",
        "Images that all heads get right",
        percent,
        _mostly_easy,
    ),
    "shrink": Conclusion(
        "Sets of one label become more common with training",
        "Change in the share of such sets, in points",
        partial(points, digits=0),
        _sets_shrink,
    ),
    "one label": Conclusion(
        "From epoch 2 on, the rank-like scores give every head sets of one label",
        "Largest mean size",
        _SIZE,
        _one_label,
    ),
    "coarse": Conclusion(
        "Rank sets hold one label wherever a head's accuracy is clearly over the target",
        "Largest mean size",
        _SIZE,
        _coarse,
    ),
    "no smaller sets": Conclusion(
        f"At the end no score makes the nonlinear head's sets smaller by {MARGIN:g} labels",
        "Mean size, nonlinear minus linear, under the most favourable of five scores",
        partial(number, spec="+.3f"),
        _no_smaller_sets,
    ),
}


def conclusion_table(backbones: list[Evidence]) -> pd.DataFrame:
    """Each conclusion, how many backbones show it, and their ``values``: bold where they do."""
    rows = []
    for each in CONCLUSIONS.values():
        outcomes = [each.judge(backbone) for backbone in backbones]
        cells = [
            f"**{each.show(value)}**" if verdict == "yes" else each.show(value)
            for verdict, value in outcomes
        ]
        shown = sum(verdict == "yes" for verdict, _ in outcomes)
        rows.append((each.text, each.measure, ", ".join(cells), shown, len(backbones)))
    return pd.DataFrame(rows, columns=["conclusion", "measure", "values", "shown", "backbones"])
