"""Cache files that carry their own checksum, as ``STEM.CHECKSUM.SUFFIX``.

With the checksum in the name, one rename publishes the content and its proof together.
"""

import hashlib
import json
import warnings
from pathlib import Path

from probebook.storage.atomic import clear_drafts, write_file, writing_to

_DIGITS = 20


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def key(**parts: object) -> str:
    """A folder name that changes whenever one of ``parts`` does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:_DIGITS]


def write(path: Path, content: bytes) -> Path:
    """Store ``content`` under ``path`` with its checksum added; return the real path."""
    checksum = hashlib.sha256(content).hexdigest()[:_DIGITS]
    target = path.with_name(f"{path.stem}.{checksum}{path.suffix}")
    # A killed run's draft has another checksum, and so another name.
    clear_drafts(path.parent)
    write_file(target, content)
    return target


def find(path: Path) -> Path | None:
    """The intact file stored under ``path``, if any. A damaged one is removed."""
    for candidate in sorted(path.parent.glob(f"{path.stem}.*{path.suffix}")):
        if candidate.stem == f"{path.stem}.{file_digest(candidate)[:_DIGITS]}":
            return candidate
        warnings.warn(f"{candidate} is damaged and will be computed again.", stacklevel=2)
        with writing_to(path.parent):
            candidate.unlink(missing_ok=True)
    return None
