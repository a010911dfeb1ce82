"""The scan's notebook, with its cells run in this process."""

from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from probebook import scan_file
from probebook.scanning.settings import ScanSettings
from probebook.settings import SettingsError
from probebook.storage.runs import RunError, load_run
from probebook_book.catalogue import settings_of
from probebook_book.reporting.report import FOR_THE_SITE
from probebook_book.runner.cells import run_cell
from probebook_book.runner.locations import pages
from probebook_book.site.pages import with_live_solutions, with_parameters

CELLS = nbformat.read(pages()["scan"], 4).cells


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs cells in an empty folder, and returns their names with the Markdown that they showed."""
    monkeypatch.chdir(tmp_path)
    blank, save, shown = Figure((1, 1)), Figure.savefig, []
    monkeypatch.setattr(Figure, "savefig", lambda _, *file, **how: save(blank, *file, **how))
    display = "probebook_book.reporting.report.display"
    monkeypatch.setattr(display, lambda item, **_: shown.append(getattr(item, "data", "")))

    def run(cells=CELLS, **parameters):
        names = {}
        for cell in with_parameters(list(cells), parameters):
            if cell.cell_type == "code":
                run_cell(cell.source, names)
        return names, "\n".join(shown)

    return run


def test_the_page_takes_every_setting_and_changes_no_default():
    exec(CELLS[1].source, {}, names := {})
    assert settings_of("scan") is ScanSettings and names.keys() == ScanSettings.model_fields.keys()
    assert ScanSettings.parse(names) == ScanSettings()
    assert all(field.description for field in ScanSettings.model_fields.values())


def test_the_worked_example_bears_out_its_prose_and_writes_nothing(run, monkeypatch):
    monkeypatch.setenv(FOR_THE_SITE, "1")
    _, shown = run(with_live_solutions(CELLS))
    assert "at layer 2, head 1, where we put it" in shown and not list(Path().iterdir())


def test_other_settings_are_saved_and_not_described_as_the_books(run):
    _, shown = run(layers="0,1", task="regression", out_dir="mine")
    assert "This run differs" in shown and "where we put it" not in shown
    assert set(load_run("mine").table("table.csv")["layer"]) == {0, 1}


def test_a_file_gets_the_commands_scan_and_its_names_stay_text(run):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["u", "v"])
    table.assign(**{"<b>|": table["u"] > 0, "size": table["v"] * 2, "same": 1}).to_csv("a.csv")
    options = {"file": "a.csv", "label": "<b>|,size,same", "seed": 3}
    names, shown = run(**options)
    pd.testing.assert_frame_equal(names["found"].table, scan_file(**options).table)
    assert "**2 of 3**. **First read the warnings**" in shown and "<b>" not in shown
    assert load_run("out/scan").table("best.csv")["detected"].tolist() == [True, True, False]
    with pytest.raises(RunError, match="Choose another folder"):
        run(**options, out_dir=".")


@pytest.mark.parametrize("name", ["label", "group", "split", "ignore", "model"])
def test_a_forgotten_file_is_not_replaced_by_the_worked_example(name):
    with pytest.raises(SettingsError, match=f"{name} needs a file"):
        ScanSettings.parse({name: "a"})


def test_commas_part_models_unless_they_are_in_a_folders_name(tmp_path):
    (folder := tmp_path / "rate=1,seed=2").mkdir()
    assert ScanSettings.parse({"file": "a.csv", "model": "a/b, c"}).model == ("a/b", "c")
    assert ScanSettings.parse({"file": "a.csv", "model": str(folder)}).model == (str(folder),)
