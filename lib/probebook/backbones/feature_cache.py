"""The shards of one model's features on disk, found by their examples.

An example is known by a string: a text by itself, a sentence by its words, an image by its digest.
"""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from probebook.backbones.reader import Reader
from probebook.backbones.records import Kept
from probebook.backbones.text_model import TextModel
from probebook.backbones.trial_cache import remembered
from probebook.storage import sealed
from probebook.storage.locations import cache_folder

# The releases that wrote layout 1 were tested with these, so their shards need no trial.
_RIGHT_IN_LAYOUT_1 = ("bert", "distilbert", "gpt2", "t5")
_MOST_OPEN_FILES = 16
# What nobody asked for is kept while a pooling of one record has at most so many values, and all
# records together do. That is all of BERT-base for 50,000 texts, or four layers of width 4,096.
CHEAP_RECORD = 2**14
CHEAP_IN_ALL = 2**31
Wanted = Sequence[int] | None


def open_cache(
    reader: Reader,
    names: Sequence[str],
    wanted: Wanted,
    records: int,
    poolings: int,
    **reading: object,
) -> "FeatureCache":
    """The cache for these examples, which keeps more than is ``wanted`` while that is cheap.

    It is not cheap if it takes a pass: a larger call may have kept what is wanted, and no more.
    """
    generous = _keeping(reader, wanted, records, poolings)
    frugal = _keeping(replace(reader, frugal=True), wanted, records, poolings)
    cache = FeatureCache(generous, names, **reading)
    if frugal.kept == generous.kept:
        return cache
    least = FeatureCache(frugal, names, **reading)
    if least.folders - cache.folders and all(map(least.place, names)):
        return least
    return cache


def _keeping(reader: Reader, wanted: Wanted, records: int, poolings: int) -> Reader:
    """The reader, told what to keep of so many records, which can have so many poolings.

    It keeps the ``wanted`` layers in its own pooling. While that is cheap, and unless it is
    ``frugal``, it keeps their other poolings, and then the layers before them too. By default all
    layers are wanted.
    """
    if wanted is None:
        return replace(reader, kept=reader.keeps(reader.model.layer_count))
    layers = tuple(sorted(set(wanted)))
    for kept in () if reader.frugal else (reader.keeps(layers[-1] + 1), Kept(layers)):
        values = len(kept.layers) * reader.width
        if values <= CHEAP_RECORD and values * poolings * records <= CHEAP_IN_ALL:
            return replace(reader, kept=kept)
    return replace(reader, kept=Kept(layers, reader.recipe.pooling if poolings > 1 else None))


