"""Which files make up a model, in a folder or on the Hub, and the revision that names them."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)

from probebook.backbones.errors import ModelError, explaining
from probebook.storage import sealed

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# What transformers may read. A log or an optimiser's state beside these is free to change.
_READ = (
    "*config.json",
    "*.safetensors",
    "*model*.bin",
    "*.index.json",
    "*token*.json",
    "*vocab*",
    "merges.txt",
    "dict.txt",
    "*.model",
    "*.spm",
    "*.codes",
    "*.tokenizer",
    "chat_template.*",
)
# A file that is written twice within so many seconds may keep its times.
_CLOCK_STEP = 2

Stamp = tuple[int, int, int, float, float]
_STAMPED_DIGESTS: dict[Stamp, str] = {}


@dataclass(frozen=True)
class Source:
    """A folder with its files' ``digests``, or a ``commit`` on the Hub with its download folder.

    An ``adapter`` is given by its settings. It goes on ``base``, or else on the weights beside it.
    """

    name: str
    folder: Path
    commit: str | None
    digests: dict[str, str] = field(hash=False)
    adapter: dict[str, Any] | None = field(default=None, hash=False)
    base: "Source | None" = None

    @property
    def revision(self) -> str:
        """What the cache and a kept probe know the model by.

        With an adapter it is never that of the files alone, which stands for unadapted features.
        """
        own = self.commit or sealed.key(files=self.digests)
        if self.adapter is None:
            return own
        return f"{own}+{self.base.revision if self.base else 'adapter'}"

    def file(self, *names: str) -> Path | None:
        """The first of these files that the model has, downloaded if need be and if possible."""
        for name in names:
            # The Hub's cache also records which files a commit lacks.
            if self.commit and not try_to_load_from_cache(self.name, name, revision=self.commit):
                with explaining(self.name), suppress(EntryNotFoundError, RepositoryNotFoundError):
                    hf_hub_download(self.name, name, revision=self.commit)
            if (self.folder / name).is_file():
                return self.folder / name
        return None

    def settings(self, name: str) -> dict[str, Any]:
        """The content of one of the model's JSON files, or nothing if there is no such file."""
        if (file := self.file(name)) is None:
            return {}
        try:
            return dict(json.loads(file.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise ModelError(f"model {self.name!r} has an unreadable {name}: {error}") from error

    def weight_files(self) -> list[Path]:
        """The files of the weights, with the index if they are sharded. An adapter's are not."""
        if (first := self.file(*_WEIGHTS)) is None:
            return []
        index = self.settings(first.name) if first.suffix == ".json" else {}
        shards = map(self.file, sorted(set(index.get("weight_map", {}).values())))
        return [first, *filter(None, shards)]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Require that what is read within the block is what ``revision`` names."""
        if self.commit:
            yield
            return
        before = self._checked_stamps()
        try:
            yield
        except Exception:
            self._checked_stamps(before)  # A half-written file fails in many ways.
            raise
        self._checked_stamps(before)

    def _checked_stamps(self, before: dict[str, Stamp] | None = None) -> dict[str, Stamp]:
        expected = {name: digest for name, digest in self.digests.items() if _is_read(name)}
        with suppress(FileNotFoundError):
            stamps = {f.name: _stamp(f) for f in _files(self.folder) if _is_read(f.name)}
            found = {
                name: _STAMPED_DIGESTS.get(stamp) or _digest(self.folder / name)
                for name, stamp in stamps.items()
            }
            if found == expected and before in (None, stamps):
                return stamps
        raise ModelError(
            f"The files of model {self.name!r} changed after it was opened. Run again once they "
            "are written, or give a copy of the folder that nothing writes to."
        )


NO_FILES = Source("", Path(os.devnull), None, {})  # of a model that is already in memory


def find_source(model: str | Path, revision: str | None = None) -> Source:
    """The model's files as they are. ``revision`` may be one that a ``Source`` on the Hub gave."""
    if not isinstance(model, str | os.PathLike):
        raise ValueError(f"model must be a name or a folder here, not a {type(model).__name__}.")
    own_revision, _, base_revision = (revision or "").partition("+")
    if len(own_revision) != 40:  # A tag may have a plus sign of its own.
        own_revision, base_revision = revision or "", ""
    source = _without_adapter(model, own_revision or None)
    if not source.file(ADAPTER_CONFIG):
        if stray := next((n for n in ADAPTER_WEIGHTS if (source.folder / n).is_file()), None):
            raise ModelError(
                f"model {source.name!r} has an adapter in {stray}, but no {ADAPTER_CONFIG} that "
                "says how to apply it. Add that file, or remove the adapter."
            )
        return source
    adapter = source.settings(ADAPTER_CONFIG)
    return replace(source, adapter=adapter, base=_base(source, adapter, base_revision))


def _without_adapter(model: str | Path, revision: str | None) -> Source:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        with explaining(name := str(model)):
            folder = _download_folder(name, revision)
        return Source(name, folder, folder.name, {})
    if revision is not None:
        raise ValueError(f"revision is for a model on the Hugging Face Hub; {folder} is a folder.")
    with explaining(name := str(folder)):
        return Source(name, folder, None, {file.name: _digest(file) for file in _files(folder)})


def _download_folder(name: str, revision: str | None) -> Path:
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent
    except EntryNotFoundError as error:
        offline = isinstance(error, LocalEntryNotFoundError)
        with suppress(EntryNotFoundError):
            file = hf_hub_download(
                name, ADAPTER_CONFIG, revision=revision, local_files_only=offline
            )
            return Path(file).parent
        raise


def _base(source: Source, adapter: dict[str, Any], revision: str) -> Source | None:
    """As in transformers, a folder's own weights come first, and on the Hub the named base."""
    name = adapter.get("base_model_name_or_path")
    names_another = name and name != source.name
    if not (source.commit and names_another) and source.file(*_WEIGHTS):
        return None
    advice = f"Set base_model_name_or_path in {ADAPTER_CONFIG} to the base model's name or folder."
    if not names_another:
        raise ModelError(f"model {source.name!r} is an adapter with no base model. {advice}")
    in_folder = Path(str(name)).expanduser().is_dir()
    try:
        base = _without_adapter(
            str(name), None if in_folder else revision or adapter.get("revision")
        )
    except ModelError as error:
        message = f"model {source.name!r} is an adapter whose base is missing. {advice}\n{error}"
        raise ModelError(message) from error
    if base.file(ADAPTER_CONFIG):
        raise ModelError(
            f"model {source.name!r} is an adapter whose base, {name!r}, has an adapter too. Merge "
            "that one into its weights, or remove it if the base was used without."
        )
    return base


def _files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if file.is_file() and file.name[0] != "."]


def _is_read(name: str) -> bool:
    return any(Path(name).match(pattern) for pattern in _READ)


def _stamp(file: Path) -> Stamp:
    status = file.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime, status.st_ctime


def _digest(file: Path) -> str:
    """The file's digest. It is noted, so that a check need not read an untouched file again."""
    stamp = _stamp(file)
    settled = time.time() - max(stamp[-2:]) > _CLOCK_STEP
    digest = sealed.file_digest(file)
    if settled and _stamp(file) == stamp:
        _STAMPED_DIGESTS[stamp] = digest
    return digest
