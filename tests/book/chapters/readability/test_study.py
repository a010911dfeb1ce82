from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from probebook.storage.runs import load_run
from probebook_book.chapters.readability import comparisons, pipeline, uncertainty
from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.compact_vit.vit import Architecture, embed
from probebook_book.datasets.images import load_images
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.locations import book_root


@pytest.fixture
def settings(chapter):
    return chapter("settings")["settings"]


@pytest.fixture
def fitted(chapter):
    """A run whose heads have been fitted."""
    return lambda **parameters: chapter("predictions", **parameters)["study"].run


def test_validation_images_are_withheld_from_the_backbone(settings):
    ids = {part: set(images.ids) for part, images in pipeline.split_images(settings).items()}
    assert ids["fit"] <= ids["train"]
    assert len(ids["train"] | ids["validation"] | ids["test"]) == 500


def test_another_probe_setting_needs_no_forward_pass(fitted, monkeypatch):
    first = fitted().table("predictions.csv.gz")
    monkeypatch.setattr("probebook_book.compact_vit.vit.ViT.forward", None)
    again = fitted(heads="logistic,rbf_svm")
    column = "epoch1.tuned.logistic"
    assert again.table("predictions.csv.gz")[column].equals(first[column])


def test_test_labels_choose_nothing(settings, fitted, monkeypatch):
    honest, parts = fitted(), pipeline.split_images(settings)
    parts["test"] = replace(parts["test"], labels=parts["test"].labels[::-1])
    monkeypatch.setattr(pipeline, "split_images", lambda _: parts)
    blind = fitted()
    for name in ("tuning.csv", "linear_heads.safetensors"):
        assert blind.files[name] == honest.files[name]
    ours, theirs = (run.table("predictions.csv.gz") for run in (blind, honest))
    assert [column for column in ours if (ours[column] != theirs[column]).any()] == ["label"]


def test_stored_weights_give_the_stored_predictions_and_sets(settings, chapter):
    page = chapter("sets")
    run, name = page["study"].run, "epoch1.tuned.logistic"
    pixels = pipeline.split_images(settings)["test"].pixels
    Z = embed(run.arrays("checkpoints/epoch-01.safetensors"), Architecture(), pixels)
    guesses = classify(run, name, Z)
    predictions = run.table("predictions.csv.gz").set_index("id")
    assert (guesses == predictions[name]).all()
    sets = page["sets"].query("head == 'logistic'").set_index("id")
    assert len(sets) == 100
    assert (sets["mass@0.9"].to_numpy() >> predictions.loc[sets.index, name].to_numpy() & 1).all()


def classify(run, name, Z):
    weights = run.arrays("linear_heads.safetensors")
    scaled = (Z - weights[f"{name}.mean"]) / weights[f"{name}.scale"]
    return (scaled @ weights[f"{name}.coef"].T + weights[f"{name}.intercept"]).argmax(axis=1)


def test_the_note_picks_on_test_data_and_the_strict_protocol_does_not():
    accuracy = {"logistic": (0.9, 600), "linear_svm": (0.8, 700), "knn": (0.85, 700)}
    tuning = pd.DataFrame(
        {
            "epoch": 1,
            "head": head,
            "validation_accuracy": validation,
            "untuned": True,
            "tuned": True,
        }
        for head, (validation, _) in accuracy.items()
    )
    predictions = pd.DataFrame(
        {
            pipeline.probe_name(1, protocol, head): (np.arange(1000) < right).astype(int)
            for head, (_, right) in accuracy.items()
            for protocol in ("untuned", "tuned")
        }
    ).assign(label=1)
    results = comparisons.head_results(tuning, predictions)
    tests = comparisons.paired_tests(results, predictions, 200, 0)
    picked = tests.query("against == 'best linear'").set_index("protocol")["baseline"]
    assert picked.to_dict() == {"untuned": "linear_svm", "tuned": "logistic"}
    (row,) = comparisons.verdicts(tests, 0.002).itertuples()
    assert (row.n01, row.n10, row.verdict) == (100, 0, "nonlinear is better")


def test_set_statistics_worked_by_hand():
    sets = pd.DataFrame({"id": range(4), "label": [0, 1, 2, 9], "lac@0.9": [1, 0b110, 0, 0b11]})
    sets = sets.assign(epoch=1, head="knn")
    (row,) = uncertainty.conformal_results(sets).itertuples()
    assert (row.coverage, row.avg_set_size, row.singleton_rate, row.empty_rate) == (
        0.5,
        1.25,
        0.25,
        0.25,
    )
    assert uncertainty.conformal_examples(sets)["members"].tolist() == [
        "{0}",
        "{1 2}",
        "{}",
        "{0 1}",
    ]


@pytest.mark.parametrize("name", ["readability-mnist", "readability-fashion-mnist"])
def test_todays_code_gives_the_committed_verdicts(name):
    run = load_run(book_root() / "data" / name)
    settings, predictions = (
        ReadabilitySettings(**run.config["settings"]),
        run.table("predictions.csv.gz"),
    )
    results = comparisons.head_results(run.table("tuning.csv"), predictions)
    tests = comparisons.paired_tests(results, predictions, settings.bootstrap_draws, settings.seed)
    verdicts = comparisons.verdicts(tests, settings.margin)
    pd.testing.assert_frame_equal(verdicts, run.table("verdicts.csv"), rtol=1e-3)


@pytest.mark.parametrize("dataset", ["mnist", "fashion-mnist"])
def test_the_page_gives_the_committed_statistics(dataset):
    name = f"readability-{dataset}"
    run = run_visible_cells("readability", dataset=dataset, committed=name)["study"].run
    committed = load_run(book_root() / "data" / name)
    for file in committed.files:
        if file.endswith(".csv"):
            pd.testing.assert_frame_equal(run.table(file), committed.table(file), obj=file)


def test_the_visible_cells_compute_every_record(chapter):
    files = chapter()["study"].run.files
    committed = load_run(book_root() / "data" / "readability-mnist").files
    records = {name for name in committed if not name.startswith(("figures/", "checkpoints/"))}
    assert files.keys() == records - {"summary.md"} | {pipeline.checkpoint_file(1)}


def test_the_committed_backbone_and_head_read_digits():
    run, digits = (
        load_run(book_root() / "data" / "readability-mnist"),
        load_images("mnist-sample", "test"),
    )
    accuracy = {}
    for epoch in (0, 20):
        Z = embed(run.arrays(pipeline.checkpoint_file(epoch)), Architecture(), digits.pixels)
        accuracy[epoch] = (classify(run, "epoch20.tuned.logistic", Z) == digits.labels).mean()
    assert accuracy[20] > 0.97 and accuracy[0] < 0.3
