"""The page's own cells on a small model and a made-up treebank, and the checks on their records."""

import numpy as np
import pytest

from probebook import MLPProbe
from probebook.backbones import words as extraction
from probebook.storage.runs import Run, save_run
from probebook_book.chapters.words import checks, records
from probebook_book.chapters.words.chapter import WORDS, tables
from probebook_book.chapters.words.orderings import orderings
from probebook_book.chapters.words.statistics import Evidence
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.chapter import put_tables
from probebook_book.runner.steps import EditError
from probebook_book.runner.verify import check_runs


@pytest.fixture(scope="module")
def page(workshop, tiny_models, treebank):
    """The page's names, and the depth of each pass through a model."""

    def hasty(*sizes, **options):  # On so few words, the page's small steps would take minutes.
        return MLPProbe(*sizes, **options | {"learning_rate": 0.5, "patience": 1})

    def counted(sentences, model, depth, *options):
        passes.append(depth)
        return compute(sentences, model, depth, *options)

    passes, compute = [], extraction.compute_words
    given = {"model": str(tiny_models["distilbert"]), "out_dir": workshop.out, "widths": "2,4"}
    given |= {"c_grid": "0.1,1", "controls": 2, "mlp_controls": 2, "n_sample": 200, "layers": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("probebook.MLPProbe", hasty)
        patch.setattr(extraction, "compute_words", counted)
        names = run_visible_cells("words", **given, **treebank)
    put_tables(names["run"], tables(names["run"]))
    return names | {"passes": passes}


@pytest.fixture
def run(page):
    return Run(page["run"].config, dict(page["run"].files))


def failures(run, data):
    save_run(run, data / "words-small")
    found = check_runs({"words": WORDS}, data)
    assert {each.status for each in found} <= {"ok", "FAILED", "limit"}
    return [" ".join(each.details) for each in found if each.status != "limit"]


def test_each_model_runs_once(page):
    assert page["passes"] == [3, 3]


def test_the_committed_run_is_loaded_unless_a_function_is_edited():
    names = run_visible_cells("words")
    assert not names["run"].computed and "words" not in vars(names["corpus"])
    with pytest.raises(EditError, match="run_controls"):
        run_visible_cells("words", edit=lambda cell: cell.replace('"patience": 2', '"patience": 3'))


def test_the_predictions_hold_ids_and_tags_and_no_word(run):
    predictions = run.table(records.PREDICTIONS, as_text=True)
    probes = [f"{backbone}.layer{layer}" for backbone in records.BACKBONES for layer in (0, 2)]
    assert list(predictions) == ["id", "label", "most_frequent", *probes]
    assert len(predictions) == 161 and "NA" in set(predictions["label"])
    assert not any(b"movie" in content for content in run.contents().values())
    assert run.config["data"]["sample"] == 200 < run.config["data"]["words"]["train"]


def test_the_embedding_tags_every_word_that_has_one_tag(run):
    evidence = Evidence(run)
    plain = evidence.words.query("ambiguous == 0 and unseen == 0").index
    assert evidence.correct["pretrained.layer0"][plain].all()
    assert list(evidence.subsets) == ["all", "ambiguous"]  # One unseen word gives no interval.


def test_an_honest_run_passes(run, tmp_path):
    assert failures(run, tmp_path / "data") == [""] * 5


def test_each_check_catches_its_forgery(run, tmp_path):
    predictions = run.table(records.PREDICTIONS, as_text=True)
    predictions.loc[0, "label"] = "X"
    run.put_table(
        records.PREDICTIONS, predictions.assign(**{"random.layer0": predictions["label"]})
    )
    run.put_table(records.LOG_LOSSES, run.table(records.LOG_LOSSES).assign(joint_bits=9))
    _, statistics, bits, labels, probes = failures(run, tmp_path / "data")
    assert "conditional.csv row 1" in bits
    assert "accuracy.csv" in statistics and "label is X" in labels and "random.layer0" in probes


def test_a_random_model_that_another_torch_draws_differently_is_skipped(run):
    settings, versions = run.config["settings"], run.config["versions"]
    changed = {"settings": settings | {"random_seed": 1}, "versions": versions | {"torch": "0.1"}}
    *_, probes, _ = checks.check(Run(run.config | changed, run.files), "", np.random.default_rng(0))
    assert probes.status == "skipped" and "Install that version" in probes.details[0]


def test_an_ordering_follows_the_sign_of_its_difference(run):
    codes = run.table(records.CODE_LENGTHS)
    claim = "The control task has the longer code at every layer"
    for longer, verdict in {"control": "carries over", "real": "reversed"}.items():
        bits = np.where(codes["task"] == longer, 500, 100)
        changed = codes.assign(bits=bits, bits_low=bits - 10, bits_high=bits + 10)
        run.put_table(records.CODE_LENGTHS, changed)
        ruled = orderings(Evidence(run)).groupby("claim")["verdict"].agg(set)
        assert ruled[claim] == {verdict}
        assert ruled["Random weights give a longer code"] == {"undecided"}
