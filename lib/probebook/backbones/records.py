"""The record that the cache holds for one text, word or image, and features made of such."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from probebook.backbones.recipe import POOLINGS


@dataclass(frozen=True)
class Kept:
    """The ``layers`` that records hold, in rising order, and their one ``pooling`` or else all."""

    layers: tuple[int, ...]
    pooling: str | None = None

    @property
    def depth(self) -> int:
        """The first layer that need not be computed."""
        return self.layers[-1] + 1

    def among(self, poolings: Sequence[str]) -> Sequence[str]:
        """Those that are kept, out of all that such records can have."""
        return poolings if self.pooling is None else [self.pooling]

    def includes(self, other: "Kept") -> bool:
        """Whether these records can serve for the other's."""
        return self.pooling in (None, other.pooling) and set(other.layers) <= set(self.layers)

    def select(self, records: np.ndarray, pooling: str, layers: Sequence[int]) -> np.ndarray:
        """An array (records, layers, width)."""
        places = [self.layers.index(layer) for layer in layers]
        return records["pooled"][:, self.among(POOLINGS).index(pooling), places]

    def narrowed(self, records: np.ndarray, other: "Kept") -> np.ndarray:
        """A copy of the records, with only what the other keeps."""
        if other.pooling is None:
            pooled = records["pooled"][:, :, [self.layers.index(each) for each in other.layers]]
        else:
            pooled = self.select(records, other.pooling, other.layers)[:, None]
        return new_records(pooled, **{n: records[n] for n in (records.dtype.names or ())[1:]})


@dataclass(frozen=True)
class Features:
    """Files of records, and what each has ``kept``.

    A record has ``pooled`` (poolings, layers, width), and its share of the ``seconds`` that its
    shard took. A text's also has the ``tokens`` that the model read, and its full ``length``,
    which for a very long text is a lower bound.
    """

    files: tuple[Path, ...]
    kept: tuple[Kept, ...]

    @property
    def shards(self) -> Iterator[np.ndarray]:
        """Memory-mapped one by one, as each map keeps a file open."""
        return (np.load(file, mmap_mode="r") for file in self.files)

    def select(self, pooling: str, layers: Sequence[int]) -> np.ndarray:
        """Read an array of shape (records, layers, width)."""
        ends = np.cumsum([len(shard) for shard in self.shards])
        width = next(self.shards)["pooled"].shape[-1]
        selected = np.empty((ends[-1], len(layers), width), np.float32)
        for end, shard, kept in zip(ends, self.shards, self.kept, strict=True):
            selected[end - len(shard) : end] = kept.select(shard, pooling, layers)
        return selected

    def column(self, name: str) -> np.ndarray:
        """``"tokens"``, ``"length"`` or ``"seconds"``, for every record."""
        return np.concatenate([np.array(shard[name]) for shard in self.shards])


def new_records(pooled: np.ndarray, seconds: ArrayLike, **counts: ArrayLike) -> np.ndarray:
    """One record for each row of ``pooled``, which has one pooling or the first few."""
    integers = [(name, "i4") for name in counts]
    records = np.zeros(
        len(pooled), [("pooled", "f4", pooled.shape[1:]), *integers, ("seconds", "f4")]
    )
    for name, values in {"pooled": pooled, "seconds": seconds, **counts}.items():
        records[name] = values
    return records
