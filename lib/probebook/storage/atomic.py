"""Files and folders that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLock, Timeout

LOCK_SECONDS = 60


def _beside(path: Path, role: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{role}")


def write_file(path: Path, content: bytes) -> None:
    """Write beside ``path``, then rename."""
    draft = _beside(path, "partial")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def create_folder(path: Path, files: Mapping[str, bytes]) -> bool:
    """Make a folder with these files. False if someone else made it first, and theirs stays."""
    draft = _beside(path, "partial")
    try:
        for name, content in files.items():
            write_file(draft / name, content)
        draft.rename(path)
    except OSError:
        if not path.is_dir():
            raise
        return False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


@contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    """Wait until no other process or thread holds the lock on this folder, and hold it."""
    try:
        with SoftFileLock(path / ".probebook.lock", timeout=LOCK_SECONDS):
            yield
    except Timeout as error:
        raise TimeoutError(
            f"Another run is writing to {path}. If none is, delete {error.lock_file}."
        ) from None


@contextmanager
def replace_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of ``path`` if the block succeeds."""
    draft, previous = _beside(path, "partial"), _beside(path, "previous")
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rename(previous)
        draft.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        if previous.exists() and not path.exists():
            previous.rename(path)
        shutil.rmtree(draft, ignore_errors=True)
