"""Files and folders that appear whole or not at all.

Each is written as a draft beside its place, ``.NAME.MARK.partial``, under a lock that names the
writing process. A later writer removes the drafts whose process is dead.
"""

import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLock, Timeout

from probebook.storage.locations import cache_folder

LOCK_SECONDS = 60
_DRAFT = re.compile(r"\.(?P<name>.+)\.[0-9a-f]{8}\.(partial|previous|writing)")


class WriteError(OSError):
    """A folder cannot be written to. The message names it."""


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Name the folder if the block fails. A full disk's own error names nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # It is already in words.
            raise
        if folder.is_relative_to(cache_folder()):
            where = f"The cache {cache_folder()}"
            advice = "Mend that, or set PROBEBOOK_CACHE to another folder."
        else:
            where, advice = f"The folder {folder.absolute()}", "Mend that, or name another folder."
        raise WriteError(f"{where} cannot be written: {error.strerror}. {advice}") from error


def check_writable(folder: Path) -> None:
    """Fail now, before the work, if ``folder`` cannot be made or takes no more bytes."""
    with writing_to(folder):
        nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
        with tempfile.TemporaryFile(dir=nearest) as trial:
            trial.write(b"\0")


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A free name beside ``path``. What still has that name after the block is removed."""
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        clear_drafts(path.parent, path.name)
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
        with SoftFileLock(draft.with_suffix(".writing")):
            try:
                yield draft
            finally:
                _discard(draft, path)


def clear_drafts(folder: Path, name: str | None = None) -> None:
    """Undo what killed runs left of the entry ``name`` in ``folder``, or of any entry."""
    for entry in sorted(folder.glob(".*")):
        match = _DRAFT.fullmatch(entry.name)
        if match and name in (None, match["name"]):
            # The lock gives way only if its process is dead. Another user's draft may resist too.
            with suppress(OSError), SoftFileLock(entry.with_suffix(".writing"), timeout=0.1):
                _discard(entry.with_suffix(".partial"), folder / match["name"])


def _discard(draft: Path, path: Path) -> None:
    """Remove a draft. The folder that it was to replace comes back, unless it was replaced."""
    previous = draft.with_suffix(".previous")
    if previous.exists() and (draft.exists() or not path.exists()):
        previous.rename(path)
    elif previous.exists():
        previous.rename(draft)  # So a folder that is half removed never passes for the previous.
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """Write beside ``path``, then rename."""
    with draft_of(path) as draft:
        draft.write_bytes(content)
        draft.replace(path)


def fill_draft(draft: Path, files: Mapping[str, bytes]) -> None:
    """Write files into a folder that nobody reads yet."""
    for name, content in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(content)


def create_folder(path: Path, files: Mapping[str, bytes]) -> bool:
    """Make a folder with these files. False if someone else made it first, and theirs stays."""
    with draft_of(path) as draft:
        fill_draft(draft, files)
        try:
            draft.rename(path)
        except OSError:
            if not path.is_dir():
                raise
            return False
    return True


@contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """Wait until no other process or thread holds the lock on this folder, and hold it."""
    try:
        with writing_to(path), SoftFileLock(path / ".probebook.lock", timeout=LOCK_SECONDS):
            yield
    except Timeout as error:
        raise TimeoutError(
            f"Another run is writing to {path}. If none is, delete {error.lock_file}."
        ) from None


@contextmanager
def replace_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of ``path`` if the block succeeds."""
    with draft_of(path) as draft:
        draft.mkdir()
        yield draft
        if path.exists():
            path.rename(draft.with_suffix(".previous"))
        draft.rename(path)
