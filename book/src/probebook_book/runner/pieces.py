"""The finished pieces of a long run, which wait in the cache so that a stopped run resumes."""

import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType

from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook.storage.runs import Run, load_run, save_run


class Pieces:
    """Each piece is a small run. Its seconds are added to those of the whole ``run``."""

    def __init__(self, run: Run) -> None:
        self._run, self._folders = run, set[Path]()

    def get(self, name: str, key: Mapping[str, object], compute: Callable[[], Run]) -> Run:
        """A piece's seconds are those of the processor, and count even if it was cached."""
        folder = cache_folder() / self._run.config["chapter"] / f"{name}-{sealed.key(**key)}"
        if not folder.exists():
            start = time.process_time()
            piece = compute()
            piece.config["seconds"]["processor"] = round(time.process_time() - start, 1)
            save_run(piece, folder)
        self._folders.add(folder)
        piece = load_run(folder)
        self._run.config["seconds"][name] = piece.config["seconds"]["processor"]
        return piece

    def discard(self) -> None:
        """Call this once the run is saved, so that a later one computes afresh."""
        while self._folders:
            shutil.rmtree(self._folders.pop(), ignore_errors=True)


def fingerprint(code: CodeType) -> str:
    """Changes when a reader edits the function, so that its old pieces are not taken for new."""
    constants = [fingerprint(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return repr((code.co_code, constants, code.co_names))
