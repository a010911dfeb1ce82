"""The sentiment chapter's runs, and the steps that give each its layer curve.

Every step, here and in the modules beside this one, loads its table from the runs or computes it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from probebook.chapters.sentiment import fits
from probebook.chapters.sentiment.backbone import PREDICTIONS, Backbone
from probebook.chapters.sentiment.reviews import Reviews, split_reviews
from probebook.chapters.sentiment.settings import Part, SentimentSettings
from probebook.storage.runs import Run, RunError, new_run

__all__ = ["Sentiment", "choose_c", "curve_summary", "split_reviews"]


def choose_c(tuning: pd.DataFrame) -> pd.DataFrame:
    """For each layer, the C that is best over all layers (``shared``) and its ``own`` best.

    Both go by validation accuracy, and a tie goes to the smaller C.
    """
    scores = tuning.pivot(index="layer", columns="C", values="validation_accuracy")
    shared = scores.mean().round(9).idxmax()
    return pd.DataFrame({"shared": shared, "own": scores.idxmax(axis=1)})


def curve_summary(settings: SentimentSettings, backbone: str, curve: pd.DataFrame) -> bytes:
    """The ``summary.md`` of one backbone's run."""
    title = f"# {settings.model} ({backbone}) on {settings.dataset}"
    return f"{title}\n\n{curve.to_markdown(index=False)}\n".encode()


