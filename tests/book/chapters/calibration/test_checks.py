import pytest

from probebook.storage.runs import save_run
from probebook_book.chapters.calibration import worlds
from probebook_book.chapters.calibration.chapter import tables
from probebook_book.chapters.calibration.target_worlds import BY_CHAPTER
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.chapter import put_tables

RUN, TRIALS = "calibration-small", "trials.csv.gz"


def restate(run):
    put_tables(run, tables(run))


@pytest.fixture(scope="module")
def honest(workshop):
    one_kind = {"duplicates": worlds.WORLDS["duplicates"]}
    workshop.patch.setattr(worlds, "WORLDS", one_kind)
    workshop.patch.setitem(BY_CHAPTER, "calibration", one_kind)
    run = run_visible_cells("calibration", cheap_draws=1, jobs=1, out_dir=workshop.out)["run"]
    restate(run)
    save_run(run, workshop.data / RUN)
    return workshop.data


def test_an_honest_run_passes(data, outcome):
    result = outcome(data)
    assert len(result.passed) == 4 and not result.failed


def test_an_edited_rate_and_a_dropped_trial_are_caught(data, edit, forge, outcome):
    edit(data / RUN, "error_rates.csv", 0, "high", lambda value: value / 2)
    forge(data / RUN, lambda run: run.config["settings"].update(cheap_draws=2))
    rate, dropped = outcome(data).failed
    assert "does not hold the draws 0 to 1 of duplicates" in dropped
    assert "error_rates.csv row 1 (world=duplicates, draws=1): high" in rate


@pytest.mark.parametrize(
    ("column", "change", "count"),
    [
        ("verdict", lambda _: "linear", 2),
        ("linear_plain", lambda value: value + 0.05, 1),
        ("linear_plain", lambda value: value + 0.003, 0),
    ],
)
def test_a_forged_trial_is_caught_and_drift_is_not(
    data, edit, forge, outcome, column, change, count
):
    edit(data / RUN, TRIALS, 0, column, change)
    forge(data / RUN, restate)
    named = [line.partition(" is ")[0] for line in outcome(data).failed]
    assert named == [f"data/{RUN}/{TRIALS} row 1 (world=duplicates, draw=0): {column}"] * count
