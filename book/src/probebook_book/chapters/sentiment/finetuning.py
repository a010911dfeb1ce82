"""The step that fine-tunes the model, scores it, and probes its layers on the subsample."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import Selection
from probebook.storage.runs import Run
from probebook_book.chapters.sentiment.backbone import PREDICTIONS
from probebook_book.chapters.sentiment.other_texts import TransferReviews
from probebook_book.chapters.sentiment.pipeline import Sentiment
from probebook_book.chapters.sentiment.reviews import Reviews
from probebook_book.chapters.sentiment.statistics import LAYERS, OTHER_TEXTS, TRAINING, restated


def fine_tune(
    study: Sentiment,
    loss_of: Callable[..., Any],
    new_optimiser: Callable[..., Any],
    update: Callable[..., None],
    tune_and_refit: Callable[..., tuple[Selection, LinearProbe]],
) -> Run | None:
    """The study's fine-tuned run, if it has one. For a committed run nothing is called.

    The checkpoints and the trained model's features are cached, so little is ever done twice.
    """
    run, s = study.finetuned, study.settings
    if run is None or not run.fresh:
        return run
    from probebook.backbones import device, extraction, precision, text_model
    from probebook_book.chapters.sentiment.training import Method, Recipe, train

    # All that can be refused is read before the training.
    model = text_model.open_model(s.model)
    layers = extraction.check_layers(model, s.layers)
    extraction.check_max_length(model, s.max_length)
    own = TransferReviews(s, study.reviews, s.finetune_reviews)
    subsample = Reviews(s.for_part("subsample"))
    run.config["data"] = digests(study.reviews, own, subsample)
    run.config["hardware"]["device"] = device.pick_device(s.device).type

    arithmetic = precision.fastest_precision(s.device)
    recipe = Recipe(s.model, s.max_length, s.seed, s.learning_rate, arithmetic, s.finetune_batch)
    texts = own.parts["train"]["text"].tolist()
    tuned = train(texts, own.y, recipe, Method(loss_of, new_optimiser, update), s.device)
    run.put_table(TRAINING, tuned.log.drop(columns="seconds"))
    run.config["model"] = {
        "revision": model.revision,
        "weights": tuned.model.weights_digest,
        "precision": arithmetic,
    }
    run.config["seconds"]["train"] = round(tuned.log["seconds"].sum(), 1)

    test, options = study.reviews.parts["test"], (s.max_length, s.device, s.batch_size)
    # The network and its head were trained on the mean over every position.
    cached = [
        extraction.encode(part["text"], tuned.model, *options, precision=arithmetic, verbatim=True)
        for part in (test, own.parts["test"], subsample.parts["train"])
    ]
    seconds = sum(float(features.column("seconds").sum()) for features in cached)
    run.config["seconds"]["extract"] = round(seconds, 1)
    of_test, of_others, of_subsample = cached
    scored = (PREDICTIONS, study.reviews, of_test), (OTHER_TEXTS, own, of_others)
    for file, reviews, features in scored:
        pooled = features.select("mean", [model.layer_count - 1])[:, 0]
        answers = (pooled @ tuned.coef.T + tuned.intercept).argmax(axis=1)
        run.put_table(file, reviews.test_rows().assign(finetuned=answers))

    Z = of_subsample.select(s.pooling, layers)
    Z_test = of_test.select(s.pooling, layers)[test.index.isin(subsample.parts["test"].index)]
    rows, predictions = [], subsample.test_rows()
    with run.timed("probes"):
        for index, layer in enumerate(layers):
            selection, probe = tune_and_refit(Z[:, index], subsample.y, subsample.held)
            rows += [(layer, C, score) for C, score in selection.scores.items()]
            predictions[f"layer{layer}.own"] = probe.predict(Z_test[:, index])
    run.put_table("tuning.csv", pd.DataFrame(rows, columns=["layer", "C", "validation_accuracy"]))
    run.put_table(LAYERS, predictions)
    run.files = restated(run).files
    return run


def digests(imdb: Reviews, own: Reviews, subsample: Reviews) -> dict[str, str]:
    """The content digest of each set of texts that a fine-tuned run reads."""
    trained, other = own.digests().values()
    sets = {"train": trained, "test": imdb.digests()["test"], "other": other}
    return sets | {f"subsample_{split}": digest for split, digest in subsample.digests().items()}
