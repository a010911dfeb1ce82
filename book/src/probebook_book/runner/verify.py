"""Check committed runs: their checksums, their tables against their records, and spot checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from probebook.parallel import parallel_map
from probebook.storage.runs import Run
from probebook_book.runner.chapter import Chapters, Tables
from probebook_book.runner.checking.findings import Finding, attempt
from probebook_book.runner.checking.tables import as_stored, differences, line_differences
from probebook_book.runner.folders import checksums, read_as_is, run_folders


def check_runs(chapters: Chapters, data: Path, seed: int = 0, jobs: int = 1) -> list[Finding]:
    """The findings on every run. ``seed`` draws the examples and trials that are done again."""
    if not (folders := run_folders(data)):
        raise FileNotFoundError(f"{data} holds no run to verify.")
    return check_folders(chapters, data, folders, seed, jobs)


def check_folders(
    chapters: Chapters, data: Path, folders: Sequence[Path], seed: int = 0, jobs: int = 1
) -> list[Finding]:
    """The findings on some of the runs in ``data``, of which ``jobs`` are checked at a time."""
    tasks = ((chapters, data, folder, seed) for folder in folders)
    return [each for found in parallel_map(_check_folder, tasks, jobs=jobs) for each in found]


def _check_folder(chapters: Chapters, data: Path, folder: Path, seed: int) -> list[Finding]:
    name, found = folder.relative_to(data.parent).as_posix(), list[Finding]()
    # Each run has a stream of its own, so that adding a run changes no other's sample.
    rng = np.random.default_rng([seed, *folder.relative_to(data).as_posix().encode()])

    def mismatches() -> Iterator[str]:
        run = read_as_is(folder)
        chapter = chapters.get(kind := run.config["chapter"])
        if chapter is None or chapter.checks is None:
            raise ValueError(f"there is no check for a run of the chapter {kind!r}")
        if tables := chapter.tables:
            claim = "its tables follow from its records"
            found.append(attempt(name, claim, lambda: _compared(run, name, tables(run))))
        found.extend(chapter.checks(run, name, rng))
        return checksums(run, name)

    intact = attempt(name, "the run can be read, and its files match their checksums", mismatches)
    return [intact, *found]


def _compared(run: Run, name: str, tables: Tables) -> Iterator[str]:
    for file, table in tables.items():
        if isinstance(table, bytes):
            yield from line_differences(f"{name}/{file}", run.files[file], table)
        else:
            yield from differences(f"{name}/{file}", run.table(file), as_stored(table))
