"""The rows for "When Linear Readability Is the Bottleneck".

The note has no numbered sections, so a row's ``where`` quotes the words that open its passage.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from probebook.metrics.intervals import mean_interval
from probebook.metrics.paired import holm
from probebook_book.chapters.readability.backbones import as_reported, mnist_backbones
from probebook_book.chapters.readability.comparisons import from_counts
from probebook_book.chapters.readability.conclusions import CONCLUSIONS
from probebook_book.chapters.readability.datasets import (
    dataset_runs,
    gains,
    larger_sets,
    middle_regime,
    set_sizes,
)
from probebook_book.chapters.readability.evidence import TARGET, interval
from probebook_book.chapters.readability.published_numbers import Key, numbers
from probebook_book.chapters.readability.uncertainty import doubt
from probebook_book.reporting.templates import listing, points
from probebook_book.scoring.quoted import stated
from probebook_book.scoring.rows import Claim, Judgement, Row
from probebook_book.scoring.rules import (
    AHEAD,
    HIGHER,
    LOWER,
    MARGIN,
    Standard,
    above,
    below,
    compare,
    difference,
    every,
    fact,
    wins,
)

FIGURES = "readability-appendix-c#table-backbones"
COUNTED = "readability-appendix-c#table-conclusions"
NOTE_TESTS = "readability-appendix-c#table-note-tests"
SEPARABLE = "readability-appendix-c#table-separable"
DOUBT = "readability-appendix-a#table-doubt"
CIFAR10 = "readability-appendix-a#table-cifar10"
GEOMETRY = "“From epoch 1 to epoch 20”"
FINAL = "“At the final checkpoint, nonlinear heads do improve”"
BEST_LINEAR = "“But the best linear head”"
FINAL_SETS = "“At the final checkpoint, at 90% coverage”"
EARLY_SETS = "“The early checkpoints”"
CAVEATS = "“A few honest caveats”"
PUBLIC_RUN = "Its author's public run"
ONE_LABEL = f"A mean size below {1 + MARGIN:g} counts as one label."
SAME_SIZE = f"The margin is {MARGIN:g} labels."
# Where the note's text gives a figure. The rest are its public run's.
IN_THE_TEXT: dict[Key, str] = {
    **{(column, epoch): GEOMETRY for column in ("rho_test", "margin_median") for epoch in (1, 20)},
    **{(column, n): EARLY_SETS for column in ("avg_set_size", "singleton_rate") for n in (0, 1)},
    ("logistic", 20): FINAL,
    ("best_nonlinear", 20): FINAL,
    ("linear_svm", 20): BEST_LINEAR,
    ("avg_set_size", 20): FINAL_SETS,
}


class Note:
    """The note's own figures, and our backbones."""

    def __init__(self, data: Path) -> None:
        self.own = pd.read_csv(data / "published" / "readability.csv", index_col="epoch")
        self.tests = pd.read_csv(data / "published" / "readability_tests.csv")
        self.prose, self.last = stated(data, "readability"), int(self.own.index.max())
        self.backbones = mnist_backbones(data)
        self.datasets = {run.settings["dataset"]: run for run in dataset_runs(data)}

    def ours(self, conclusion: str, standard: Standard | None = None) -> Judgement:
        """A conclusion on our backbones. With a ``standard``, it is judged as the note's run is."""
        return CONCLUSIONS[conclusion].on(self.backbones, standard)


def rows(data: Path) -> Iterator[Row]:
    """The note's claims, in the order of its text, and then its numbers."""
    note = Note(data)
    for part in (_geometry, _against_logistic, _against_best, _residue, _sets, _harder, _caveats):
        yield from part(note)
    for key, number in numbers(data, as_reported(note.backbones)).items():
        yield Row(IN_THE_TEXT.get(key, PUBLIC_RUN), FIGURES, number)


def _geometry(note: Note) -> Iterator[Row]:
    early, late = note.own.loc[1], note.own.loc[note.last]

    def moves(column: str, form: str, standard: Standard) -> Judgement:
        evidence = f"It goes from {early[column]:{form}} to {late[column]:{form}}."
        return standard.judge(late[column] - early[column], evidence)

    text = "ρ falls with training, so the classes grow more compact"
    claim = Claim(text, moves("rho_test", "g", LOWER), note.ours("tighter", LOWER))
    yield Row(GEOMETRY, COUNTED, claim=claim)
    text = "the share of negative margins, which is the linear head's error, falls with training"
    ours = note.ours("readable", replace(HIGHER, word="fewer errors"))
    claim = Claim(text, moves("negative_margins", ".2%", LOWER), ours)
    yield Row(GEOMETRY, COUNTED, claim=claim)
    text = "the median margin grows with training"
    claim = Claim(text, moves("margin_median", "g", HIGHER), note.ours("wider", HIGHER))
    yield Row(GEOMETRY, COUNTED, claim=claim)


