"""Compute one shard of features: here, or on a worker that opens the model for itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from probebook.backbones.device import pick_device
from probebook.backbones.pooling import POOLINGS, pool_states
from probebook.backbones.text_model import ModelError, TextModel, open_model


@dataclass(frozen=True)
class ModelName:
    """What a worker needs to open a model, and to prove that it has got the same one."""

    name: str
    revision: str
    random_seed: int | None
    random_weights: str | None
    safetensors_only: bool

    @classmethod
    def of(cls, model: TextModel) -> "ModelName":
        """A folder is named by its absolute path, as workers start in other folders."""
        name = str(Path(model.name).resolve()) if Path(model.name).is_dir() else model.name
        drawn = None if model.random_seed is None else model.weights_digest
        return cls(name, model.revision, model.random_seed, drawn, model.safetensors_only)


@lru_cache(maxsize=2)
def reopen(name: ModelName) -> TextModel:
    """The model, which this process keeps for its next shards."""
    model = open_model(name.name, name.random_seed, name.safetensors_only)
    if ModelName.of(model) != name:
        raise ModelError(
            f"A worker has other weights for {name.name!r}. Give every machine the same copy of "
            "the model, and the same versions of torch and transformers."
        )
    return model


def compute_shard(
    texts: list[str],
    source: TextModel | ModelName,
    max_length: int,
    depth: int,
    device: str,
    batch_size: int,
    progress: Callable[[int], object] = int,
) -> np.ndarray:
    """One record for each text."""
    model, where = reopen(source) if isinstance(source, ModelName) else source, pick_device(device)
    model.network.to(where)  # Loading the weights is not part of the time.
    start, records = time.perf_counter(), _empty(len(texts), model, depth)
    tokens, records["length"] = model.tokenize(texts, max_length)
    if [] in tokens:
        raise ValueError(f"texts holds {texts[tokens.index([])]!r}, which has no tokens.")
    records["tokens"] = [len(ids) for ids in tokens]
    records["pooled"] = pool_states(tokens, model, depth, where, batch_size, progress)
    records["seconds"] = (time.perf_counter() - start) / len(texts)
    return records


def gather_shard(records: list[Any], model: TextModel, depth: int) -> np.ndarray:
    """One shard from single records, which may have more layers than it needs."""
    shard = _empty(len(records), model, depth)
    for row, each in enumerate(records):
        shard[row] = (each["pooled"][:, :depth], each["tokens"], each["length"], each["seconds"])
    return shard


def _empty(count: int, model: TextModel, depth: int) -> np.ndarray:
    shape = (len(POOLINGS), depth, model.config.hidden_size)
    fields = [("pooled", "f4", shape), ("tokens", "i4"), ("length", "i4"), ("seconds", "f4")]
    return np.zeros(count, dtype=fields)
