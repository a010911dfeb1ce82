"""Exchange some files of a folder for others, so that a kill at any point can be undone.

The folder may be someone's working directory and hold their files, so it stays where it is. One
file, the ``index``, lists the rest. It leaves first and arrives last, so a mixture never passes for
a whole. Callers hold the folder's lock.
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from os.path import lexists
from pathlib import Path

from probebook.storage.atomic import fill_draft

_DRAFT, _PREVIOUS = ".probebook.partial", ".probebook.previous"
_NAMES = f"{_DRAFT}/names.json"


def exchange(folder: Path, old: Iterable[str], new: Mapping[str, bytes], index: str) -> None:
    """Put the files ``new``, with ``index`` last, in the place of ``old``, with ``index`` first."""
    draft, previous = folder / _DRAFT, folder / _PREVIOUS
    try:
        fill_draft(draft / "files", new)
        (folder / _NAMES).write_text(json.dumps(list(new)))
        previous.mkdir()
        _move(old, folder, previous)
        _move(new, draft / "files", folder)
    finally:
        settle(folder, index)


def is_unsettled(folder: Path) -> bool:
    """Whether an exchange is under way, or was killed."""
    return (folder / _PREVIOUS).exists()


def settle(folder: Path, index: str) -> None:
    """Undo an exchange that did not finish, and remove what any exchange left."""
    draft, previous = folder / _DRAFT, folder / _PREVIOUS
    if previous.exists() and not (folder / index).exists():
        old = [str(each.relative_to(previous)) for each in previous.rglob("*") if not each.is_dir()]
        # A user may have tidied the draft away.
        new = json.loads((folder / _NAMES).read_text()) if (folder / _NAMES).exists() else old
        _move(new, folder, draft / "files")
        _move(sorted(old, key=lambda name: name == index), previous, folder)
    for leftover in (previous, draft):
        if leftover.exists():
            shutil.rmtree(leftover)


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    """Move those files that ``source`` has and ``target`` lacks."""
    for name in names:
        if lexists(source / name) and not lexists(target / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).rename(target / name)
