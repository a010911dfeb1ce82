"""Load the parts of a model from the very files that its revision names."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers

from probebook.backbones.errors import ModelError as ModelError
from probebook.backbones.errors import explaining as explaining
from probebook.backbones.own_code import refuse_own_code
from probebook.backbones.sources import Source, find_source

# What a loader loads, and the files by which an adapter brings its own in place of its base's.
_PARTS = {
    "AutoConfig": ("network", ["config.json"]),
    "AutoTokenizer": ("tokenizer", ["tokenizer_config.json", "tokenizer.json"]),
    "AutoImageProcessor": (
        "image processor",
        ["preprocessor_config.json", "processor_config.json"],
    ),
}
_LOCATED: dict[tuple[str, str], Source] = {}


def locate(model: str | Path, revision: str | None = None) -> tuple[str, str]:
    """The model's name, and the commit that ``revision`` means. A folder's is its files' digest.

    An adapter's ends in that of its base.
    """
    if not isinstance(model, str | PathLike):
        raise ValueError(f"model must be a name or a folder here, not a {type(model).__name__}.")
    source = find_source(model, revision)
    _LOCATED[source.name, source.revision] = source
    return source.name, source.revision


def source_of(name: str, revision: str) -> Source:
    """The files for which ``locate`` gave this name and revision."""
    return _LOCATED[name, revision]


def load(loader: Any, name: str, revision: str, **options: Any) -> Any:
    """Call transformers' loader of a configuration, a tokenizer or an image processor."""
    source = source_of(name, revision)
    part, files = _PARTS[loader.__name__]
    if source.base and part == "network":
        refuse_own_code(source.base, part)
    if source.base and not source.file(*files):
        source = source.base
    elif source.base and part == "tokenizer":
        options["config"] = load_once(transformers.AutoConfig, name, revision)
    with source.unchanged(), explaining(source.name):
        refuse_own_code(source, part)
        return loader.from_pretrained(
            source.name, revision=source.commit, trust_remote_code=False, **options
        )


@lru_cache(maxsize=4)
def load_once(loader: Any, name: str, revision: str) -> Any:
    """For configurations and tokenizers, which take longer to load than a few cached features."""
    return load(loader, name, revision)


def load_network(loader: Any, source: Source, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The network without any adapter, and the loader's report of missing and unused weights."""
    source = source.base or source
    with source.unchanged(), explaining(source.name), _without_adapter(source) as (name, commit):
        network, report = loader.from_pretrained(
            name, revision=commit, trust_remote_code=False, output_loading_info=True, **options
        )
        if source.commit is None:  # The weights are memory-mapped, and would follow their file.
            for tensor in (*network.parameters(), *network.buffers()):
                tensor.data = tensor.data.clone()
    return network, report


@contextmanager
def _without_adapter(source: Source) -> Iterator[tuple[str, str | None]]:
    """transformers adds an adapter that it finds, and goes on if none of its weights fit."""
    if source.adapter is None:
        yield source.name, source.commit
        return
    with TemporaryDirectory() as links:
        for file in source.weight_files():
            Path(links, file.name).symlink_to(file.absolute())
        yield links, None
