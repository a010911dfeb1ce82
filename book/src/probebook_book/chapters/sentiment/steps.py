"""The costly steps: each calls a function of the page for every backbone and layer.

A step keeps what the function returns in the backbone's run. For a committed run it calls nothing,
and returns the table that was kept then.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from probebook.metrics.codelength import CodeLength
from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import Selection
from probebook_book.chapters.sentiment.backbone import PREDICTIONS, Backbone, Embed
from probebook_book.chapters.sentiment.bootstrap import bootstrap_fits
from probebook_book.chapters.sentiment.choices import choose_c
from probebook_book.chapters.sentiment.pipeline import Sentiment
from probebook_book.chapters.sentiment.settings import SentimentSettings
from probebook_book.chapters.sentiment.weights import probe_arrays, scaling_arrays, weight_arrays

POOLINGS = get_args(SentimentSettings.model_fields["pooling"].annotation)
Arrays = dict[str, np.ndarray]


def embed_reviews(study: Sentiment, embed: Embed, *, fast: bool = False) -> pd.DataFrame:
    """Call ``embed(texts, pooling, layers, random_seed)`` on the training and the test reviews.

    The features stay with the study. The table has their number, and the share cut short.
    With ``fast``, ``embed`` is also given a ``precision``: bfloat16 if the processor has it.
    """
    s, reviews = study.settings, study.reviews
    for name, run in study.runs.items():
        if not run.fresh:
            continue
        from probebook.backbones import device, extraction, precision, text_model

        arithmetic = precision.fastest_precision(s.device, s.scheduler) if fast else "float32"
        asked = {"precision": arithmetic} if fast else {}
        model = text_model.open_model(s.model, run.config["settings"]["random_seed"])
        layers = extraction.check_layers(model, s.layers)
        backbone = Backbone(name, run, reviews, model, layers, partial(embed, **asked))
        study.backbones[name] = backbone
        rows, seconds = [], 0.0
        for split, part in reviews.parts.items():
            backbone.features(split)
            # Beside the features, the cache has noted each review's tokens and seconds.
            options = (s.max_length, s.device, s.batch_size, max(layers) + 1, s.scheduler)
            cached = extraction.encode(part["text"], model, *options, precision=arithmetic)
            seconds += float(cached.column("seconds").sum())
            row = {
                "split": split,
                "reviews": len(part),
                "held_out": reviews.held.sum() if split == "train" else 0,
                "positive": part["label"].mean(),
                "mean_tokens": cached.column("tokens").mean(),
                "cut_short": (cached.column("length") > cached.column("tokens")).mean(),
            }
            rows.append(row)
        run.put_table("reviews.csv", pd.DataFrame(rows))
        run.config["data"] = reviews.digests()
        run.config["model"] = {
            "revision": model.revision,
            "weights": model.weights_digest,
        } | asked
        if model.is_causal:
            run.config["model"]["bos"] = "left out"
        where = "cluster" if s.scheduler else device.pick_device(s.device).type
        run.config["hardware"]["device"] = where
        run.config["seconds"]["extract"] = round(seconds, 1)
    return study.joined("reviews.csv")


def tune_layers(study: Sentiment, tune: Callable[..., Selection]) -> pd.DataFrame:
    """Call ``tune(Z, y, held)`` on each layer: the validation accuracy of each C."""
    for backbone in study.fresh("tune"):
        y, held, layers = study.reviews.y, study.reviews.held, backbone.layers
        tasks = ((backbone.layer("train", layer), y, held) for layer in layers)
        selections = backbone.fit_each("Tuning", tune, tasks, len(layers))
        rows = [
            {"layer": layer, "C": C, "validation_accuracy": score}
            for layer, selection in zip(layers, selections, strict=True)
            for C, score in selection.scores.items()
        ]
        backbone.run.put_table("tuning.csv", pd.DataFrame(rows))
    return study.joined("tuning.csv")


def fit_layers(study: Sentiment, refit: Callable[..., LinearProbe]) -> pd.DataFrame:
    """Call ``refit(Z, y, C)`` on each layer: test predictions, in the columns ``layerN.FIT``.

    FIT is ``shared`` or ``own`` for the choice of C. It is ``bootstrapK`` for the source's fits on
    resamples, at the shared C.
    """
    for backbone in study.fresh("probes"):
        y, chosen = study.reviews.y, choose_c(backbone.run.table("tuning.csv"))
        tasks = (
            (refit, n, backbone.layer("train", n), y, backbone.layer("test", n), C, study.settings)
            for n, C in chosen.to_dict("index").items()
        )
        predictions, weights = Arrays(), Arrays()
        for columns, arrays in backbone.fit_each("Probing", _fit_layer, tasks, len(chosen)):
            predictions |= columns
            weights |= arrays
        backbone.add_predictions(predictions)
        backbone.add_weights(weights)
    return study.joined(PREDICTIONS)


def _fit_layer(
    refit: Callable[..., LinearProbe],
    layer: int,
    Z: np.ndarray,
    y: np.ndarray,
    Z_test: np.ndarray,
    chosen: Mapping[str, float],
    settings: SentimentSettings,
) -> tuple[Arrays, Arrays]:
    """The test predictions and the weights of all probes on one layer."""
    scaler = StandardScaler().fit(Z.astype(np.float64))
    predictions, weights = {}, scaling_arrays(f"layer{layer}", scaler)
    probes = {C: refit(Z, y, C) for C in set(chosen.values())}
    for fit, C in chosen.items():
        name = f"layer{layer}.{fit}"
        predictions[name] = probes[C].predict(Z_test)
        weights |= probe_arrays(name, probes[C], scaler)
    fits, (resampled,) = bootstrap_fits(Z, y, Z_test, [chosen["shared"]], settings)
    for k, each in enumerate(resampled):
        name = f"layer{layer}.bootstrap{k}"
        predictions[name] = each
        weights |= weight_arrays(name, fits.coef[k], fits.intercept[k])
    return predictions, weights


def fit_poolings(
    study: Sentiment, tune_and_refit: Callable[..., tuple[Selection, LinearProbe]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Call ``tune_and_refit(Z, y, held)`` on every other pooling and layer: choices, predictions.

    Such a probe is named ``layerN.POOLING``. ``spread`` is the widest range of any one feature
    over the training reviews.
    """
    others = [pooling for pooling in POOLINGS if pooling != study.settings.pooling]
    for backbone in study.fresh("pooling"):
        y, held, layers = study.reviews.y, study.reviews.held, backbone.layers
        rows, predictions, weights = [], Arrays(), Arrays()
        for pooling in others:
            tasks = ((backbone.layer("train", layer, pooling), y, held) for layer in layers)
            fitted = backbone.fit_each(f"Pooling by {pooling},", tune_and_refit, tasks, len(layers))
            for layer, (selection, probe) in zip(layers, fitted, strict=True):
                name, Z = f"layer{layer}.{pooling}", backbone.layer("train", layer, pooling)
                predictions[name] = probe.predict(backbone.layer("test", layer, pooling))
                scaler = StandardScaler().fit(Z.astype(np.float64))
                weights |= scaling_arrays(name, scaler) | probe_arrays(name, probe, scaler)
                C, widest = selection.best, float(np.ptp(Z, axis=0).max())
                rows.append((pooling, layer, C, selection.scores[C], widest))
            backbone.release(pooling)
        columns = ["pooling", "layer", "C", "validation_accuracy", "spread"]
        backbone.run.put_table("pooling.csv", pd.DataFrame(rows, columns=columns))
        backbone.add_predictions(predictions)
        backbone.add_weights(weights)
    return study.joined("pooling.csv"), study.joined(PREDICTIONS)


