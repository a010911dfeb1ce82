"""The costly steps of the readability chapter. Each loads its table from the run or computes it.

The method stands on the chapter's page, which hands it to these steps as functions of arrays.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from probebook.metrics.conformal import SCORES, label_scores, size_difference
from probebook.metrics.geometry import margins
from probebook.probes.selection import first_best
from probebook.probes.solver import fit_logistic
from probebook_book.chapters.readability.settings import LINEAR, ReadabilitySettings
from probebook_book.chapters.readability.temperature import fit_temperature, probabilities
from probebook_book.datasets.images import Images, load_images

PCA_POINTS = 1500


def checkpoint_file(epoch: int) -> str:
    """Where a run keeps the backbone's weights."""
    return f"checkpoints/epoch-{epoch:02}.safetensors"


def probe_name(epoch: int, protocol: str, head: str) -> str:
    """A probe's column in ``predictions.csv.gz``, and the prefix of its weights."""
    return f"epoch{epoch}.{protocol}.{head}"


def split_images(settings: ReadabilitySettings, download: bool = True) -> dict[str, Images]:
    """The backbone's images, the heads' share of those, the withheld ones and the test images."""
    train, test = (load_images(settings.dataset, part, download) for part in ("train", "test"))
    rng = np.random.default_rng(settings.seed)
    train = train[rng.permutation(len(train))]
    backbone = train[settings.n_validation :][: settings.n_train]
    return {
        "train": backbone,
        "fit": backbone[: settings.n_fit],
        "validation": train[: settings.n_validation],
        "test": test[np.sort(rng.permutation(len(test))[: settings.n_test])],
    }


