"""Pool a text model's hidden states into features, shard by shard through the cache."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from probebook.backbones.device import pick_device
from probebook.backbones.feature_cache import FeatureCache
from probebook.backbones.pooling import POOLINGS
from probebook.backbones.shards import ModelName, compute_shard, gather_shard
from probebook.backbones.text_model import TextModel, open_model
from probebook.parallel import parallel_map

SHARD_SIZE = 500


@dataclass(frozen=True)
class Features:
    """Memory-mapped shards, with one record a text.

    A record has ``pooled`` (poolings, layers, width), the ``tokens`` that the model read, the
    text's full ``length`` in tokens, and its share of the ``seconds`` that its shard took.
    """

    shards: tuple[np.ndarray, ...]

    def select(self, pooling: str, layers: Sequence[int]) -> np.ndarray:
        """Read an array of shape (texts, layers, width)."""
        which = POOLINGS.index(pooling)
        return np.concatenate([shard["pooled"][:, which, list(layers)] for shard in self.shards])

    def column(self, name: str) -> np.ndarray:
        """``"tokens"``, ``"length"`` or ``"seconds"``, for every text."""
        return np.concatenate([shard[name] for shard in self.shards])


def extract(
    texts: Iterable[str],
    model: str | Path,
    max_length: int = 256,
    pooling: str = "mean",
    layers: Sequence[int] | None = None,
    random_seed: int | None = None,
    *,
    device: str = "auto",
    batch_size: int = 8,
    scheduler: str | None = None,
) -> np.ndarray:
    """Pass texts through a frozen model, and pool each layer's hidden states into features.

    The pass stops at the deepest layer asked for, and a repeated text is embedded once. Every
    pooling of every layer up to there is cached, so asking for another costs no second pass.

    Parameters
    ----------
    texts : n strings
        What the model reads.
    model : str or Path
        A name on the Hugging Face Hub, or a folder.
    max_length : int
        How many tokens of each text are read, special ones included.
    pooling : str
        ``"mean"``, ``"max"``, ``"first"`` or ``"last"``, over those tokens.
    layers : list of int, optional
        All by default; negative ones count from the end. Layer 0 is the embedding output, and the
        last layer includes the model's final norm if it has one.
    random_seed : int, optional
        Gives the model untrained weights, with the same architecture and tokenizer.
    device : str
        ``"auto"`` (CUDA, else MPS, else the CPU), ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"mps"``.
    batch_size : int
        The most texts in one forward pass.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the model.

    Returns
    -------
    float32 array (n, layers, width)

    Examples
    --------
    >>> from probebook import extract
    >>> extract(["A fine film.", "Dull."], "distilbert/distilbert-base-uncased").shape
    (2, 7, 768)
    """
    if pooling not in POOLINGS:
        raise ValueError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
    opened = open_model(model, random_seed)
    chosen = check_layers(opened, layers)
    features = encode(texts, opened, max_length, device, batch_size, max(chosen) + 1, scheduler)
    return features.select(pooling, chosen)


def check_layers(model: TextModel, layers: Sequence[int] | None) -> list[int]:
    """``layers`` as numbers from 0, if the model has them all. Negative ones count from the end."""
    count = model.layer_count
    chosen = list(range(count)) if layers is None else np.ravel(layers).tolist()
    if not chosen or not all(type(i) is int and -count <= i < count for i in chosen):
        raise ValueError(f"layers must be among 0 to {count - 1} for {model.name}, not {layers}.")
    return [layer % count for layer in chosen]


def check_max_length(model: TextModel, max_length: int) -> None:
    """Require room for one real token, and no more tokens than the model has positions."""
    shortest = model.tokenizer.num_special_tokens_to_add() + 1
    if not (shortest <= max_length <= model.longest_input and max_length == int(max_length)):
        limits = f"{shortest} to {model.longest_input}"
        raise ValueError(f"max_length must be {limits} for {model.name}, not {max_length}.")


def encode(
    texts: Iterable[str],
    model: TextModel,
    max_length: int,
    device: str,
    batch_size: int,
    depth: int | None = None,
    scheduler: str | None = None,
) -> Features:
    """Compute what the cache lacks of the first ``depth`` layers, by default all; map the rest."""
    documents = _check_texts(texts)
    check_max_length(model, max_length)
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    if scheduler is None:
        pick_device(device)
    max_length, depth = int(max_length), depth or model.layer_count
    cache = FeatureCache(model, max_length, depth)
    chunks = [documents[i : i + SHARD_SIZE] for i in range(0, len(documents), SHARD_SIZE)]
    found = [cache.shard(chunk) for chunk in chunks]
    work = _new_texts(
        [[] if s is not None else c for c, s in zip(chunks, found, strict=True)], cache
    )
    total, shards = sum(map(len, work)), []
    with tqdm(
        total=total, desc="Extracting", unit="text", smoothing=0, mininterval=1, disable=not total
    ) as bar:
        source, progress = (ModelName.of(model), int) if scheduler else (model, bar.update)
        options = (source, max_length, depth, device, batch_size, progress)
        tasks = ((new, *options) for new in work if new)
        with closing(parallel_map(compute_shard, tasks, scheduler)) as results:
            for chunk, shard, new in zip(chunks, found, work, strict=True):
                if shard is None:
                    computed = dict(zip(new, next(results), strict=True)) if new else {}
                    records = [computed[t] if t in computed else cache.record(t) for t in chunk]
                    shard = cache.store(chunk, gather_shard(records, model, depth))
                    bar.update(len(new) if scheduler else 0)
                shards.append(shard)
    return Features(tuple(shards))


def _new_texts(chunks: list[list[str]], cache: FeatureCache) -> list[list[str]]:
    """Of each chunk, the texts that neither the cache nor an earlier chunk has."""
    seen, work = set[str](), []
    for chunk in chunks:
        work.append([t for t in dict.fromkeys(chunk) if t not in seen and cache.record(t) is None])
        seen.update(chunk)
    return work


def _check_texts(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("texts must be a list of strings, not one string.")
    documents = list(texts)
    if not documents:
        raise ValueError("texts is empty.")
    for row, text in enumerate(documents):
        if not isinstance(text, str):
            raise ValueError(f"texts[{row}] is {text!r}, not a string.")
    return documents
