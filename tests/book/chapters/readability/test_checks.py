import re

import numpy as np
import pytest

from probebook.storage.runs import load_run, save_run
from probebook_book.chapters.readability import checks as readability
from probebook_book.chapters.readability.backbones import slim
from probebook_book.chapters.readability.chapter import tables
from probebook_book.compact_vit import vit
from probebook_book.datasets import images
from probebook_book.runner.chapter import put_tables
from probebook_book.runner.locations import book_root

RUN, PREDICTIONS = "readability-small", "predictions.csv.gz"


def restate(run):
    put_tables(run, tables(run))


@pytest.fixture(scope="module")
def honest(workshop, chapter):
    save_run(chapter(n_test=300, coverage="0.2,0.9")["run"], workshop.data / RUN)
    return workshop.data


def turn_errors_into_successes(probe, count):
    def change(run):
        table = run.table(PREDICTIONS)
        change.rows = table.index[table[probe] != table["label"]][:count]
        table.loc[change.rows, probe] = table["label"]
        run.put_table(PREDICTIONS, table)
        restate(run)

    return change


def rows_named(lines):
    return {int(re.search(rf"{RUN}/{PREDICTIONS} row (\d+) ", line)[1]) - 1 for line in lines}


def test_an_honest_run_passes_and_nothing_is_written(data, outcome, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    result = outcome(data)
    assert len(result.passed) == 5 and not result.failed and not result.skipped
    assert "weights are not kept" in result.text
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_the_visible_cells_compute_every_record(honest):
    committed = load_run(book_root() / "data" / "readability-mnist").files
    records = {name for name in committed if not name.startswith(("figures/", "checkpoints/"))}
    expected = records - {"summary.md"} | {"checkpoints/epoch-01.safetensors"}
    assert load_run(honest / RUN).files.keys() == expected


def test_an_edited_accuracy_is_named_by_file_and_row(data, edit, outcome):
    edit(data / RUN, "head_results.csv", 2, "accuracy", lambda value: value + 1e-4)
    (line,) = outcome(data).failed
    assert line.startswith(f"data/{RUN}/head_results.csv row 3 (protocol=tuned, epoch=1): accuracy")


def test_an_edit_that_leaves_the_checksum_is_traced_to_its_row_too(data, outcome):
    path = data / RUN / "verdicts.csv"
    path.write_text(path.read_text().replace(",0.002,", ",0.02,"))
    checksum, cell = outcome(data).failed
    assert checksum == f"data/{RUN}/verdicts.csv has changed since the run"
    assert "verdicts.csv row 1 " in cell and "margin is 0.02, recomputed 0.002" in cell


def test_forged_predictions_with_matching_statistics_are_caught(data, forge, outcome):
    change = turn_errors_into_successes("epoch1.untuned.logistic", 3)
    forge(data / RUN, change)
    assert rows_named(outcome(data).failed) == set(change.rows)


def test_a_forged_nonlinear_head_contradicts_its_conformal_sets(data, forge, outcome):
    change = turn_errors_into_successes("epoch1.tuned.knn", 30)
    forge(data / RUN, change)
    assert set() < rows_named(outcome(data).failed) <= set(change.rows)


def test_a_forged_label_is_caught_outside_the_sample(data, edit, forge, outcome, monkeypatch):
    monkeypatch.setattr(readability, "IMAGES", 1)
    edit(data / RUN, PREDICTIONS, 7, "label", lambda label: (label + 1) % 10)
    forge(data / RUN, restate)
    assert any(
        f"{PREDICTIONS} row 8 " in line and "label is" in line for line in outcome(data).failed
    )


def test_weights_of_zero_excuse_nothing(data, forge, outcome):
    def flatten(run):
        weights = run.arrays("linear_heads.safetensors")
        zeros = {k: 0 * v for k, v in weights.items() if k.endswith(("coef", "intercept"))}
        run.put_arrays("linear_heads.safetensors", weights | zeros)

    forge(data / RUN, flatten)
    assert len(rows_named(outcome(data).failed)) > 200


@pytest.mark.parametrize(("noise", "caught"), [(1e-6, False), (1e-1, True)])
def test_rounding_in_the_backbone_passes_and_an_error_does_not(
    data, outcome, monkeypatch, noise, caught
):
    embed, rng = vit.embed, np.random.default_rng(0)
    monkeypatch.setattr(vit, "embed", lambda *args: rng.normal(embed(*args), noise))
    assert bool(outcome(data).failed) == caught


def test_missing_images_are_skipped_and_not_downloaded(data, forge, outcome, server, monkeypatch):
    monkeypatch.setitem(images.ADDRESSES, "mnist", server.url)
    forge(data / RUN, lambda run: run.config["settings"].update(dataset="mnist"))
    result = outcome(data)
    assert len(result.passed) == 3 and not result.failed and not server.requests
    assert len(result.skipped) == 2 and "Set PROBEBOOK_DATA" in result.skipped[0]


@pytest.mark.parametrize(
    "content", [None, b"\x1f\x8b\x08\x00" + bytes(range(40))], ids=["gone", "garbled"]
)
@pytest.mark.parametrize("file", [PREDICTIONS, "checkpoints/epoch-01.safetensors", "config.json"])
def test_a_missing_or_damaged_file_fails_without_a_traceback(data, outcome, file, content):
    path = data / RUN / file
    path.unlink() if content is None else path.write_bytes(content)
    assert file in outcome(data).failed[0]


def test_a_slim_run_is_checked_at_its_last_checkpoint_and_says_what_is_not(data, forge, outcome):
    full = load_run(data / RUN)
    last = full.config["settings"]["checkpoints"][-1]
    save_run(slim(full), data / RUN)
    assert len(list((data / RUN).glob("checkpoints/*"))) == 1
    result = outcome(data)
    assert len(result.passed) == 4 and not result.failed and "keep no sets" in result.text

    def blind(run):
        weights = run.arrays("linear_heads.safetensors")
        weights[f"epoch{last}.tuned.logistic.coef"] *= -1
        run.put_arrays("linear_heads.safetensors", weights)

    forge(data / RUN, blind)
    assert f"epoch{last}.tuned.logistic is" in outcome(data).failed[0]
