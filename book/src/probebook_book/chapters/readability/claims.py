"""The rows for "When Linear Readability Is the Bottleneck".

The note has no numbered sections, so a row's ``where`` quotes the words that open its passage.
"""

from collections.abc import Iterator
from math import isclose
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
from probebook_book.chapters.readability.evidence import TARGET, Evidence
from probebook_book.chapters.readability.published_numbers import Key, numbers
from probebook_book.chapters.readability.uncertainty import doubt
from probebook_book.reporting.templates import listing
from probebook_book.scoring.quoted import stated
from probebook_book.scoring.rows import Claim, Judgement, Row
from probebook_book.scoring.rules import (
    MARGIN,
    above,
    below,
    compare,
    difference,
    every,
    fact,
    wins,
)

FIGURES = "readability#table-backbones"
COUNTED = "readability#table-conclusions"
NOTE_TESTS = "readability#table-note-tests"
GEOMETRY = "“From epoch 1 to epoch 20”"
FINAL = "“At the final checkpoint, nonlinear heads do improve”"
BEST_LINEAR = "“But the best linear head”"
FINAL_SETS = "“At the final checkpoint, at 90% coverage”"
EARLY_SETS = "“The early checkpoints”"
CAVEATS = "“A few honest caveats”"
PUBLIC_RUN = "Its author's public run"
# Where the note's text gives a figure that no claim below carries. The rest are its public run's.
IN_THE_TEXT: dict[Key, str] = {
    ("rho_test", 1): GEOMETRY,
    ("margin_median", 1): GEOMETRY,
    ("avg_set_size", 1): EARLY_SETS,
    ("singleton_rate", 1): EARLY_SETS,
}


class Note:
    """The note's own figures, our backbones, and the numbers that no row has taken yet."""

    def __init__(self, data: Path) -> None:
        self.own = pd.read_csv(data / "published" / "readability.csv", index_col="epoch")
        self.tests = pd.read_csv(data / "published" / "readability_tests.csv")
        self.prose, self.last = stated(data, "readability"), int(self.own.index.max())
        self.backbones = mnist_backbones(data)
        self.datasets = {run.settings["dataset"]: run for run in dataset_runs(data)}
        self.numbers = numbers(data, as_reported(self.backbones))

    def report(
        self,
        where: str,
        text: str,
        as_written: Judgement,
        conclusion: str,
        number: Key | None = None,
        main: bool = False,
    ) -> Row:
        """A report on the note's run, which carries over if our backbones show ``conclusion``."""
        claim = Claim(text, as_written, CONCLUSIONS[conclusion].on(self.backbones), main)
        return Row(where, COUNTED, self.numbers.pop(number) if number else None, claim)


def rows(data: Path) -> Iterator[Row]:
    """The note's claims, in the order of its text, and then its remaining numbers."""
    note = Note(data)
    for part in (_geometry, _against_logistic, _against_best, _residue, _sets, _harder, _caveats):
        yield from part(note)
    for key, number in note.numbers.items():
        yield Row(IN_THE_TEXT.get(key, PUBLIC_RUN), FIGURES, number)


def _geometry(note: Note) -> Iterator[Row]:
    early, late = note.own.loc[1], note.own.loc[note.last]

    def moves(column: str, form: str, direction: int) -> Judgement:
        evidence = f"It goes from {early[column]:{form}} to {late[column]:{form}}."
        return Judgement(fact(direction * (late[column] - early[column]) > 0), evidence)

    text = "ρ falls with training, so the classes grow more compact"
    yield note.report(
        GEOMETRY, text, moves("rho_test", "g", -1), "tighter", ("rho_test", note.last)
    )
    text = "the share of negative margins, which is the linear head's error, falls with training"
    yield note.report(GEOMETRY, text, moves("negative_margins", ".2%", -1), "readable")
    text, key = "the median margin grows with training", ("margin_median", note.last)
    yield note.report(GEOMETRY, text, moves("margin_median", "g", +1), "wider", key)


