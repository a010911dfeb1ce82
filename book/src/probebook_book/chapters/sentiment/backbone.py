"""One model whose run is being computed: its features going in, and its records coming out."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from probebook.parallel import parallel_map
from probebook.storage.locations import cache_folder
from probebook.storage.runs import Run
from probebook_book.chapters.sentiment.reviews import Reviews

if TYPE_CHECKING:
    from probebook.backbones.text_model import TextModel

PREDICTIONS = "predictions.csv.gz"
T = TypeVar("T")
# From texts, a pooling, layers and the seed of random weights to an array (texts, layers, width).
Embed = Callable[[list[str], str, list[int], int | None], np.ndarray]


@dataclass(frozen=True)
class Backbone:
    """A model and its run. ``embed`` is called once for each split and pooling that is read."""

    name: str
    run: Run
    reviews: Reviews
    model: "TextModel"
    layers: list[int]
    embed: Embed
    _features: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    @property
    def ends(self) -> list[int]:
        """The first and the last of the layers that are probed."""
        return sorted({self.layers[0], self.layers[-1]})

    def features(self, split: str, pooling: str | None = None) -> np.ndarray:
        """The features (reviews, layers, width), by default under the study's own pooling."""
        pooling = pooling or self.reviews.settings.pooling
        if (split, pooling) not in self._features:
            texts = self.reviews.parts[split]["text"].tolist()
            features = self.embed(texts, pooling, self.layers, self.model.random_seed)
            self._features[split, pooling] = _on_disk(features)
        return self._features[split, pooling]

    def layer(self, split: str, layer: int, pooling: str | None = None) -> np.ndarray:
        """One layer of ``features``, in memory."""
        return np.array(self.features(split, pooling)[:, self.layers.index(layer)])

    def release(self, pooling: str) -> None:
        """Free the disk space of one pooling's features."""
        for split in self.reviews.parts:
            del self._features[split, pooling]

    def fit_each(
        self, verb: str, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int
    ) -> list[T]:
        """Run ``count`` tasks under a progress bar: in turn, or on the study's cluster."""
        results = parallel_map(function, tasks, self.reviews.settings.scheduler)
        return list(tqdm(results, f"{verb} {self.name}", count, unit="fit"))

    def add_predictions(self, columns: Mapping[str, np.ndarray]) -> None:
        """Give each of these probes its column in the run's predictions."""
        started = PREDICTIONS in self.run.files
        table = self.run.table(PREDICTIONS) if started else self.reviews.test_rows()
        self.run.put_table(PREDICTIONS, pd.DataFrame({**table, **columns}))

    def add_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Add arrays to the run's ``probes.safetensors``."""
        name = "probes.safetensors"
        earlier = self.run.arrays(name) if name in self.run.files else {}
        self.run.put_arrays(name, earlier | dict(weights))


def _on_disk(array: np.ndarray) -> np.ndarray:
    """A copy in a temporary file, as a model's features of all IMDB would fill a gigabyte."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        mapped = np.memmap(file, array.dtype, "w+", shape=array.shape)
    mapped[:] = array
    return mapped
