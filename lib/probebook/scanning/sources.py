"""What a scan reads: each model's features, divided into cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from probebook.auditing.features.layers import choose_layers
from probebook.inputs import arrays
from probebook.inputs.places import Place


class Cell(NamedTuple):
    """A layer of a model, or one of that layer's heads."""

    model: str | None
    layer: int
    head: int | None


@dataclass(frozen=True)
class Source:
    """``Z`` (n, layers, d) holds these ``layers`` of a model, with any ``heads`` side by side.

    ``stored`` are all the layers that the user gave, by which copies are known. Either may be a
    ``Stack``, which reads a layer when it is asked for. The model has ``layer_count`` in all.
    """

    model: str | None
    Z: Any
    layers: list[int]
    layer_count: int
    heads: int | None = None
    notes: tuple[str, ...] = ()
    recipe: dict[str, Any] | None = None
    stored: Any = None

    def cells(self) -> Iterator[tuple[Cell, np.ndarray]]:
        """Each cell, and a view of its features."""
        for place, layer in enumerate(self.layers):
            for head, part in enumerate(np.split(self.Z[:, place], self.heads or 1, axis=1)):
                yield Cell(self.model, layer, head if self.heads else None), part


def stored_source(model: str | None, Z: Any, n: int, layers: Sequence[int] | None) -> Source:
    """Checked features of ``n`` examples: (n, d), (n, layers, d) or (n, layers, heads, d)."""
    place, heads = Place("Z" if model is None else f"Z[{model!r}]"), None
    if len(shape := tuple(getattr(Z, "shape", ()))) == 4:
        if shape[0] != n:
            raise place.error(
                f"with heads the shape must be ({n}, layers, heads, head width), not {shape}."
            )
        Z, heads = Z.reshape(n, shape[1], shape[2] * shape[3]), shape[2]
    Z = arrays.features(Z, place, n)
    if len(Z) != n:
        raise place.error(f"it has {len(Z):,} examples, but there are {n:,} labels.")
    count = Z.shape[1]
    chosen = choose_layers(layers, count)
    scanned = Z if len(chosen) == count else Z[:, chosen]
    return Source(model, scanned, chosen, count, heads, stored=Z)
