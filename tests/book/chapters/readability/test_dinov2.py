"""The DINOv2 run, with a tiny model of that architecture on a few packaged digits."""

import shutil
from functools import cache

import nbformat
import numpy as np
import pytest
import torch
import transformers

from probebook import paired_test
from probebook.storage.runs import load_run
from probebook_book.chapters.readability import backbones, datasets
from probebook_book.chapters.readability.dinov2 import statistics
from probebook_book.chapters.readability.dinov2.design import NAME, PREDICTIONS, WEIGHTS, Design
from probebook_book.datasets import images
from probebook_book.runner import committed, reproduce
from probebook_book.runner.locations import book_root

SMALL = {"revision": None, "dataset": "mnist-sample", "n_fit": 200, "n_validation": 60}
SMALL |= {"n_test": 100, "n_float32": 100}
pytestmark = pytest.mark.filterwarnings("ignore:This processor has no bfloat16")


@pytest.fixture(scope="module")
def honest(workshop):
    model, root = workshop.out / "model", workshop.data.parent
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=28, patch_size=14, initializer_range=0.1, **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(model)
    transformers.ViTImageProcessor(size=28).save_pretrained(model)
    workshop.patch.setattr(images, "_sample", cache(images._sample))
    workshop.patch.setattr(reproduce, "book_root", lambda: root)
    workshop.patch.setitem(reproduce.RUNS, NAME, SMALL | {"model": str(model)})
    assert reproduce.reproduce(NAME) == [workshop.data / NAME]
    return workshop.data


def test_the_design_uses_every_image_of_cifar10():
    design = Design()
    assert (design.n_fit + design.n_validation, design.n_test) == images.SIZES["cifar10"]


def test_the_run_records_the_precision_that_was_really_used(honest):
    from probebook.backbones.loading import locate
    from probebook.backbones.precision import has_bfloat16

    run = load_run(honest / NAME)
    precision = "bfloat16" if has_bfloat16("auto") else "float32"
    revision = locate(run.config["settings"]["model"])[1]
    assert run.config["model"] == {"revision": revision, "precision": precision}
    assert ((run.table("rounding.csv")["drift"] > 1e-6) == (precision == "bfloat16")).all()


def test_validation_picks_each_blocks_heads_and_the_test_compares_them(honest):
    run = load_run(honest / NAME)
    tuning, table = run.table("tuning.csv"), run.table(PREDICTIONS)
    right, verdicts = table.eq(table["label"], axis=0), run.table("verdicts.csv")
    assert verdicts["layer"].tolist() == [1, 2] and (verdicts["baseline_accuracy"] > 0.25).all()
    winners = tuning.groupby(["layer", "head"])["validation_accuracy"].idxmax()
    assert sorted(winners) == tuning.index[tuning["tuned"]].tolist()
    for row in verdicts.itertuples():
        rivals = tuning.query("layer == @row.layer and head != 'logistic'")
        assert row.head == rivals.loc[rivals["validation_accuracy"].idxmax(), "head"]
        heads = (right[f"layer{row.layer}.{head}"] for head in (row.head, "logistic"))
        test = paired_test(*heads)
        assert (row.n01, row.n10, row.low) == (test.n01, test.n10, pytest.approx(test.low, 1e-5))


def test_a_head_that_is_perfect_on_the_test_images_is_not_picked_for_it(honest):
    run = load_run(honest / NAME)
    picked, table = run.table("verdicts.csv")["head"], run.table(PREDICTIONS)
    (other,) = {"rbf", "mlp"} - {picked[1]}
    run.put_table(PREDICTIONS, table.assign(**{f"layer2.{other}": table["label"]}))
    assert statistics.restated(run).table("verdicts.csv")["head"].equals(picked)


def test_an_honest_run_passes(data, outcome):
    result = outcome(data)
    assert len(result.passed) == 4 and not result.failed and not result.skipped


def test_an_edited_verdict_is_named_and_mended(data, edit, outcome, monkeypatch):
    edit(data / NAME, "verdicts.csv", 1, "delta", lambda delta: delta + 0.01)
    (line,) = outcome(data).failed
    assert line.startswith(f"data/{NAME}/verdicts.csv row 2 ")
    monkeypatch.setattr(reproduce, "book_root", lambda: data.parent)
    assert reproduce.reproduce(NAME, statistics_only=True) and not outcome(data).failed


def test_forged_predictions_with_matching_statistics_are_caught(data, forge, outcome):
    def flatter(run):
        table = run.table(PREDICTIONS)
        run.put_table(PREDICTIONS, table.assign(**{"layer2.logistic": table["label"]}))
        run.files = statistics.restated(run).files

    forge(data / NAME, flatter)
    failed = outcome(data).failed
    assert failed and all("layer2.logistic is" in line for line in failed)


def test_weights_of_zero_excuse_nothing(data, forge, outcome):
    def flatten(run):
        run.put_arrays(WEIGHTS, {k: np.zeros_like(v) for k, v in run.arrays(WEIGHTS).items()})

    forge(data / NAME, flatten)
    assert len(outcome(data).failed) > 100


def test_a_model_that_cannot_be_loaded_is_skipped(data, forge, outcome, tmp_path):
    (empty := tmp_path / "empty").mkdir()

    def lose_the_model(run):
        run.config["settings"]["model"] = str(empty)
        run.files = statistics.restated(run).files

    forge(data / NAME, lose_the_model)
    result = outcome(data)
    assert not result.failed and "Could not load model" in result.skipped[0]


def test_it_is_listed_for_download_but_not_taken_for_a_compact_backbone(data):
    assert list(committed.committed_runs("readability", slim=True, data=data)) == [data / NAME]
    assert not datasets.dataset_runs(data) and not backbones.mnist_backbones(data)


@pytest.mark.parametrize("present", [True, False])
def test_the_page_shows_the_run_or_says_that_there_is_none(data, chapter, monkeypatch, present):
    run = load_run(data / NAME)
    if not present:
        shutil.rmtree(data / NAME)
    monkeypatch.setattr(statistics, "book_root", lambda: data.parent)
    page = chapter("study")
    cells = nbformat.read(book_root() / "notebooks" / "readability.ipynb", 4).cells
    for mark in ("report = Report(", "dinov2.committed()"):
        (source,) = (cell.source for cell in cells if mark in cell.source)
        exec(source, page)
        page.setdefault("aside", page["Report"](run, "Aside"))
        page.setdefault("STRICT", {"Verdict": "{verdict}"})
    page["aside"].save(None)
    text, last = run.files["summary.md"].decode(), run.table("verdicts.csv").iloc[-1]
    assert ("no result to show" in text) != present
    assert (f"linear head scores {last['baseline_accuracy']:.2%}" in text) == present
    assert ("97.7% for logistic regression, which lies outside" in text) == present