def _against_logistic(note: Note) -> Iterator[Row]:
    best, logistic = note.own.loc[note.last, ["best_nonlinear", "logistic"]]
    said = float(note.prose["gain over logistic"])
    as_written = Judgement(
        fact(said > 0 and isclose(said, best - logistic)),
        f"Its best scores {best:.2%}, against {logistic:.2%}.",
    )
    text = "at the end nonlinear heads improve on logistic regression"
    yield note.report(FINAL, text, as_written, "beats logistic", ("best_nonlinear", note.last))

    p_values = note.tests.query("against == 'logistic'")["p_value"]
    significant = int((p_values < 0.05).sum())
    as_written = Judgement(
        fact(significant > 0),
        f"Of its {len(p_values)} p-values, {significant} are below 0.05. It claims no correction "
        f"for their number; after Holm's, the smallest is {holm(p_values).min():.3f}.",
    )
    text = "some final gains over logistic regression are significant"
    yield note.report(FINAL, text, as_written, "significant", ("logistic", note.last))


def _against_best(note: Note) -> Iterator[Row]:
    svm, logistic = note.own.loc[note.last, ["linear_svm", "logistic"]]
    as_written = Judgement(fact(svm > logistic), f"It scores {svm:.2%}, against {logistic:.2%}.")
    text = "the linear SVM is its best linear head at the end"
    yield note.report(BEST_LINEAR, text, as_written, "svm", ("linear_svm", note.last))

    counts = note.tests.query("epoch == @note.last and against == 'best linear'")
    tests = [from_counts(*row) for row in counts[["n01", "n10", "n"]].astype(int).to_numpy()]
    spanning = sum(test.low <= 0 <= test.high for test in tests)
    evidence = f"From its own counts, {spanning} of its {len(tests)} intervals include zero."
    as_written = Judgement(fact(all(wins(test) != "yes" for test in tests)), evidence)
    text = "at the end no nonlinear head stably beats the best linear head"
    yield note.report(BEST_LINEAR, text, as_written, "none beats best", main=True)
    for end, pick in (("smallest", min), ("largest", max)):
        name = f"{end.capitalize()} p-value against the best linear head, from its own counts"
        p_value = pick(test.p_value for test in tests)
        number = compare(name, note.prose[f"{end} p-value"], "exact", p_value)
        yield Row(BEST_LINEAR, NOTE_TESTS, number)

    share, said = (
        max(test.delta for test in tests) / (1 - svm),
        note.prose["gain as share of error"],
    )
    as_written = Judgement(
        fact(compare("", said, "exact", share).within_tolerance),
        f"Its largest gain is {share:.1%} of that error, and it says {float(said):.1%}.",
    )
    text = "nonlinear heads remove little of the error that the best linear head leaves"
    where = "“A nonlinear head can still relabel”"
    yield note.report(where, text, as_written, "adds little", main=True)


def _residue(note: Note) -> Iterator[Row]:
    where = "“Once the representation is nearly linearly separable”"
    text = "on nearly separable features most images are easy for every head"
    yield Row(where, COUNTED, claim=Claim(text, CONCLUSIONS["easy"].on(note.backbones)))

    study = _in_full(note.backbones)
    sets, pair = study.run.table("conformal_sets.csv.gz"), study.verdicts.reset_index().iloc[-1]
    agreed, disputed = doubt(study.predictions, sets, pair)["share"]
    evidence = (
        f"The linear head is in doubt on {disputed:.0%} of the images on which the heads "
        f"disagree, and on {agreed:.1%} of the others."
    )
    excess = difference(disputed, agreed)
    text = "the heads' remaining disagreements lie near a boundary or on ambiguous digits"
    claim = Claim(text, Judgement(above(excess), evidence, excess))
    yield Row(where, "readability#table-doubt", claim=claim)


