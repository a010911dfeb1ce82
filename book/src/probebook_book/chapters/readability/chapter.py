"""The chapter on linear readability, and the run on DINOv2 that it also shows."""

from probebook.storage.runs import Run
from probebook_book.chapters.readability import comparisons, uncertainty
from probebook_book.chapters.readability.backbones import FURTHER_SEEDS, slim
from probebook_book.chapters.readability.checks import check
from probebook_book.chapters.readability.dinov2 import checks as dinov2_checks
from probebook_book.chapters.readability.dinov2 import statistics as dinov2_statistics
from probebook_book.chapters.readability.records import PREDICTIONS, SETS
from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.runner.chapter import Chapter, NamedRun, Tables
from probebook_book.runner.checking.tables import as_stored


def tables(run: Run) -> Tables:
    """A run's statistics. A slim run keeps no sets, so the tables about them are left out."""
    predictions = run.table(PREDICTIONS)
    results = as_stored(comparisons.head_results(run.table("tuning.csv"), predictions))
    tests = as_stored(comparisons.paired_tests(results, predictions))
    verdicts = comparisons.verdicts(tests, ReadabilitySettings.of(run).margin)
    found = {"head_results.csv": results, "paired_tests.csv": tests, "verdicts.csv": verdicts}
    if not run.config.get("slim"):
        sets = run.table(SETS)
        found["conformal_results.csv"] = uncertainty.conformal_results(sets)
        found["conformal_class_coverage.csv"] = uncertainty.class_coverage(sets, verdicts.iloc[-1])
        found["conformal_examples.csv"] = uncertainty.conformal_examples(sets)
    return found


RUNS = {
    **{
        f"readability-{each}": NamedRun({"dataset": each})
        for each in ("mnist", "fashion-mnist", "cifar10")
    },
    **{
        f"readability-mnist-seeds/{seed}": NamedRun({"seed": seed}, keep=slim)
        for seed in FURTHER_SEEDS
    },
    "readability-dinov2": NamedRun(folder="dinov2"),
}
READABILITY = Chapter(
    "readability", ReadabilitySettings, RUNS, tables, check, shown="readability-mnist"
)
DINOV2 = Chapter("dinov2", tables=dinov2_statistics.tables, checks=dinov2_checks.check)