def code_layers(study: Sentiment, code_length: Callable[..., CodeLength]) -> pd.DataFrame:
    """Call ``code_length(Z, y, films, seed)`` on each layer, with a seed for each order."""
    s = study.settings
    for backbone in study.fresh("code_length"):
        cases = list(product(backbone.layers, range(s.code_orders)))
        y, films = study.reviews.y, study.reviews.parts["train"].get("film")
        tasks = ((backbone.layer("train", n), y, films, (s.seed + k) % 2**32) for n, k in cases)
        codes = backbone.fit_each("Coding", code_length, tasks, len(cases))
        rows = [
            {"layer": layer, "order": order, "bits": code.bits, "baseline_bits": code.baseline_bits}
            for (layer, order), code in zip(cases, codes, strict=True)
        ]
        backbone.run.put_table("code_length.csv", pd.DataFrame(rows))
    return study.joined("code_length.csv")


def fit_heads(
    study: Sentiment, tune_heads: Callable[..., Mapping[str, Selection]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Call ``tune_heads(Z, y, held)`` on the first and the last layer: scores, and predictions.

    Every setting has its validation score, and the column ``layerN.HEAD`` holds the predictions
    of that head's best setting.
    """
    for backbone in study.fresh("heads"):
        y, held, layers = study.reviews.y, study.reviews.held, backbone.ends
        tasks = ((backbone.layer("train", layer), y, held) for layer in layers)
        fitted = backbone.fit_each("Heads on", tune_heads, tasks, len(layers))
        rows, predictions = [], Arrays()
        for layer, selections in zip(layers, fitted, strict=True):
            Z_test = backbone.layer("test", layer)
            for head, selection in selections.items():
                rows += [(layer, head, name, score) for name, score in selection.scores.items()]
                predictions[f"layer{layer}.{head}"] = selection.probe.predict(Z_test)
        columns = ["layer", "head", "setting", "validation_accuracy"]
        backbone.run.put_table("heads.csv", pd.DataFrame(rows, columns=columns))
        backbone.add_predictions(predictions)
    return study.joined("heads.csv"), study.joined(PREDICTIONS)
