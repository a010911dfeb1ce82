"""The costly steps of the readability chapter. Each loads its table from the run or computes it."""

from dataclasses import asdict, astuple
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from probebook.chapters.datasets.images import Images, load_images
from probebook.chapters.readability.heads import GRIDS, LINEAR, UNTUNED, Head, best_head, fit_heads
from probebook.chapters.readability.settings import ReadabilitySettings
from probebook.metrics.conformal import SCORES, conformal_sets, label_scores, size_difference
from probebook.metrics.geometry import margins, within_between_ratio
from probebook.probes.solver import fit_logistic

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
            from probebook.chapters.compact_vit import training, vit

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

    def fit_heads(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The validation accuracy of every setting, and the test predictions of the chosen ones."""
        if self.run.fresh:
            test, tuning, weights = self._images["test"], [], dict[str, np.ndarray]()
            predictions = {"id": test.ids, "label": test.labels}
            with self.run.timed("heads"):
                for epoch in tqdm(self.settings.checkpoints, desc="Heads", unit="checkpoint"):
                    for head, protocols in self._heads_at(epoch):
                        setting = " ".join(f"{key}={value}" for key, value in head.setting.items())
                        tuning.append(
                            {"epoch": epoch, "head": head.name, "setting": setting}
                            | {"validation_accuracy": head.validation_accuracy}
                            | protocols
                        )
                        for protocol in (name for name, chosen in protocols.items() if chosen):
                            name = probe_name(epoch, protocol, head.name)
                            probs = head.predict_proba(self._features[epoch]["test"].astype(float))
                            predictions[name] = head.model.classes_[probs.argmax(axis=1)]
                            if protocol == "tuned":
                                self._probabilities[epoch, head.name] = probs
                            if head.name in LINEAR:
                                weights |= {f"{name}.{k}": v for k, v in _weights(head).items()}
            self.run.put_table("tuning.csv", pd.DataFrame(tuning))
            self.run.put_table("predictions.csv.gz", pd.DataFrame(predictions))
            self.run.put_arrays("linear_heads.safetensors", weights)
        return self.run.table("tuning.csv"), self.run.table("predictions.csv.gz")

    def _heads_at(self, epoch: int) -> list[tuple[Head, dict[str, bool]]]:
        s, Z, images = self.settings, self._features[epoch], self._images
        heads = fit_heads(
            *(Z["fit"], images["fit"].labels, Z["validation"], images["validation"].labels),
            [name for name in GRIDS if name in s.heads],
            trees=s.trees,
            seed=s.seed,
            jobs=s.jobs or -1,
            scheduler=s.scheduler,
        )
        best = {head.name: best_head([h for h in heads if h.name == head.name]) for head in heads}
        return [
            (
                head,
                {"untuned": head.setting == UNTUNED[head.name], "tuned": head is best[head.name]},
            )
            for head in heads
        ]

    def geometry(self) -> pd.DataFrame:
        """ρ, and the test margins of the untuned logistic head, at each checkpoint."""
        if self.run.fresh:
            weights, y = self.run.arrays("linear_heads.safetensors"), self._images["test"].labels
            rng, rows = np.random.default_rng(self.settings.seed), []
            resamples = rng.integers(len(y), size=(200, len(y)))
            for epoch, Z in self._features.items():
                name = probe_name(epoch, "untuned", "logistic")
                scaled = (Z["test"] - weights[f"{name}.mean"]) / weights[f"{name}.scale"]
                head = weights[f"{name}.coef"], weights[f"{name}.intercept"], np.arange(10)
                raw = margins(scaled, y, *head)
                normalised = margins(scaled, y, *head, normalize=True)
                ratios = [within_between_ratio(Z["test"][drawn], y[drawn]) for drawn in resamples]
                row = {
                    "epoch": epoch,
                    "rho_fit": within_between_ratio(Z["fit"], self._images["fit"].labels),
                    "rho_test": within_between_ratio(Z["test"], y),
                    "rho_test_low": np.quantile(ratios, 0.025),
                    "rho_test_high": np.quantile(ratios, 0.975),
                    "negative_margins": (raw < 0).mean(),
                }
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

    def conformal(self) -> pd.DataFrame:
        """The tuned heads' sets for one half of the test images, calibrated on the other half.

        Column ``SCORE@COVERAGE`` holds each set as a number, whose bit k says if class k is in it.
        """
        if self.run.fresh:
            s, test, tables = self.settings, self._images["test"], []
            known, new = self._halves()
            with self.run.timed("conformal"):
                for (epoch, head), probs in self._probabilities.items():
                    table = {"epoch": epoch, "head": head, "id": test.ids[new]}
                    table["label"] = test.labels[new]
                    inputs = probs[known], test.labels[known], probs[new]
                    for score in SCORES:
                        for level in s.coverage:
                            sets = conformal_sets(*inputs, 1 - level, score, seed=s.seed)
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


def _weights(head: Head) -> dict[str, np.ndarray]:
    """The scores are ``((z - mean) / scale) coefᵀ + intercept``."""
    scaler, classifier = head.model
    return {
        "mean": scaler.mean_,
        "scale": scaler.scale_,
        "coef": classifier.coef_,
        "intercept": classifier.intercept_,
        "temperature": np.array([head.temperature or 1.0]),
    }
