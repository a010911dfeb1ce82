"""Compute what the cache lacks of some examples, shard by shard, so that a stopped run resumes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from probebook.backbones.feature_cache import FeatureCache
from probebook.backbones.model import Model
from probebook.backbones.recipe import first_layer
from probebook.backbones.records import Features
from probebook.backbones.shards import ModelName, on_worker
from probebook.parallel import parallel_map

SHARD_SIZE = 500


def check_layers(model: Model, layers: Sequence[int] | None, site: str = "residual") -> list[int]:
    """``layers`` as numbers from 0, if the site has them all. Negative ones count from the end."""
    first, count = first_layer(site), model.layer_count
    chosen = list(range(first, count)) if layers is None else np.ravel(layers).tolist()
    known = [*range(first, count), *range(first - count, 0)]
    if not chosen or not all(type(layer) is int and layer in known for layer in chosen):
        whose = f"{model.name} at the site {site!r}" if first else model.name
        raise ValueError(f"layers must be among {first} to {count - 1} for {whose}, not {layers}.")
    return [layer % count for layer in chosen]


def progress_bar(total: int, unit: str) -> tqdm:
    """The bar that every extraction shows. Below another bar, it goes when it is full."""
    options: dict[str, Any] = {"smoothing": 0, "mininterval": 1, "leave": None}
    return tqdm(total=total, desc="Extracting", unit=unit, disable=not total, **options)


def through_cache(
    cache: FeatureCache,
    examples: Sequence[Any],
    compute: Callable[..., np.ndarray],
    *,
    unit: str,
    rows_of: Callable[[Any], int] = lambda _: 1,
) -> Features:
    """The features of the ``examples`` that the cache names. Those of one name are computed once.

    ``compute(examples, reader, depth, progress)`` gives ``rows_of(example)`` records for each.
    """
    names = cache.names
    named = dict(zip(names, examples, strict=True))
    chunks = [names[i : i + SHARD_SIZE] for i in range(0, len(names), SHARD_SIZE)]
    rows = {name: rows_of(example) for name, example in named.items()}
    files = [cache.shard(chunk, [rows[name] for name in chunk]) for chunk in chunks]
    work = _new([[] if file else chunk for chunk, file in zip(chunks, files, strict=True)], cache)
    total, stored = sum(map(len, work)), []
    reader, depth = cache.reader, cache.kept.depth
    shards = ([named[name] for name in new] for new in work if new)
    scheduler = reader.scheduler
    with progress_bar(total, unit) as bar:
        given: tuple[Any, ...] = reader, depth, bar.update
        if scheduler and total:
            compute = partial(on_worker, compute)
            given = ModelName.of(reader.model), replace(reader, model=None), depth
        tasks = ((shard, *given) for shard in shards)
        with closing(parallel_map(compute, tasks, scheduler)) as results:
            for chunk, file, new in zip(chunks, files, work, strict=True):
                if file is None:
                    ends = np.cumsum([rows[name] for name in new])[:-1]
                    fresh = (
                        dict(zip(new, np.split(next(results), ends), strict=True)) if new else {}
                    )
                    parts = [fresh[n] if n in fresh else cache.records(n, rows[n]) for n in chunk]
                    file = cache.store(chunk, list(map(len, parts)), np.concatenate(parts))
                    bar.update(len(new) if scheduler else 0)
                stored.append(file)
    return Features(tuple(stored), tuple(map(cache.kept_in, stored)))


def _new(chunks: list[Sequence[str]], cache: FeatureCache) -> list[list[str]]:
    """Of each chunk, the names that neither the cache nor an earlier chunk has."""
    seen, work = set[str](), []
    for chunk in chunks:
        work.append([n for n in dict.fromkeys(chunk) if n not in seen and cache.place(n) is None])
        seen.update(chunk)
    return work
