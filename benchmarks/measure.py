"""Clocks, a scratch cache, and the check that both sides of a comparison agree."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")


class CheckError(Exception):
    """It ends one benchmark, and the others go on."""


def timed(function: Callable[..., T], *arguments: Any, repeats: int = 1) -> tuple[float, T]:
    """The shortest of ``repeats`` calls in seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


@contextmanager
def empty_cache() -> Iterator[Path]:
    """Point ``PROBEBOOK_CACHE`` at a new folder, and free any model that ``extract`` holds."""
    if model := sys.modules.get("probebook.backbones.model"):
        model.let_go()
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PROBEBOOK_CACHE=folder):
        yield Path(folder)


def require(condition: object, failure: str) -> None:
    """A wrong answer has no speed worth reporting."""
    if not condition:
        raise CheckError(failure)
