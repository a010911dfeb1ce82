import shutil

import pytest
from typer.testing import CliRunner

from probebook.storage.runs import load_run, read_config
from probebook_book import cli
from probebook_book.cli import app
from probebook_book.runner import committed, restate
from probebook_book.runner.launch import ChapterError
from probebook_book.runner.locations import book_root

SLIM, LAYER0 = "readability-mnist-seeds/44", "sentiment-imdb-layer0"


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    """Copy a committed run into a clone that holds no other."""
    monkeypatch.setattr(cli, "book_root", lambda: tmp_path)
    return lambda name: shutil.copytree(book_root() / "data" / name, tmp_path / "data" / name)


def statistics_only(*names):
    return CliRunner().invoke(app, ["reproduce", "--statistics-only", *names])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def changed(before, folder):
    after = contents(folder)
    return {name for name in before | after if before.get(name) != after.get(name)}


def provenance(folder):
    return [item for item in read_config(folder).items() if item[0] != "files"]


def test_a_stale_slim_run_is_mended_and_its_records_stay(copy_of, edit, forge):
    folder = copy_of(SLIM)
    right, made = load_run(folder).table("verdicts.csv"), provenance(folder)
    edit(folder, "verdicts.csv", 0, "low", lambda low: low - 0.01)
    forge(folder, lambda run: run.files.update({"summary.md": b"stale"}))
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)

    result = statistics_only(SLIM)

    assert result.exit_code == 0 and result.output == f"Wrote {folder}\n"
    assert changed(before, folder) == {"verdicts.csv", "summary.md", "config.json"}
    assert load_run(folder).table("verdicts.csv").equals(right) and provenance(folder) == made
    assert right["verdict"][0] in (folder / "summary.md").read_text()
    assert statistics_only(SLIM).output == f"Nothing changes in {SLIM}\n"


def test_the_chapter_mends_a_full_run_without_its_images(copy_of, edit, execute_here, monkeypatch):
    monkeypatch.setattr(restate, "execute", execute_here)
    folder = copy_of("readability-mnist")
    right, made = load_run(folder).table("paired_tests.csv"), provenance(folder)
    edit(folder, "paired_tests.csv", 3, "high", lambda high: high + 0.01)
    before = contents(folder)

    result = statistics_only("readability-mnist")

    assert result.exit_code == 0, result.output
    assert load_run(folder).table("paired_tests.csv").equals(right) and provenance(folder) == made
    tables = {name for name in changed(before, folder) if not name.endswith((".png", ".md"))}
    assert tables == {"paired_tests.csv", "config.json"}


def test_runs_within_one_folder_are_mended_all_or_none(copy_of, edit):
    copy_of(f"{LAYER0}/pretrained")
    last = copy_of(f"{LAYER0}/random-0")
    folder, honest = last.parent, contents(last.parent)
    edit(folder / "pretrained", "layer_accuracy.csv", 0, "low", lambda low: low - 0.01)
    (last / "tuning.csv").write_text("damaged")
    before = contents(folder)

    result = statistics_only(LAYER0)
    assert result.exit_code == 1 and "tuning.csv has changed" in result.output
    assert not changed(before, folder)

    (last / "tuning.csv").write_bytes(honest["random-0/tuning.csv"])
    assert statistics_only(LAYER0).exit_code == 0
    assert not changed(honest, folder)


@pytest.mark.parametrize(
    ("name", "step", "error"),
    [("readability-mnist", "execute", ChapterError), (SLIM, "save_run", OSError)],
)
def test_a_failure_leaves_the_run_as_it_was(name, step, error, copy_of, edit, monkeypatch):
    def failing(*arguments):
        raise error("stopped")

    folder = copy_of(name)
    edit(folder, "verdicts.csv", 0, "low", lambda low: low - 0.01)
    before = contents(folder.parent)
    monkeypatch.setattr(restate, step, failing)
    result = statistics_only(name)
    assert result.exit_code == 1 and "stopped" in result.output
    assert not changed(before, folder.parent)


def test_a_missing_run_is_never_computed(copy_of):
    copy_of("sentiment-imdb-lexical")
    result = statistics_only("readability-mnist")
    assert result.exit_code == 1 and "holds no run" in result.output


def test_an_edit_is_accepted_only_once_the_checks_pass(copy_of, forge, edit, monkeypatch, tmp_path):
    folder = copy_of(name := "regression-verdicts")
    honest = contents(folder)
    forge(folder, lambda run: run.config.update(code={"trial": "of earlier code"}))
    edit(folder, "coverage.csv", 0, "low", lambda low: low - 0.01)
    monkeypatch.setattr(committed, "book_root", lambda: tmp_path)
    monkeypatch.setattr("probebook_book.chapters.calibration.checks._again", lambda *_: ())
    before, words = contents(folder), ["reproduce", "--accept-edits", name]

    result = CliRunner().invoke(app, words)
    assert result.exit_code == 1 and "coverage.csv row 1" in result.output
    assert not changed(before, folder)

    forge(folder, lambda run: run.files.update({"coverage.csv": honest["coverage.csv"]}))
    assert CliRunner().invoke(app, words).output == f"Wrote {folder}\n"
    assert not changed(honest, folder)
