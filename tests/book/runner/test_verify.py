import shutil

import pytest
from typer.testing import CliRunner

from probebook.storage.runs import load_run, new_run, save_run
from probebook_book import cli
from probebook_book.chapters.nonlinear import checks as experiments
from probebook_book.cli import app
from probebook_book.runner import verify as book
from probebook_book.runner.checking.findings import Finding
from probebook_book.runner.folders import run_folders
from probebook_book.runner.locations import book_root
from probebook_book.scorecard import table as scorecard

DATA = book_root() / "data"


def test_an_experiment_is_executed_and_only_its_edited_cells_differ(
    tmp_path, edit, outcome, execute_here, monkeypatch
):
    monkeypatch.setattr("probebook_book.runner.launch.execute", execute_here)
    folder = shutil.copytree(DATA / "nonlinear", tmp_path / "data" / "nonlinear")
    monkeypatch.setattr(experiments, "pages", lambda: ["nonlinear-5-steering"])
    edit(folder, "exp5_flips.csv", 2, "probe", lambda value: value + 0.01)
    edit(folder, "exp5_flips.csv", 3, "probe", lambda value: value + 0.002)
    edit(folder, "exp5_flips.csv", 4, "formula", lambda value: value + 0.002)
    assert [
        line.rpartition(" is ")[0].partition(" (")[0] for line in outcome(folder.parent).failed
    ] == [f"data/nonlinear/exp5_flips.csv row {row}" for row in (3, 5)]


def test_every_tolerance_belongs_to_a_committed_column():
    run = load_run(DATA / "nonlinear")
    for file, columns in experiments.TOLERANCES.items():
        assert set(columns) <= set(run.table(file))


def test_every_committed_run_is_found():
    assert set(run_folders(DATA)) == {
        path.parent
        for path in DATA.glob("[!.]*/**/config.json")
        if not path.with_name("model.safetensors").exists()
    }


def test_what_cannot_be_told_apart_from_a_run_fails(tmp_path, outcome):
    save_run(new_run("astrology", {}), tmp_path / "stars")
    (tmp_path / "empty").mkdir()
    (tmp_path / ".draft.partial").mkdir()
    empty, stars = outcome(tmp_path).failed
    assert (
        "empty is not a run" in empty and "no check for a run of the chapter 'astrology'" in stars
    )


@pytest.mark.parametrize(
    ("status", "codes"),
    [("ok", (0, 0)), ("limit", (0, 0)), ("skipped", (0, 1)), ("FAILED", (1, 1))],
)
def test_exit_status_without_and_with_strict(monkeypatch, status, codes):
    def check_runs(chapters, data, seed, jobs):
        return [Finding(status, data.name, f"seed {seed}", tuple("abcdefg"))]

    monkeypatch.setattr(book, "check_runs", check_runs)
    monkeypatch.setattr(scorecard, "check_scorecard", lambda data: Finding("ok", "card", "right"))
    for options, code in zip(([], ["--strict"]), codes, strict=True):
        result = CliRunner().invoke(app, ["verify", "--seed", "7", *options])
        assert result.exit_code == code
        assert f"{status:8}data: seed 7" in result.output and "and 2 more" in result.output


def test_no_runs_is_an_error_and_no_success(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "book_root", lambda: tmp_path)
    result = CliRunner().invoke(app, ["verify"])
    assert result.exit_code == 1
    assert result.output == f"Error: {tmp_path / 'data'} holds no run to verify.\n"
