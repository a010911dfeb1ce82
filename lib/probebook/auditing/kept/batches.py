"""Cut examples into batches, so that the features and answers of only a few are held at once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from probebook.auditing.features.recipe import pick_examples
from probebook.auditing.probe import Probe
from probebook.inputs.examples import Examples
from probebook.inputs.stacks import Stack

MOST_EXAMPLES = 8_192
MOST_ANSWERS = 1_000_000


def batches(examples: Examples, probe: Probe) -> Iterator[tuple[slice, Examples]]:
    """Consecutive rows, with their ids and the inputs that the probe reads."""
    size = min(MOST_EXAMPLES, MOST_ANSWERS // len(probe.coef))
    if not isinstance(Z := examples.Z, Stack):
        for start in range(0, len(examples.ids), size):
            rows = slice(start, min(start + size, len(examples.ids)))
            yield rows, _part(examples, rows, None if Z is None else Z[rows])
        return
    first, has_all = 0, Z.shape[1] == probe.layout.layer_count
    for block in Z.blocks([probe.layer] if has_all else range(Z.shape[1])):
        for start in range(0, len(block), size):
            part = block[start : start + size].astype(Z.dtype)
            rows, first = slice(first, first + len(part)), first + len(part)
            yield rows, _part(examples, rows, part)


def _part(examples: Examples, rows: slice, Z: np.ndarray | None) -> Examples:
    return replace(pick_examples(examples, np.arange(rows.start, rows.stop)), Z=Z)