class Sentiment:
    """One run for each backbone, joined in ``run``. Call the steps in the order they stand.

    The further random models are ``parts``: studies of their own, whose runs are joined here too.
    """

    def __init__(self, settings: SentimentSettings, part: Part | None = None) -> None:
        self.settings, self.reviews = settings, Reviews(settings)
        seeds = {"pretrained": None} | {f"random-{seed}": seed for seed in settings.random_seeds}
        self.runs = {
            name: settings.open_run(settings.recorded_for(seed, part), settings.redo)
            for name, seed in seeds.items()
        }
        self.run = new_run(settings.chapter, settings.recorded())
        self.parts: dict[str, Sentiment] = {}
        self.lexical: Run | None = None
        self._backbones: dict[str, Backbone] = {}
        if part is None:
            self.lexical = settings.open_run(settings.recorded_for_baselines(), settings.redo)
            for each in ("layer0", "subsample"):
                if (changed := settings.for_part(each)).random_seeds:
                    self.parts[each] = Sentiment(changed, each)

    def all_runs(self) -> dict[str, Run]:
        """Every run behind the chapter, by the name of its folder within the joined run."""
        runs = self.runs | ({"lexical": self.lexical} if self.lexical else {})
        for part, study in self.parts.items():
            runs |= {f"{part}/{name}": run for name, run in study.runs.items()}
        return runs

    def fresh(self, step: str) -> Iterator[Backbone]:
        """The backbones that have no committed run. The time spent on each goes to ``step``."""
        for name, run in self.runs.items():
            if run.fresh:
                if name not in self._backbones:
                    raise RunError(f"The step {step!r} needs features: call extract() first.")
                with run.timed(step):
                    yield self._backbones[name]

    def joined(self, name: str) -> pd.DataFrame:
        """One table of all the backbones' runs, with the column ``backbone``."""
        tables = {backbone: run.table(name) for backbone, run in self.runs.items()}
        table = pd.concat(tables, names=["backbone"]).copy()
        return table.reset_index(0).reset_index(drop=True)

    def extract(self) -> pd.DataFrame:
        """Pass every review through each backbone: their number, and the share cut short."""
        s = self.settings
        for name, run in ((name, run) for name, run in self.runs.items() if run.fresh):
            from probebook.backbones import device, extraction, text_model

            model = text_model.open_model(s.model, run.config["settings"]["random_seed"])
            layers = extraction.check_layers(model, s.layers)
            extraction.check_max_length(model, s.max_length)
            options = (model, s.max_length, s.device, s.batch_size, max(layers) + 1, s.scheduler)
            parts = self.reviews.parts
            features = {key: extraction.encode(parts[key]["text"], *options) for key in parts}
            self._backbones[name] = Backbone(name, run, self.reviews, model, layers, features)
            run.config["data"] = self.reviews.digests()
            run.config["model"] = {"revision": model.revision, "weights": model.weights_digest}
            where = "cluster" if s.scheduler else device.pick_device(s.device).type
            run.config["hardware"]["device"] = where
            seconds = sum(float(each.column("seconds").sum()) for each in features.values())
            run.config["seconds"]["extract"] = round(seconds, 1)
            rows = [
                {"split": split, "reviews": len(parts[split])}
                | {"held_out": self.reviews.held.sum() * (split == "train")}
                | {"positive": parts[split]["label"].mean()}
                | {"mean_tokens": each.column("tokens").mean()}
                | {"cut_short": (each.column("length") > each.column("tokens")).mean()}
                for split, each in features.items()
            ]
            run.put_table("reviews.csv", pd.DataFrame(rows))
        return self.joined("reviews.csv")

    def tune(self) -> pd.DataFrame:
        """Accuracy on a held-out slice of the training reviews, for each layer and C."""
        for backbone in self.fresh("tune"):
            layers, given = backbone.layers, (self.reviews.y, self.reviews.held)
            tasks = ((backbone.layer("train", n), *given, self.settings.c_grid) for n in layers)
            tables = backbone.fit_each("Tuning", fits.validate, tasks, len(layers))
            table = pd.concat(tables, keys=layers, names=["layer"]).reset_index(0)
            backbone.run.put_table("tuning.csv", table)
        return self.joined("tuning.csv")

    def fit_probes(self) -> pd.DataFrame:
        """Test predictions, in the columns ``layerN.FIT``, of probes on all training reviews.

        FIT is ``shared`` or ``own`` for the choice of C, or ``bootstrapK`` for a resample fitted
        at the shared C. Every layer and backbone gets the same resamples.
        """
        kinds = ["shared", "own", *(f"bootstrap{k}" for k in range(self.settings.bootstrap_fits))]
        for backbone in self.fresh("probes"):
            y, predictions, weights = self.reviews.y, {}, dict[str, np.ndarray]()
            counts = np.vstack([np.ones((2, len(y))), backbone.resamples()])
            chosen = choose_c(backbone.run.table("tuning.csv"))
            strengths = chosen[["own" if kind == "own" else "shared" for kind in kinds]]
            tasks = (
                (backbone.layer("train", n), y, backbone.layer("test", n), C.to_numpy(), counts)
                for n, C in strengths.iterrows()
            )
            fitted = backbone.fit_each("Probing", fits.probe, tasks, len(chosen))
            for layer, probes in zip(chosen.index, fitted, strict=True):
                weights |= probes.scaling(f"layer{layer}")
                for k, kind in enumerate(kinds):
                    predictions[f"layer{layer}.{kind}"] = probes.guesses[k]
                    weights |= probes.weights(f"layer{layer}.{kind}", k)
            backbone.add_predictions(predictions)
            backbone.add_weights(weights)
        return self.joined(PREDICTIONS)

    def bag_of_words(self) -> pd.DataFrame | None:
        """For each test review, the layer-0 probe's logit, the formula ``cᵀEw / T``, and the
        logit again with the review's tokens ``shuffled``.

        ``None`` unless layer 0 is mean-pooled, and as wide as the token embeddings.
        """
        s, file = self.settings, "bag_of_words.csv.gz"
        for backbone in self.fresh("bag_of_words"):
            from probebook.backbones.extraction import mean_token_embeddings, shuffled_embeddings

            if s.pooling != "mean" or 0 not in backbone.layers:
                continue
            test, probe = self.reviews.parts["test"], backbone.run.arrays("probes.safetensors")
            given = (test["text"].tolist(), backbone.model, s.max_length)
            bags, Z = mean_token_embeddings(*given), backbone.layer("test", 0)
            if bags.shape != Z.shape:
                continue
            w = probe["layer0.shared.coef"] / probe["layer0.scale"]
            offset = probe["layer0.shared.intercept"] - probe["layer0.mean"] @ w
            table = test[["id", "label"]].assign(
                tokens=backbone.features["test"].column("tokens"),
                logit=Z @ w + offset,
                formula=bags @ w,
                shuffled=shuffled_embeddings(*given, s.device, s.seed) @ w + offset,
            )
            backbone.run.put_table(file, table)
        return self.joined(file) if all(file in run.files for run in self.runs.values()) else None

    def gather(self, curve: pd.DataFrame) -> None:
        """Give each backbone's run its rows of the layer curve, and nest all runs in ``run``."""
        for name, run in self.runs.items():
            own = run.put_table("layer_accuracy.csv", curve[curve["backbone"] == name])
            run.files["summary.md"] = curve_summary(self.settings, name, own)
        for name, run in self.all_runs().items():
            self.run.files |= {f"{name}/{file}": data for file, data in run.contents().items()}
            for step, seconds in run.config["seconds"].items():
                self.run.config["seconds"][f"{name}/{step}"] = seconds