def _against_logistic(note: Note) -> Iterator[Row]:
    best, logistic = note.own.loc[note.last, ["best_nonlinear", "logistic"]]
    evidence = f"The best one gains {points(best - logistic)} points."
    text = "at the end nonlinear heads improve on logistic regression"
    claim = Claim(text, AHEAD.judge(best - logistic, evidence), note.ours("beats logistic", AHEAD))
    yield Row(FINAL, COUNTED, claim=claim)

    p_values = note.tests.query("against == 'logistic'")["p_value"]
    significant = int((p_values < 0.05).sum())
    as_written = Judgement(
        fact(significant > 0),
        f"Of its {len(p_values)} p-values, {significant} are significant. After Holm's correction "
        f"for their number, which it does not claim, the smallest is {holm(p_values).min():.3f}.",
    )
    text = "some final gains over logistic regression are significant"
    level = "Significant means p < 0.05, without correction."
    yield Row(FINAL, COUNTED, claim=Claim(text, as_written, note.ours("significant"), level))


def _against_best(note: Note) -> Iterator[Row]:
    svm, logistic = note.own.loc[note.last, ["linear_svm", "logistic"]]
    evidence = f"It gains {points(svm - logistic)} points over logistic regression."
    text = "the linear SVM is the best linear head at the end"
    claim = Claim(text, AHEAD.judge(svm - logistic, evidence), note.ours("svm", AHEAD))
    yield Row(BEST_LINEAR, COUNTED, claim=claim)

    counts = note.tests.query("epoch == @note.last and against == 'best linear'")
    tests = [from_counts(*row) for row in counts[["n01", "n10", "n"]].astype(int).to_numpy()]
    adjusted = holm([test.p_value for test in tests])
    won = sum(wins(test, p) == "yes" for test, p in zip(tests, adjusted, strict=True))
    gain = max(test.delta for test in tests)
    evidence = f"The largest gain is {points(gain)} points, and {won} of {len(tests)} heads win."
    text = "at the end no nonlinear head stably beats the best linear head"
    level = "A head wins if p < 0.05 after Holm's correction."
    claim = Claim(text, Judgement(fact(not won), evidence), note.ours("none beats best"), level)
    yield Row(BEST_LINEAR, COUNTED, claim=claim)
    for end, pick in (("smallest", min), ("largest", max)):
        name = f"{end.capitalize()} p-value against the best linear head, from its own counts"
        p_value = pick(test.p_value for test in tests)
        number = compare(name, note.prose[f"{end} p-value"], "exact", p_value)
        yield Row(BEST_LINEAR, NOTE_TESTS, number)

    margin = note.backbones[0].settings["margin"]
    little = Standard("below the margin", lambda gain: gain < margin)
    evidence = (
        f"The largest gain is {points(gain)} points, or {gain / (1 - svm):.1%} of that error."
    )
    claim = Claim(
        "nonlinear heads remove little of the error that the best linear head leaves",
        little.judge(gain, evidence),
        note.ours("adds little", little),
        f"The margin is {100 * margin:g} points.",
    )
    yield Row("“A nonlinear head can still relabel”", COUNTED, claim=claim)


def _residue(note: Note) -> Iterator[Row]:
    where = "“Once the representation is nearly linearly separable”"
    text = "on nearly separable features most images are easy for every head"
    yield Row(where, COUNTED, claim=Claim(text, note.ours("easy")))

    study = note.datasets["mnist"]
    sets, pair = study.run.table("conformal_sets.csv.gz"), study.verdicts.reset_index().iloc[-1]
    agreed, disputed = doubt(study.predictions, sets, pair)["share"]
    evidence = (
        f"The linear head is in doubt on {disputed:.1%} of the images on which the heads "
        f"disagree, and on {agreed:.1%} of the others."
    )
    excess = difference(disputed, agreed)
    text = "the heads' remaining disagreements lie near a boundary or on ambiguous digits"
    claim = Claim(text, Judgement(above(excess), evidence, excess))
    yield Row(where, DOUBT, claim=claim)


