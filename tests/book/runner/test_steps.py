"""A small page, whose cells are executed as Jupyter would, against a ``data`` folder of its own."""

from typing import ClassVar

import pytest
from sklearn.feature_extraction.text import CountVectorizer

from probebook.storage.runs import load_run, new_run, save_run
from probebook_book.runner import committed
from probebook_book.runner.cells import run_cell
from probebook_book.runner.code import fingerprint
from probebook_book.runner.settings import StudySettings
from probebook_book.runner.steps import EditError, accepting_edits

PAGE = """
import numpy as np
import pandas as pd
from probebook_book.runner.steps import later

run = settings.open_run(cheap=["count"], parallel=["fit"])
POWERS = {"square": 2}

def features(layer):
    note(layer)
    return np.arange(settings.size) + layer

def scaled(Z):
    return Z ** POWERS["square"] / 3

def fit(Z, layer):
    '''Fit one layer.'''
    return {
        "scores.csv": pd.DataFrame({"layer": [layer], "score": scaled(Z).sum()}),
        "answers.csv.gz": {"id": ["007", "NA"], f"layer{layer}": Z[:2]},
        "weights.safetensors": {f"layer{layer}": scaled(Z)},
        "config.json": {"notes": {f"layer{layer}": "fitted"}},
    }

for layer in (0, 1, 2):
    run.step(fit, later(features, layer), layer)
scores = run.table("scores.csv")

def count():
    return {"count.csv": {"layers": [len(run.table("scores.csv"))]}}

run.step(count)
counted = run.table("count.csv")["layers"][0]
"""


class ToySettings(StudySettings):
    chapter: ClassVar[str] = "toy"
    quick: ClassVar[dict] = {}
    formerly: ClassVar[dict] = {"size": 3}

    size: int = 4


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(committed, "book_root", lambda: tmp_path)
    monkeypatch.setattr(ToySettings, "__module__", "probebook_book.runner.settings")

    def page(*edits, stop_at=None, **given):
        layers, source = [], PAGE

        def note(layer):
            if layer == stop_at:
                raise KeyboardInterrupt
            layers.append(layer)

        settings = ToySettings.parse(given | {"out_dir": tmp_path / "out"})
        names = {"__name__": "__main__", "settings": settings, "note": note, "layers": layers}
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        run_cell(source, names)
        return names

    return page


@pytest.fixture
def folder(page, tmp_path):
    """The page's committed run."""
    run = page()["run"]
    save_run(run, folder := tmp_path / "data" / "toy-small")
    run.forget()
    return folder


def test_the_records_of_a_loop_join_as_rows_columns_arrays_and_entries(folder):
    run = load_run(folder)
    assert run.files["scores.csv"] == b"layer,score\n0,4.66667\n1,10\n2,18\n"
    answers = run.table("answers.csv.gz", as_text=True).to_dict("list")
    assert answers == {"id": ["007", "NA"]} | {f"layer{n}": [f"{n}", f"{n + 1}"] for n in range(3)}
    assert (
        sorted(run.arrays("weights.safetensors")) == sorted(run.config["notes"]) == [*answers][1:]
    )
    assert run.config["seconds"].keys() == run.config["code"].keys() == {"fit", "count"}


def test_a_loaded_step_computes_not_even_its_arguments(page, folder):
    names = page()
    assert names["layers"] == [] and names["counted"] == 3 and not names["run"].computed
    assert page(size=5)["layers"] == page(redo="toy-small")["layers"] == [0, 1, 2]


def test_a_stopped_run_resumes_unless_its_code_was_edited(page):
    with pytest.raises(KeyboardInterrupt):
        page(stop_at=2)
    assert page(("/ 3", "/ 4"))["layers"] == [0, 1, 2]
    names = page()
    assert names["layers"] == [2] and names["scores"]["score"].tolist() == [4.66667, 10, 18]
    names["run"].forget()
    assert page()["layers"] == [0, 1, 2]


def test_a_step_does_not_resume_after_other_calls_of_an_earlier_one(page):
    assert page()["counted"] == 3 and page(("(0, 1, 2)", "(0, 1)"))["counted"] == 2


def test_a_run_that_only_nests_loaded_ones_has_computed_nothing(page, folder):
    for names, computed in ((page(), False), (page(size=5), True)):
        whole = names["settings"].with_steps(new_run("toy", {}))
        whole.nest({"part": names["run"]})
        assert whole.computed == computed and "part/scores.csv" in whole.files