def _sets(note: Note) -> Iterator[Row]:
    sizes, first = note.own["avg_set_size"], note.own.loc[0]
    # Every rank set holds at least q̂ labels, so one singleton means q̂ = 1: coverage is accuracy.
    accuracy = first[["logistic", "linear_svm", "best_nonlinear"]].max()
    evidence = (
        "Every rank set holds at least as many labels as the threshold. Singletons need a "
        f"threshold of 1, which covers {TARGET:.0%} only with about that accuracy. At epoch 0 it "
        f"reports {first['singleton_rate']:.0%} singletons at an accuracy of {accuracy:.0%}. The "
        "mass of the classes ranked higher gives such a mixture."
    )
    possible = first["singleton_rate"] == 0 or accuracy >= TARGET
    text = "its sets come from the rank score that it defines"
    yield Row(
        "“For classification, a split-conformal predictor”",
        "readability#figure-conformal_singleton_rate_by_epoch",
        note.numbers.pop(("singleton_rate", 0)),
        Claim(text, Judgement(fact(possible), evidence)),
    )

    evidence = f"Its mean size goes from {sizes[0]:g} to {sizes[note.last]:g}."
    as_written = Judgement(fact(sizes[note.last] < sizes[0]), evidence)
    text = "the sets collapse to single labels as the backbone learns"
    yield note.report(EARLY_SETS, text, as_written, "shrink", ("avg_set_size", 0))

    late = sizes.loc[2:]
    as_written = Judgement(fact((late == 1).all()), f"Its largest mean size is {late.max():g}.")
    text = f"from epoch 2 on, one label is enough for {TARGET:.0%} coverage"
    yield note.report(EARLY_SETS, text, as_written, "one label")

    evidence = f"It finds a mean size of {sizes[note.last]:g} for every head."
    as_written = Judgement(fact(sizes[note.last] == 1), evidence)
    text = "at the end a nonlinear head buys no meaningfully smaller sets"
    where = f"{FINAL_SETS} and “The conformal story”"
    yield note.report(where, text, as_written, "no smaller sets", ("avg_set_size", note.last))


def _harder(note: Note) -> Iterator[Row]:
    """The note's prediction, which only a run on other data can judge."""
    for measure, subject, finding in (
        (gains, "nonlinear heads help", "The best tuned nonlinear head is better"),
        (set_sizes, "the heads' set sizes differ", "The two best heads' set sizes differ"),
    ):
        judgement = Judgement("untested", "No run on CIFAR-10 is committed.")
        if harder := note.datasets.get("cifar10"):
            regime = middle_regime(measure, harder, note.backbones)
            evidence = (
                f"{finding} at {listing(regime.shown, 'epoch')} on our one CIFAR-10 backbone, and "
                f"on some MNIST backbone as late as {listing(regime.easy_end, 'epoch')}."
            )
            if regime.beyond:
                epochs = listing(regime.beyond, "epoch")
                evidence += f" The difference exceeds every MNIST backbone's at {epochs}."
            if regime.verdict == "inconclusive":
                evidence += " These checkpoints do not show which lasts longer."
            if measure is set_sizes:
                epochs = listing(larger_sets(harder), "epoch")
                evidence += f" The nonlinear head's sets are the larger at {epochs}."
            judgement = Judgement(regime.verdict, evidence)
        text = f"on CIFAR-10 {subject} for longer than on MNIST"
        yield Row(CAVEATS, "readability#figure-datasets", claim=Claim(text, judgement))


def _caveats(note: Note) -> Iterator[Row]:
    study = _in_full(note.backbones)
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
    claim = Claim(text, Judgement(verdict, evidence, score))
    yield Row(CAVEATS, "readability#figure-separability", claim=claim)

    text = "rank sets hold one label once accuracy exceeds the target"
    yield Row(CAVEATS, COUNTED, claim=Claim(text, CONCLUSIONS["coarse"].on(note.backbones)))


def _in_full(backbones: list[Evidence]) -> Evidence:
    """The chapter's own backbone, whose run keeps every record."""
    return next(each for each in backbones if not each.run.config.get("slim"))
