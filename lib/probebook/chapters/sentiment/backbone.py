"""One model's features of a study's reviews, and what a run keeps of the probes on them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from probebook.chapters.sentiment.reviews import Reviews
from probebook.parallel import parallel_map
from probebook.storage.runs import Run

if TYPE_CHECKING:
    from probebook.backbones.extraction import Features
    from probebook.backbones.text_model import TextModel

PREDICTIONS = "predictions.csv.gz"
T = TypeVar("T")


@dataclass(frozen=True)
class Backbone:
    """A run that is being computed, with its ``train`` and ``test`` features."""

    name: str
    run: Run
    reviews: Reviews
    model: "TextModel"
    layers: list[int]
    features: Mapping[str, "Features"]

    @property
    def ends(self) -> list[int]:
        """The first and the last of the layers that are probed."""
        return sorted({self.layers[0], self.layers[-1]})

    def layer(self, split: str, layer: int, pooling: str | None = None) -> np.ndarray:
        """One layer's features, by default under the study's own pooling."""
        pooling = pooling or self.reviews.settings.pooling
        return self.features[split].select(pooling, [layer])[:, 0]

    def fit_each(
        self, verb: str, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], count: int
    ) -> list[T]:
        """Run ``count`` tasks under a progress bar: in turn, or on the study's cluster."""
        results = parallel_map(function, tasks, self.reviews.settings.scheduler)
        return list(tqdm(results, f"{verb} {self.name}", count, unit="fit"))

    def resamples(self, rows: np.ndarray | None = None) -> np.ndarray:
        """How often each bootstrap fit draws each training review, or each of ``rows``."""
        s = self.reviews.settings
        n = len(self.reviews.y if rows is None else rows)
        return np.random.default_rng(s.seed).multinomial(n, [1 / n] * n, s.bootstrap_fits)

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