@pytest.mark.parametrize(
    "edit",
    [
        (".sum()", ".mean()"),
        ("/ 3", "/ 3.5"),
        ('"square": 2', '"square": 3'),
        ("+ layer\n", "- layer\n"),
        ("(0, 1, 2)", "(0, 1)"),
        ("(0, 1, 2)", "(0, 1, 2, 3)"),
        ("later(features, layer)", "later(features, 0)"),
        ("import numpy as np", "import scipy as np"),
        ("POWERS = ", "settings = settings.model_copy(update={'size': 99})\nPOWERS = "),
    ],
)
def test_an_edit_of_a_costly_step_stops_with_its_cost(page, folder, edit):
    with pytest.raises(EditError, match=r'fit is not.*took 1 min.*redo = "toy-small"'):
        page(edit)


def test_an_edited_step_keeps_its_run_from_being_read_until_it_is_restored(page, folder):
    names, loop = (
        page(),
        "for layer in (0, 1, 2):\n    run.step(fit, later(features, layer), layer)",
    )
    run_cell(f"POWERS['square'] = 3\n{loop}", names)
    for read in (lambda: names["run"].table("scores.csv"), names["run"].contents):
        with pytest.raises(EditError):
            read()
    run_cell(f"POWERS['square'] = 2\n{loop}", names)
    assert len(names["run"].table("scores.csv")) == 3


@pytest.mark.parametrize(
    "edit",
    [
        ("def scaled(Z):\n", "def scaled(Z):  # as in the paper\n\n"),
        ("Fit one layer.", "Another docstring."),
        ("def fit(Z, layer):", "def fit(\n    Z: np.ndarray,\n    layer: int,\n) -> dict:"),
        ('POWERS["square"] / 3', "(POWERS['square']) / 3"),
        ("\nPOWERS = ", "\n\nunrelated = 1\nPOWERS = "),
    ],
)
def test_comments_and_formatting_are_no_edit(page, folder, edit):
    assert not page(edit)["run"].computed


def test_an_edited_cheap_step_is_computed(page, folder):
    names = page(("[len(run", "[10 * len(run"))
    assert (names["counted"], names["layers"], names["run"].edited) == (30, [], ["count"])
    assert names["settings"].folder_for(names["run"]) and names["run"].computed
    with pytest.raises(EditError):
        page(("[len(run", "[10 * len(run"), committed="toy")


def test_an_accepted_edit_keeps_the_records(page, folder):
    with accepting_edits() as runs:
        names = page((".sum()", ".sum(axis=0)"))
    assert runs == [names["run"]] and names["layers"] == []
    save_run(names["run"], folder)
    assert not page((".sum()", ".sum(axis=0)"))["run"].computed


def test_a_step_may_not_read_its_loops_variable(page):
    with pytest.raises(ValueError, match="fit uses a name that changed in its loop"):
        page(("def fit(Z, layer)", "def fit(Z, _)"))


@pytest.mark.parametrize("given", [{"size": 5}, {}])
def test_a_loop_that_is_run_again_has_only_its_new_calls(page, folder, given):
    names = page(**given)
    run_cell("for layer in (7, 0, 1, 2):\n    run.step(fit, later(features, layer), layer)", names)
    if given:
        assert names["run"].table("scores.csv")["layer"].tolist() == [7, 0, 1, 2]
    else:
        with pytest.raises(EditError):
            names["run"].table("scores.csv")


def test_a_loop_may_read_its_run(page):
    names = page(("layer), layer)\n", "layer), layer)\n    run.table('scores.csv')\n"))
    assert names["scores"]["layer"].tolist() == names["layers"] == [0, 1, 2]


def test_a_renamed_step_does_not_add_to_its_earlier_rows(page):
    names = page()
    run_cell("def fit2(layer):\n    return fit(features(layer), layer)\nrun.step(fit2, 0)", names)
    with pytest.raises(ValueError, match="fit2 adds rows to a table of fit"):
        names["run"].wait()


def test_an_argument_that_changes_after_its_call_is_refused(page):
    names = page()
    run_cell("Z = np.arange(4)\nrun.step(fit, Z, 0)\nZ += 1", names)
    with pytest.raises(ValueError, match="An argument of fit was changed"):
        names["run"].wait()


def test_runs_and_estimators_are_told_apart_by_all_their_settings():
    words = [f"word{n}" for n in range(50)]
    values = [CountVectorizer(stop_words=words[:n]) for n in (40, 41)]
    values += [new_run("toy", {"seed": seed}) for seed in (0, 1)]
    assert len(set(map(fingerprint, values))) == 4
    assert fingerprint(CountVectorizer(lowercase=True)) == fingerprint(CountVectorizer())


def test_a_run_that_lacks_a_setting_has_the_value_of_its_time(page, folder, forge):
    forge(folder, lambda run: run.config["settings"].clear())
    assert ToySettings.of(load_run(folder)).size == 3
    assert page()["run"].fresh and not page(size=3)["run"].fresh