class Readability:
    """Call the steps in the order in which they stand."""

    def __init__(self, settings: ReadabilitySettings) -> None:
        self.settings = settings
        self.run = settings.open_run(settings.recorded())
        self._features: dict[int, dict[str, np.ndarray]] = {}
        self._probabilities: dict[tuple[int, str], np.ndarray] = {}

    @cached_property
    def _images(self) -> dict[str, Images]:
        return split_images(self.settings)

    def train(self) -> pd.DataFrame:
        """Train the backbone and freeze its checkpoints: loss and accuracy in each epoch."""
        if self.run.fresh:
            from probebook.backbones import device
            from probebook_book.compact_vit import training, vit

            s, shape = self.settings, vit.Architecture()
            recipe = training.Recipe(
                s.seed,
                s.epochs,
                s.train_batch_size,
                s.learning_rate,
                s.weight_decay,
                s.label_smoothing,
            )
            history = training.train(self._images["train"], shape, recipe, s.device)
            self.run.config["data"] = {part: each.digest() for part, each in self._images.items()}
            self.run.config["architecture"] = asdict(shape)
            self.run.config["hardware"]["device"] = device.pick_device(s.device).type
            self.run.config["seconds"]["train"] = round(sum(each.seconds for each in history), 1)
            with self.run.timed("embed"):
                for epoch in s.checkpoints:
                    weights = history[epoch].weights
                    self.run.put_arrays(checkpoint_file(epoch), weights)
                    self._features[epoch] = {
                        part: vit.embed_cached(weights, shape, self._images[part].pixels, s.device)
                        for part in ("fit", "validation", "test")
                    }
            rows = [(each.epoch, each.loss, each.accuracy) for each in history[1:]]
            table = pd.DataFrame(rows, columns=["epoch", "loss", "accuracy"])
            self.run.put_table("training.csv", table)
        return self.run.table("training.csv")

    def fit_heads(
        self, fit: Callable[..., tuple[dict, dict]], untuned: Mapping[str, str]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The validation accuracy of every setting, and the test predictions of the kept ones.

        ``fit(Z, y, Z_val, y_val)`` gives fitted pipelines and their scores, by ``(head, setting)``.
        Of each head, the setting in ``untuned`` is kept, and the one with the best score.
        """
        if self.run.fresh:
            y, y_val = self._images["fit"].labels, self._images["validation"].labels
            test, tuning, weights = self._images["test"], [], dict[str, np.ndarray]()
            predictions = {"id": test.ids, "label": test.labels}
            with self.run.timed("heads"):
                for epoch in tqdm(self.settings.checkpoints, desc="Heads", unit="checkpoint"):
                    Z = {part: each.astype(float) for part, each in self._features[epoch].items()}
                    probes, scores = fit(Z["fit"], y, Z["validation"], y_val)
                    tuning.append(_tuning_table(epoch, scores, untuned))
                    for row in tuning[-1].query("untuned or tuned").itertuples():
                        probe = probes[row.head, row.setting]
                        temperature = fit_temperature(probe, Z["validation"], y_val)
                        probs = probabilities(probe, Z["test"], temperature)
                        if row.tuned:
                            self._probabilities[epoch, row.head] = probs
                        for protocol in (p for p in ("untuned", "tuned") if getattr(row, p)):
                            name = probe_name(epoch, protocol, row.head)
                            predictions[name] = probe.classes_[probs.argmax(axis=1)]
                            if row.head in LINEAR:
                                weights |= _weights(name, probe, temperature)
            self.run.put_table("tuning.csv", pd.concat(tuning))
            self.run.put_table("predictions.csv.gz", pd.DataFrame(predictions))
            self.run.put_arrays("linear_heads.safetensors", weights)
        return self.run.table("tuning.csv"), self.run.table("predictions.csv.gz")

    def geometry(self, measure: Callable[..., dict[str, float]]) -> pd.DataFrame:
        """``measure(Z, y, Z_test, y_test)``, and the untuned logistic head's test margins."""
        if self.run.fresh:
            weights, rows = self.run.arrays("linear_heads.safetensors"), []
            y_fit, y = self._images["fit"].labels, self._images["test"].labels
            for epoch, Z in self._features.items():
                name = probe_name(epoch, "untuned", "logistic")
                scaled = (Z["test"] - weights[f"{name}.mean"]) / weights[f"{name}.scale"]
                head = weights[f"{name}.coef"], weights[f"{name}.intercept"], np.arange(10)
                raw = margins(scaled, y, *head)
                normalised = margins(scaled, y, *head, normalize=True)
                row = {"epoch": epoch, **measure(Z["fit"], y_fit, Z["test"], y)}
                row["negative_margins"] = (raw < 0).mean()
                for kind, values in (("margin", raw), ("normalised_margin", normalised)):
                    names = [f"{kind}_q25", f"{kind}_median", f"{kind}_q75"]
                    row |= zip(names, np.quantile(values, [0.25, 0.5, 0.75]), strict=True)
                rows.append(row)
            self.run.put_table("readability_metrics.csv", pd.DataFrame(rows))
        return self.run.table("readability_metrics.csv")

    def project(self) -> pd.DataFrame:
        """Some test images on the two principal axes of each checkpoint's fitting features."""
        if self.run.fresh:
            test, tables = self._images["test"], []
            shown = np.sort(
                np.random.default_rng(self.settings.seed).permutation(len(test))[:PCA_POINTS]
            )
            for epoch, Z in self._features.items():
                pca = PCA(2, svd_solver="full").fit(Z["fit"])
                pc1, pc2 = pca.transform(Z["test"][shown]).round(4).T
                points = {"epoch": epoch, "id": test.ids[shown], "label": test.labels[shown]}
                variance = round(float(pca.explained_variance_ratio_.sum()), 3)
                tables.append(pd.DataFrame(points).assign(pc1=pc1, pc2=pc2, variance=variance))
            self.run.put_table("pca_points.csv", pd.concat(tables))
        return self.run.table("pca_points.csv")

    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the test images that calibrate, and of those that evaluate."""
        n = self.settings.n_test
        order = np.random.default_rng([self.settings.seed, 1]).permutation(n)
        return order[: n // 2], np.sort(order[n // 2 :])

    def conformal(self, build: Callable[..., dict[tuple[str, float], np.ndarray]]) -> pd.DataFrame:
        """The tuned heads' sets for one half of the test images, calibrated on the other half.

        ``build(cal_probs, cal_y, probs)`` gives the sets by score and target coverage. Column
        ``SCORE@COVERAGE`` holds each set as a number, whose bit k says if class k is in it.
        """
        if self.run.fresh:
            test, tables = self._images["test"], []
            known, new = self._halves()
            with self.run.timed("conformal"):
                for (epoch, head), probs in self._probabilities.items():
                    table = {"epoch": epoch, "head": head, "id": test.ids[new]}
                    table["label"] = test.labels[new]
                    built = build(probs[known], test.labels[known], probs[new])
                    for (score, level), sets in built.items():
                        table[f"{score}@{level}"] = sets @ (1 << np.arange(sets.shape[1]))
                    tables.append(pd.DataFrame(table))
            self.run.put_table("conformal_sets.csv.gz", pd.concat(tables))
        return self.run.table("conformal_sets.csv.gz")

    def compare_set_sizes(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """The mean set size of each pair's ``head`` minus that of its ``baseline``."""
        if self.run.fresh:
            s, (known, new), rows = self.settings, self._halves(), []
            labels, order = self._images["test"].labels[known], np.concatenate([known, new])
            with self.run.timed("set sizes"):
                for pair, score in product(pairs.itertuples(), SCORES):
                    ours, theirs = (
                        label_scores(
                            self._probabilities[pair.epoch, head][order], score, seed=s.seed
                        )
                        for head in (pair.head, pair.baseline)
                    )
                    for level in s.coverage:
                        gap = size_difference(
                            ours, theirs, labels, 1 - level, draws=s.bootstrap_draws, seed=s.seed
                        )
                        rows.append(
                            (pair.epoch, pair.head, pair.baseline, score, level, *astuple(gap))
                        )
            columns = ["epoch", "head", "baseline", "score", "target", "delta", "low", "high"]
            self.run.put_table(
                "conformal_size_differences.csv", pd.DataFrame(rows, columns=columns)
            )
        return self.run.table("conformal_size_differences.csv")

    def shuffle_labels(self) -> pd.DataFrame:
        """A barely penalised linear head on small training sets, with true and shuffled labels."""
        if self.run.fresh:
            Z = self._features[self.settings.checkpoints[-1]]
            y, y_test = self._images["fit"].labels, self._images["test"].labels
            rng, rows = np.random.default_rng(self.settings.seed), list[tuple]()
            sizes = [size for size in (25, 50, 100, 200, 400, 800) if size <= len(y)]
            for size in np.repeat(sizes, 10):
                drawn = rng.choice(len(y), size, replace=False)
                scaler = StandardScaler().fit(Z["fit"][drawn])
                seen, unseen = scaler.transform(Z["fit"][drawn]), scaler.transform(Z["test"])
                tasks = np.array([y[drawn], rng.permutation(y[drawn])])
                fits = fit_logistic(seen, tasks, C=1e6, tol=1e-6)
                fitted = (fits.predict(seen) == tasks).mean(axis=1)
                held_out = (fits.predict(unseen) == y_test).mean(axis=1)
                rows += zip([size, size], ["true", "shuffled"], fitted, held_out, strict=True)
            table = pd.DataFrame(rows, columns=["size", "task", "train_accuracy", "test_accuracy"])
            table["task"] += " labels"
            self.run.put_table("separability.csv", table)
        return self.run.table("separability.csv")


def _tuning_table(epoch: int, scores: dict, untuned: Mapping[str, str]) -> pd.DataFrame:
    """Every candidate's validation accuracy, and the protocols that keep it."""
    rows = []
    for (head, setting), score in scores.items():
        rivals = {name: each for name, each in scores.items() if name[0] == head}
        is_tuned = (head, setting) == first_best(rivals)
        rows.append((epoch, head, setting, score, setting == untuned[head], is_tuned))
    columns = ["epoch", "head", "setting", "validation_accuracy", "untuned", "tuned"]
    return pd.DataFrame(rows, columns=columns)


def _weights(name: str, probe: Pipeline, temperature: float) -> dict[str, np.ndarray]:
    """The scores are ``((z - mean) / scale) coefᵀ + intercept``."""
    scaler, classifier = probe
    return {
        f"{name}.mean": scaler.mean_,
        f"{name}.scale": scaler.scale_,
        f"{name}.coef": classifier.coef_,
        f"{name}.intercept": classifier.intercept_,
        f"{name}.temperature": np.array([temperature]),
    }
