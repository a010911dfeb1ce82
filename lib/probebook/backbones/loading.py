"""Load the parts of a model from the very files that its revision names."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers

from probebook.backbones.errors import ModelError as ModelError
from probebook.backbones.errors import explaining
from probebook.backbones.own_code import refuse_own_code
from probebook.backbones.sources import Source

# What a loader loads, and the files by which an adapter brings its own in place of its base's.
_PARTS = {
    "AutoConfig": ("network", ["config.json"]),
    "AutoTokenizer": ("tokenizer", ["tokenizer_config.json", "tokenizer.json"]),
    "AutoImageProcessor": (
        "image processor",
        ["preprocessor_config.json", "processor_config.json"],
    ),
}


@lru_cache(maxsize=4)
def load_once(loader: Any, source: Source) -> Any:
    """Call transformers' loader of a configuration, a tokenizer or an image processor.

    These are kept, as they take longer to load than a few cached features.
    """
    options = {}
    part, files = _PARTS[loader.__name__]
    if source.base and part == "network":
        refuse_own_code(source.base, part)
    if source.base and not source.file(*files):
        source = source.base
    elif source.base and part == "tokenizer":
        options["config"] = load_once(transformers.AutoConfig, source)
    with source.unchanged(), explaining(source.name):
        refuse_own_code(source, part)
        return loader.from_pretrained(
            source.name, revision=source.commit, trust_remote_code=False, **options
        )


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
