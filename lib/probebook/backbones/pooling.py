"""Pad token ids into batches for the forward pass, and pool each text's hidden states."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from probebook.backbones.forward import ForwardPass, Inputs, States
from probebook.backbones.text_model import TextModel

POOLINGS = ("mean", "max", "first", "last")
# A CPU is fastest when each core has a small batch to itself: no core waits for another, and the
# allocator reuses its buffers instead of mapping new ones.
CPU_TOKENS = 512


def pool_states(
    tokens: Sequence[Sequence[int]],
    model: TextModel,
    depth: int,
    device: torch.device,
    batch_size: int,
    progress: Callable[[int], object] = int,
) -> np.ndarray:
    """The first ``depth`` layers of each sequence, as (sequences, poolings, layers, width)."""
    lengths, pad = np.array([len(ids) for ids in tokens]), model.tokenizer.pad_token_id or 0
    pooled = np.zeros((len(tokens), len(POOLINGS), depth, model.config.hidden_size), np.float32)

    def prepare(rows: np.ndarray) -> Inputs:
        return _padded([tokens[row] for row in rows], pad)

    def pool(rows: np.ndarray, states: States) -> None:
        for number, row in enumerate(rows):
            real = torch.stack([state[number, : lengths[row]] for state in states])
            each = torch.stack([real.mean(1), real.amax(1), real[:, 0], real[:, -1]])
            pooled[row] = each.cpu().numpy()

    forward = ForwardPass(model.network, _padded([[0, 1, 2]], pad), device, batch_size)
    most_tokens = CPU_TOKENS * forward.threads if device.type == "cpu" else np.inf
    batches = _batches(lengths, batch_size, most_tokens)
    forward.run(batches, prepare, pool, depth, done=lambda rows: progress(len(rows)))
    return pooled


def _padded(tokens: Sequence[Sequence[int]], pad: int) -> Inputs:
    """Padded on the right and masked, so any ``pad`` token will do and positions never shift."""
    ids = torch.full((len(tokens), max(map(len, tokens))), pad)
    mask = torch.zeros_like(ids)
    for row, each in enumerate(tokens):
        ids[row, : len(each)] = torch.tensor(each)
        mask[row, : len(each)] = 1
    return {"input_ids": ids, "attention_mask": mask}


def _batches(lengths: np.ndarray, most_texts: int, most_tokens: float) -> Iterator[np.ndarray]:
    """Similar lengths go together, the longest first so that a lack of memory shows at once."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = int(np.clip(most_tokens / lengths[order[0]], 1, most_texts))
        yield order[:size]
        order = order[size:]
