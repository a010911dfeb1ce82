"""Batch token ids for the forward pass, and pool each text's hidden states."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from probebook.backbones.layers import States
from probebook.backbones.text_model import TextModel

POOLINGS = ("mean", "max", "first", "last")


def pool_states(
    tokens: Sequence[Sequence[int]],
    model: TextModel,
    depth: int,
    device: torch.device,
    batch_size: int,
    precision: str = "float32",
    progress: Callable[[int], object] = int,
    verbatim: bool = False,
) -> np.ndarray:
    """The first ``depth`` layers of each sequence, as (sequences, poolings, layers, width)."""
    first = first_pooled(model, verbatim)
    pooled = np.zeros((len(tokens), len(POOLINGS), depth, model.config.hidden_size), np.float32)

    def read(row: int, states: torch.Tensor) -> None:
        pooled[row] = pool(states[:, first:])

    pass_tokens(tokens, read, model, depth, device, batch_size, precision, progress)
    return pooled


def first_pooled(model: TextModel, verbatim: bool = False) -> int:
    """The position at which pooling begins. A causal model parks a huge state on position 0."""
    return int(not verbatim and model.is_causal)


def pool(states: torch.Tensor) -> np.ndarray:
    """From (..., positions, width) to (poolings, ..., width)."""
    each = [states.mean(-2), states.amax(-2), states[..., 0, :], states[..., -1, :]]
    return torch.stack(each).cpu().numpy()


def pass_tokens(
    tokens: Sequence[Sequence[int]],
    read: Callable[[int, torch.Tensor], None],
    model: TextModel,
    depth: int,
    device: torch.device,
    batch_size: int,
    precision: str,
    progress: Callable[[int], object],
) -> None:
    """Call ``read`` with each sequence's number and its states (layers, tokens, width)."""
    forward = model.forward_pass(device, batch_size, precision)
    model.check_depth(forward, depth)
    most = batch_size if depth <= model.layers_blind_to_padding(forward) else 1
    # Similar lengths go together, the longest first so that a lack of memory shows at once.
    order, batches = sorted(range(len(tokens)), key=lambda row: -len(tokens[row])), []
    while order:
        size = forward.batch_size(len(tokens[order[0]]), most)
        batches.append(order[:size])
        del order[:size]

    def read_batch(rows: list[int], states: States) -> None:
        for number, row in enumerate(rows):
            read(row, torch.stack([state[number, : len(tokens[row])] for state in states]))

    forward.run(
        batches,
        lambda rows: model.padded([tokens[row] for row in rows]),
        read_batch,
        depth,
        done=lambda rows: progress(len(rows)),
    )
