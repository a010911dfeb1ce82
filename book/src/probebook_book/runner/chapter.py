"""What a chapter declares, so that the runner can compute, restate and verify its runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from probebook.settings import Settings
from probebook.storage.runs import Run
from probebook_book.runner.checking.findings import Finding

# By file. Bytes are a text that follows from the records as well, such as a summary.
Tables = Mapping[str, pd.DataFrame | bytes]


@dataclass(frozen=True)
class NamedRun:
    """How an entry of ``data/`` is made: by the chapter's notebook, with these ``parameters``.

    The entry is the run in ``folder`` of what the notebook saves, or else the runs just below
    that. ``keep`` may leave files out of each.
    """

    parameters: Mapping[str, object] = field(default_factory=dict)
    folder: str = "."
    keep: Callable[[Run], Run] = lambda run: run


@dataclass(frozen=True)
class Chapter:
    """``name`` is the stem of its notebook, and what its runs' ``config.json`` calls them.

    ``tables`` is a pure function of a run's records. ``checks`` holds the records themselves
    against raw data and models; it is given the run, a name for it, and a source of samples.
    The site shows the runs whose names start with ``shown``.
    """

    name: str
    settings: type[Settings] = Settings
    runs: Mapping[str, NamedRun] = field(default_factory=dict)
    tables: Callable[[Run], Tables] | None = None
    checks: Callable[[Run, str, np.random.Generator], Iterable[Finding]] | None = None
    shown: str | None = None


Chapters = Mapping[str, Chapter]


def put_tables(run: Run, tables: Tables) -> None:
    """Store what follows from a run's records beside them."""
    for file, table in tables.items():
        if isinstance(table, bytes):
            run.files[file] = table
        else:
            run.put_table(file, table)
