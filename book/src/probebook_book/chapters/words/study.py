"""The chapter's four costly steps. Each is loaded from a committed run, or computed layer by layer.

The method is the notebook's own: a step is handed the functions of its visible cells. Only one
layer's features are held at a time. A finished layer is not computed again after a stop, unless one
of those functions, or of the ``helpers`` that they call, has been edited.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from probebook.metrics.codelength import CodeLength
from probebook.metrics.conditional import ConditionalInformation
from probebook.metrics.control import Selectivity
from probebook.metrics.intervals import as_columns
from probebook.probes.selection import Selection
from probebook.storage import sealed
from probebook.storage.runs import Run, new_run
from probebook_book.chapters.words import records
from probebook_book.chapters.words.corpus import Words, describe_test_words, load_words
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.runner.pieces import Pieces, fingerprint

Features = Callable[[Words, int, int | None], np.ndarray]
_TABLE, _ARRAYS = "table.csv", "arrays.safetensors"


class Study:
    """Keeps the records of all steps in one ``run``. ``tag`` comes first."""

    def __init__(self, settings: WordsSettings) -> None:
        self.settings, self.run = settings, settings.open_run(settings.recorded())
        self.pieces = Pieces(self.run)

    @cached_property
    def words(self) -> Words:
        """All words of the three parts."""
        return load_words(self.settings)

    @cached_property
    def sample(self) -> Words:
        """The same, with fewer training words."""
        return self.words.sample("train", self.settings.n_sample, self.settings.seed)

    def tag(self, features: Features, fit: Callable[[np.ndarray, Words], Selection]) -> None:
        """Keep each layer's chosen linear probe, and its answers for the test words."""
        if not self.run.fresh:
            return
        self.run.config |= {"data": self._about_data(), "model": self._about_model()}

        def compute(layer: int, seed: int | None) -> Run:
            Z = features(self.words, layer, seed)
            chosen = fit(Z, self.words)
            probe, scores = chosen.probe, chosen.scores
            table = {"C": list(scores), "validation_accuracy": list(scores.values())}
            said = probe.logits(Z[self.words.part("test")]).argmax(axis=1)
            weights = {"coef": probe.coef_, "intercept": probe.intercept_}
            return _piece(
                table | {"chosen": [name == chosen.best for name in scores]}, said=said, **weights
            )

        pieces = self._each_layer("accuracy", compute, features, fit)
        classes, weights = np.array(self.run.config["data"]["classes"]), dict[str, np.ndarray]()
        test = describe_test_words(self.words)
        predictions = test[["id", "label", "most_frequent"]].copy()
        for name, arrays in _arrays(pieces):
            predictions[name] = classes[arrays.pop("said")]
            weights |= {f"{name}.{key}": each.astype(np.float32) for key, each in arrays.items()}
        self.run.put_table(records.PREDICTIONS, predictions)
        self.run.put_table(records.WORDS, test.drop(columns=["label", "most_frequent"]))
        self.run.put_table(records.TUNING, _stacked(pieces))
        self.run.put_arrays(records.PROBES, weights)

    def control(
        self,
        features: Features,
        fit: Callable[[np.ndarray, Words], Mapping[str, Selectivity]],
        *helpers: Callable[..., Any],
    ) -> None:
        """Keep, as one bit each, whether a probe gets a test word right in each task."""
        if not self.run.fresh:
            return

        def compute(layer: int, seed: int | None) -> Run:
            results = fit(features(self.sample, layer, seed), self.sample)
            bits = {name: np.packbits(np.array(r.correct), axis=1) for name, r in results.items()}
            return _piece({"probe": list(results)}, **bits)

        pieces = self._each_layer("selectivity", compute, features, fit, *helpers)
        hits = {f"{name}.{k}": v for name, arrays in _arrays(pieces) for k, v in arrays.items()}
        self.run.put_arrays(records.CONTROL_HITS, hits)
        self.run.config["probes"] = next(iter(pieces.values())).table(_TABLE)["probe"].tolist()

    def encode(
        self,
        features: Features,
        fit: Callable[[np.ndarray, Words], Mapping[tuple[str, str], CodeLength]],
        *helpers: Callable[..., Any],
    ) -> None:
        """Keep the length of each code, by probe and task."""
        if not self.run.fresh:
            return

        def compute(layer: int, seed: int | None) -> Run:
            codes = fit(features(self.sample, layer, seed), self.sample)
            return _piece([_code_row(*key, code) for key, code in codes.items()])

        pieces = self._each_layer("code", compute, features, fit, *helpers)
        self.run.put_table(records.CODE_LENGTHS, _stacked(pieces))

    def condition(
        self,
        features: Features,
        fit: Callable[[np.ndarray, np.ndarray, Words], ConditionalInformation],
    ) -> None:
        """Keep the bits that each layer saves on each test sentence, given layer 0."""
        if not self.run.fresh:
            return
        sentence = self.run.table(records.WORDS)["sentence"]

        def compute(layer: int, seed: int | None) -> Run:
            Z, embedding = (features(self.sample, each, seed) for each in (layer, 0))
            found = fit(Z, embedding, self.sample)
            row = {"baseline_bits": found.baseline_bits, "joint_bits": found.joint_bits}
            return _piece([row], saved=np.bincount(sentence, found.saved))

        pieces = self._each_layer("conditional", compute, features, fit)
        saved = pd.DataFrame({name: arrays["saved"].round(4) for name, arrays in _arrays(pieces)})
        self.run.put_table(records.SAVED_BITS, saved.rename_axis("sentence").reset_index())
        self.run.put_table(records.LOG_LOSSES, _stacked(pieces))

    def _each_layer(
        self, step: str, compute: Callable[[int, int | None], Run], *method: Callable[..., Any]
    ) -> dict[records.Cell, Run]:
        """The deepest layer comes first, since its pass leaves all the others in the cache."""
        key = {name: self.run.config[name] for name in ("settings", "data", "model")}
        key["method"] = [fingerprint(function.__code__) for function in method]
        cells, pieces = records.cells(self.run), {}
        seeds = {"pretrained": None, "random": self.settings.random_seed}
        for backbone, layer in tqdm(sorted(cells, key=lambda c: (c[0], -c[1])), step.capitalize()):
            name = f"{step}-{backbone}-{layer}"
            work = partial(compute, layer, seeds[backbone])
            pieces[backbone, layer] = self.pieces.get(name, key, work)
        return {cell: pieces[cell] for cell in cells}

    def _about_data(self) -> dict[str, Any]:
        table = self.words.table
        sentences = [(each, each.text, each.spans) for each in self.words.sentences]
        return {
            "words": table["split"].value_counts(sort=False).to_dict(),
            "sample": int(self.sample.part("train").stop),
            "classes": sorted(set(table["label"][self.words.part("train")])),
            "digest": sealed.key(sentences=sentences, labels=table["label"].tolist()),
        }

    def _about_model(self) -> dict[str, Any]:
        from probebook.backbones.precision import usable_precision
        from probebook.backbones.resumption import check_layers
        from probebook.backbones.text_model import open_model

        settings, model = self.settings, open_model(self.settings.model)
        return {
            "revision": model.revision,
            "layers": sorted({0, *check_layers(model, settings.layers)}),
            "precision": usable_precision(settings.precision, settings.device, settings.scheduler),
        }


def _piece(table: Any, **arrays: np.ndarray) -> Run:
    piece = new_run("layer", {})
    piece.put_table(_TABLE, pd.DataFrame(table))
    piece.put_arrays(_ARRAYS, arrays)
    return piece


def _arrays(pieces: Mapping[records.Cell, Run]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    return ((records.name_of(*cell), piece.arrays(_ARRAYS)) for cell, piece in pieces.items())


def _stacked(pieces: Mapping[records.Cell, Run]) -> pd.DataFrame:
    tables = {cell: piece.table(_TABLE) for cell, piece in pieces.items()}
    return pd.concat(tables, names=["backbone", "layer", None]).reset_index([0, 1])


def _code_row(probe: str, task: str, code: CodeLength) -> dict[str, object]:
    assert code.bits_interval and code.compression_interval
    return (
        {"probe": probe, "task": task, "baseline_bits": code.baseline_bits}
        | as_columns("bits", code.bits_interval)
        | as_columns("compression", code.compression_interval)
    )
