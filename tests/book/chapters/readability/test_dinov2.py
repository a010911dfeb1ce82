"""The DINOv2 run, with a tiny model of that architecture on a few packaged digits."""

import nbformat
import numpy as np
import pytest
import torch
import transformers

from probebook import paired_test
from probebook.storage.runs import load_run, new_run, save_run
from probebook_book.catalogue import chapters
from probebook_book.chapters.readability import backbones, datasets
from probebook_book.chapters.readability.dinov2 import records, statistics
from probebook_book.chapters.readability.dinov2.design import NAME, Design
from probebook_book.chapters.readability.records import PREDICTIONS, WEIGHTS
from probebook_book.datasets import images
from probebook_book.runner import committed
from probebook_book.runner.cells import run_cell
from probebook_book.runner.chapter import put_tables
from probebook_book.runner.locations import book_root
from probebook_book.runner.restate import restate
from probebook_book.runner.steps import EditError

SMALL = {"revision": None, "dataset": "mnist-sample", "n_fit": 200, "n_validation": 60}
SMALL |= {"n_test": 100, "n_float32": 100}
pytestmark = pytest.mark.filterwarnings("ignore:This processor has no bfloat16")


def run_section(page, edit=str, hidden=False):
    """Execute the page's cells on DINOv2, if ``hidden`` with the one that phrases the result."""
    cells = nbformat.read(book_root() / "notebooks" / "readability.ipynb", 4).cells
    marks = ["def fit_block", "design = Design()", "def class_tokens", "def probe_block"]
    for mark in [*marks, "report = Report(", "dinov2_figure.by_block"] if hidden else marks:
        (source,) = (cell.source for cell in cells if mark in cell.source)
        run_cell(edit(source), page)


@pytest.fixture(scope="module")
def page(chapter):
    """A quick page, with all that the section on DINOv2 takes from the cells above it."""
    return chapter("points")


@pytest.fixture(scope="module")
def honest(workshop, page):
    model = workshop.cache / "model"
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=28, patch_size=14, initializer_range=0.1, **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(model)
    transformers.ViTImageProcessor(size=28).save_pretrained(model)
    design = f"Design(**{SMALL | {'model': str(model)}})"

    def edit(cell):
        return cell.replace("Design()", design).replace("range(1, 13)", "range(1, 3)")

    settings = page["settings"].model_copy(update={"redo": NAME})
    run = settings.with_steps(new_run("readability", {}))
    run_section(page | {"settings": settings, "run": run}, edit)
    save_run(run, workshop.out)
    entry = workshop.out / chapters()["readability"].runs[NAME].folder
    save_run(load_run(entry), workshop.data / NAME)
    return workshop.data


def test_the_design_uses_every_image_of_cifar10():
    design = Design()
    assert (design.n_fit + design.n_validation, design.n_test) == images.SIZES["cifar10"]


def test_the_run_records_the_precision_that_was_really_used(honest):
    from probebook.backbones.precision import has_bfloat16
    from probebook.backbones.sources import find_source

    run = load_run(honest / NAME)
    precision = "bfloat16" if has_bfloat16("auto") else "float32"
    revision = find_source(run.config["settings"]["model"]).revision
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
    assert statistics.tables(run)["verdicts.csv"]["head"].equals(picked)


def test_an_honest_run_passes(data, outcome):
    result = outcome(data)
    assert len(result.passed) == 4 and not result.failed and not result.skipped


def test_an_edited_verdict_is_named_and_mended(data, edit, outcome):
    edit(data / NAME, "verdicts.csv", 1, "delta", lambda delta: delta + 0.01)
    (line,) = outcome(data).failed
    assert line.startswith(f"data/{NAME}/verdicts.csv row 2 ")
    assert restate(chapters(), data / NAME) and not outcome(data).failed


def test_forged_predictions_with_matching_statistics_are_caught(data, forge, outcome):
    def flatter(run):
        table = run.table(PREDICTIONS)
        run.put_table(PREDICTIONS, table.assign(**{"layer2.logistic": table["label"]}))
        put_tables(run, statistics.tables(run))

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
        put_tables(run, statistics.tables(run))

    forge(data / NAME, lose_the_model)
    result = outcome(data)
    assert not result.failed and "Could not load model" in result.skipped[0]


def test_it_is_listed_for_download_but_not_taken_for_a_compact_backbone(data):
    assert list(committed.committed_runs("readability", slim=True, data=data)) == [data / NAME]
    assert not datasets.dataset_runs(data) and not backbones.mnist_backbones(data)


def test_an_edit_of_its_heads_is_not_ignored(page):
    with pytest.raises(EditError, match=f'probe_block is not.*redo = "{NAME}"'):
        run_section(dict(page), lambda cell: cell.replace("gamma=0.5", "gamma=1"))


@pytest.mark.parametrize("present", [True, False])
def test_a_quick_page_shows_the_run_or_says_that_there_is_none(
    page, tmp_path, monkeypatch, present
):
    if not present:
        monkeypatch.setattr(records, "book_root", lambda: tmp_path)
    run_section(names := dict(page), hidden=True)
    aside = names["aside"]
    aside.save(None)
    text = aside.run.files["summary.md"].decode()
    last = load_run(book_root() / "data" / NAME).table("verdicts.csv").iloc[-1]
    assert ("no result to show" in text) != present
    assert (f"{last['baseline_accuracy']:.2%} after the last" in text) == present
    assert ("97.7% for logistic regression" in text) == present
    assert not any(file.startswith("dinov2/") for file in page["run"].files)
