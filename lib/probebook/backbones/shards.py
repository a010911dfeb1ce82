"""Compute one shard of features: here, or on a worker that opens the model for itself."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from probebook.backbones.device import pick_device
from probebook.backbones.image_model import ImageModel, open_image_model
from probebook.backbones.loading import ModelError
from probebook.backbones.model import Model
from probebook.backbones.pooling import first_pooled, pool_states
from probebook.backbones.records import new_records
from probebook.backbones.text_model import TextModel, open_model


@dataclass(frozen=True)
class ModelName:
    """What a worker needs to open a model, and to prove that it has got the same one.

    Another instruction set rounds a seed's draws differently. So random weights are known by a
    ``sample`` of them, which must be close, and not by their digest.
    """

    opener: Callable[..., Model]
    name: str
    revision: str
    in_folder: bool
    random_seed: int | None
    sample: tuple[float, ...]
    safetensors_only: bool

    @classmethod
    def of(cls, model: Model) -> "ModelName":
        """A folder is named by its absolute path, as workers start in other folders."""
        opener = open_image_model if isinstance(model, ImageModel) else open_model
        in_folder, seed = Path(model.name).is_dir(), model.random_seed
        name = str(Path(model.name).resolve()) if in_folder else model.name
        weights = [] if seed is None else [p.detach().flatten() for p in model.network.parameters()]
        sample = tuple(value for each in weights for value in each[:: 1 + len(each) // 8].tolist())
        return cls(opener, name, model.revision, in_folder, seed, sample, model.safetensors_only)


@lru_cache(maxsize=2)
def reopen(name: ModelName) -> Model:
    """The model, which this process keeps for its next shards."""
    commit = None if name.in_folder else name.revision
    model = name.opener(name.name, name.random_seed, name.safetensors_only, commit)
    if model.revision != name.revision:
        raise ModelError(
            f"A worker has other weights for {name.name!r}. Give every machine the same copy."
        )
    sample = ModelName.of(model).sample
    if len(sample) != len(name.sample) or not np.allclose(sample, name.sample, 1e-4, 1e-5):
        raise ModelError(
            f"A worker draws other weights for {name.name!r} from seed {name.random_seed}. Give "
            "every machine the same versions of torch and transformers."
        )
    return model


def ready(source: Model | ModelName, device: str) -> tuple[Any, torch.device]:
    """The model with its weights on the device, so that loading is not part of a shard's time."""
    model, where = reopen(source) if isinstance(source, ModelName) else source, pick_device(device)
    model.network.to(where)
    return model, where


def compute_shard(
    texts: list[str],
    source: TextModel | ModelName,
    max_length: int,
    depth: int,
    device: str,
    batch_size: int,
    precision: str = "float32",
    truncation_side: str = "right",
    verbatim: bool = False,
    progress: Callable[[int], object] = int,
) -> np.ndarray:
    """One record for each text."""
    model, where = ready(source, device)
    start = time.perf_counter()
    tokens, lengths = model.sequences(texts, max_length, truncation_side, verbatim=verbatim)
    for text, ids in zip(texts, tokens, strict=True):
        if len(ids) <= first_pooled(model, verbatim):
            raise ValueError(f"texts holds {text!r}, which has no tokens besides special ones.")
    pooled = pool_states(tokens, model, depth, where, batch_size, precision, progress, verbatim)
    seconds = (time.perf_counter() - start) / len(texts)
    return new_records(pooled, seconds, tokens=[len(ids) for ids in tokens], length=lengths)