def _sets(note: Note) -> Iterator[Row]:
    sizes, first = note.own["avg_set_size"], note.own.loc[0]
    # Every rank set holds at least q̂ labels, so one singleton means q̂ = 1: coverage is accuracy.
    accuracy = first[["logistic", "linear_svm", "best_nonlinear"]].max()
    evidence = (
        "With the rank score, a set can hold a single label only if accuracy is near the target "
        f"coverage. But at epoch 0 it reports {first['singleton_rate']:.0%} of such sets, at an "
        f"accuracy of {accuracy:.2%}. Another score, the probability of the classes that rank "
        "higher, does give such a mixture."
    )
    possible = first["singleton_rate"] == 0 or accuracy >= TARGET
    text = "its sets come from the rank score that it defines"
    target = f"The target coverage is {TARGET:.0%}."
    claim = Claim(text, Judgement(fact(possible), evidence), margin=target)
    yield Row("“For classification, a split-conformal predictor”", FIGURES, claim=claim)

    before, after = note.own.loc[[0, note.last], "singleton_rate"]
    evidence = f"The share of such sets goes from {before:.0%} to {after:.0%}."
    text = "the sets collapse to single labels as the backbone learns"
    claim = Claim(text, HIGHER.judge(after - before, evidence), note.ours("shrink", HIGHER))
    yield Row(EARLY_SETS, COUNTED, claim=claim)

    largest = sizes.loc[2:].max()
    as_written = Judgement(fact(largest < 1 + MARGIN), f"The largest mean size is {largest:g}.")
    text = f"from epoch 2 on, one label is enough for {TARGET:.0%} coverage"
    yield Row(EARLY_SETS, COUNTED, claim=Claim(text, as_written, note.ours("one label"), ONE_LABEL))

    # The note's sets are never empty, so no head's can be smaller than a single label.
    no_smaller = Standard("within the margin", lambda change: change > -MARGIN)
    evidence = f"The mean size is {sizes[note.last]:g} for every head."
    claim = Claim(
        "at the end a nonlinear head buys no meaningfully smaller sets",
        no_smaller.judge(1 - sizes[note.last], evidence),
        note.ours("no smaller sets", no_smaller),
        SAME_SIZE,
    )
    yield Row(f"{FINAL_SETS} and “The conformal story”", COUNTED, claim=claim)


def _harder(note: Note) -> Iterator[Row]:
    """The note's prediction, which only a run on other data can judge."""
    helps = "on CIFAR-10 nonlinear heads help for longer than on MNIST"
    differ = "on CIFAR-10 the heads' set sizes differ for longer than on MNIST"
    if not (harder := note.datasets.get("cifar10")):
        untested = Judgement("untested", "No run on CIFAR-10 is committed.")
        yield from (Row(CAVEATS, CIFAR10, claim=Claim(text, untested)) for text in (helps, differ))
        return

    regime = middle_regime(gains, harder, note.backbones)
    gain = interval(gains(harder).loc[harder.last])
    evidence = (
        f"The best tuned nonlinear head wins at {listing(regime.shown, 'epoch')} on our one "
        "CIFAR-10 backbone, and on most MNIST backbones until "
        f"{listing(regime.easy_end, 'epoch')}. On CIFAR-10 its last gain is {points(gain)} points."
    )
    margin = (
        "To rule out a later lead, every later interval must show a loss or lie within the margin "
        f"of {100 * harder.settings['margin']:g} points."
    )
    claim = Claim(helps, Judgement(regime.verdict, evidence, gain), margin=margin)
    yield Row(CAVEATS, CIFAR10, claim=claim)

    regime = middle_regime(set_sizes, harder, note.backbones)
    gap = interval(set_sizes(harder).loc[harder.last])
    evidence = (
        f"The two best heads' sizes differ at {listing(regime.shown, 'epoch')} on our one CIFAR-10 "
        f"backbone, and on most MNIST backbones until {listing(regime.easy_end, 'epoch')}. The "
        f"nonlinear head has the *larger* sets at {listing(larger_sets(harder), 'epoch')}, and the "
        f"last difference is {gap:+.2f} labels."
    )
    claim = Claim(differ, Judgement(regime.verdict, evidence, gap), margin=SAME_SIZE)
    yield Row(CAVEATS, CIFAR10, claim=claim)


def _caveats(note: Note) -> Iterator[Row]:
    study = note.datasets["mnist"]
    shuffled = study.run.table("separability.csv").query("task == 'shuffled labels'")
    fitted = shuffled.groupby("size")["train_accuracy"].min()
    size = fitted.index[fitted == fitted.max()].max()
    score = mean_interval(shuffled.loc[shuffled["size"] == size, "test_accuracy"])
    chance = 1 / study.predictions["label"].nunique()
    evidence = (
        f"A linear head fits {fitted[size]:.0%} of {size} shuffled labels, and then scores "
        f"{score:.1%} on the test images."
    )
    verdict = every(fact(fitted[size] == 1), below(score, chance + MARGIN))
    text = "a separable training set need not give a useful classifier"
    margin = f"Guessing gets {chance:.0%}, and the margin is {100 * MARGIN:g} points."
    claim = Claim(text, Judgement(verdict, evidence, score), margin=margin)
    yield Row(CAVEATS, SEPARABLE, claim=claim)

    text = "rank sets hold one label once accuracy exceeds the target"
    yield Row(CAVEATS, COUNTED, claim=Claim(text, note.ours("coarse"), margin=ONE_LABEL))