class FeatureCache:
    """Records with what the reader keeps, or more. Each shard lists whose each record is.

    It looks for the examples of these ``names``. ``reading`` is what their features depend on
    besides the model, the precision and the site.
    """

    def __init__(self, reader: Reader, names: Sequence[str], **reading: object) -> None:
        self.reader, self.names, self.kept = reader, names, reader.keeps(reader.model.layer_count)
        model, precision, site = reader.model, reader.recipe.precision, reader.recipe.site
        depth = self.kept.depth
        if site != "residual":
            reading["site"] = site
        self._folders = self._folders_of(layout=2, precision=precision, **reading)
        as_in_layout_1 = precision == "float32" and reading.get("truncation_side") == "right"
        if as_in_layout_1 and reading.keys() == {"max_length", "truncation_side"}:
            earlier = self._folders_of(layout=1, max_length=reading["max_length"])
            if any(folder.is_dir() for folder in earlier) and depth <= _right_in_layout_1(model):
                self._folders |= earlier
        self._intact: dict[Path, Path | None] = {}
        self._map = lru_cache(_MOST_OPEN_FILES)(partial(np.load, mmap_mode="r"))

    @property
    def folders(self) -> set[Path]:
        """Those on disk that may serve."""
        return {folder for folder in self._folders if folder.is_dir()}

    def shard(self, names: Sequence[str], rows: Sequence[int]) -> Path | None:
        """The file of exactly these examples, with so many ``rows`` each, if there is one."""
        name = f"{sealed.key(texts=names)}.npy"
        for path in (folder / name for folder in self._folders):
            if (file := self._find(path)) is not None:
                if not sealed.find(path.with_suffix(".texts")):
                    self._list(path, names, rows)
                return file
        return None

    def place(self, name: str) -> tuple[Path, int] | None:
        """Any file that holds this example, and its first row there."""
        for path, row in self._places.get(sealed.key(text=name), {}).items():
            if (file := self._find(path)) is not None:
                return file, row
        return None

    def records(self, name: str, rows: int) -> np.ndarray:
        """A copy of what is kept of an example that has a ``place``."""
        if (place := self.place(name)) is None:
            raise KeyError(name)
        file, first = place
        return self.kept_in(file).narrowed(self._map(file)[first : first + rows], self.kept)

    def kept_in(self, file: Path) -> Kept:
        """What one of its files holds."""
        return self._folders[file.parent]

    def store(self, names: Sequence[str], rows: Sequence[int], records: np.ndarray) -> Path:
        """Write a shard, and return its file."""
        path, content = next(iter(self._folders)) / f"{sealed.key(texts=names)}.npy", io.BytesIO()
        np.save(content, records)
        file = self._intact[path] = sealed.write(path, content.getvalue())
        self._list(path, names, rows)
        return file

    def _folders_of(self, **name: object) -> dict[Path, Kept]:
        """The folders that may serve, with what they hold. The first is the one to write to.

        All that comes before a depth has a folder for that depth. Other selections share a parent,
        and are named by their pooling, and by a number with a bit for each layer.
        """
        # What a seed draws may change between library versions; the digest keeps the two apart.
        model, seed = self.reader.model, self.reader.model.random_seed
        drawn = None if seed is None else [int(seed), model.weights_digest]
        name |= {"revision": model.revision, "weights": drawn}
        root, first, kept = cache_folder() / "features", self.reader.layers.start, self.kept
        folders = {}
        for depth in range(kept.depth, model.layer_count + 1):
            key = (
                sealed.key(**name, depth=depth) if depth < model.layer_count else sealed.key(**name)
            )
            folders[root / key] = Kept(tuple(range(first, depth)))
        selections = root / sealed.key(**name, selections=True)
        if kept not in folders.values():
            bits = sum(1 << layer for layer in kept.layers)
            folders = {selections / f"{kept.pooling or 'all'}-{bits:x}": kept} | folders
        for folder in sorted(selections.glob("*-*")):
            if found := re.fullmatch(r"([a-z]+)-([0-9a-f]+)", folder.name):
                pooling, bits = None if found[1] == "all" else found[1], int(found[2], 16)
                layers = tuple(layer for layer in range(bits.bit_length()) if bits >> layer & 1)
                if (other := Kept(layers, pooling)).includes(kept):
                    folders[folder] = other
        return folders

    def _find(self, path: Path) -> Path | None:
        if path not in self._intact:
            self._intact[path] = sealed.find(path)
        return self._intact[path]

    def _list(self, path: Path, names: Sequence[str], rows: Sequence[int]) -> None:
        keys = np.repeat([sealed.key(text=name) for name in names], rows).tolist()
        for row, key in enumerate(keys):
            self._places.setdefault(key, {}).setdefault(path, row)
        sealed.write(path.with_suffix(".texts"), "\n".join(keys).encode())

    @cached_property
    def _places(self) -> dict[str, dict[Path, int]]:
        """The folders may hold thousands of shards, so none is searched for by its name here."""
        sought = {sealed.key(text=name) for name in self.names}
        places: dict[str, dict[Path, int]] = {}
        for file in (file for folder in self._folders for file in sorted(folder.glob("*.texts"))):
            stem, _, checksum = file.stem.partition(".")
            with suppress(FileNotFoundError):  # Another run has found it damaged.
                keys = file.read_bytes().decode(errors="replace").split()
                if not sought.isdisjoint(keys) and sealed.file_digest(file).startswith(checksum):
                    path = file.with_name(f"{stem}.npy")
                    for row, key in enumerate(keys):
                        if key in sought:
                            places.setdefault(key, {}).setdefault(path, row)
        return places


def _right_in_layout_1(model: TextModel) -> int:
    """How many layers are right in layout 1, which holds padded batches' states as reported."""

    def trial() -> int:
        forward = model.forward_pass(torch.device("cpu"))
        return min(model.layers_reported(forward), model.layers_blind_to_padding(forward))

    if model.config.model_type in _RIGHT_IN_LAYOUT_1:
        return model.layer_count
    return remembered(model, "layers right in layout 1", trial)
