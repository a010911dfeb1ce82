"""Bring a committed run up to date without its costly steps: its tables, or its steps' code."""

import io
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

from probebook.storage.atomic import replace_folder
from probebook.storage.runs import Run, RunError, load_run, save_run
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.chapter import Chapter, Chapters, put_tables
from probebook_book.runner.checking.findings import listing, passed
from probebook_book.runner.folders import runs_within
from probebook_book.runner.launch import execute
from probebook_book.runner.locations import pages
from probebook_book.runner.steps import accepting_edits
from probebook_book.runner.verify import check_folders


def restate(chapters: Chapters, entry: Path) -> bool:
    """Write the tables of the runs in ``entry`` from their records; return whether any changed.

    Of ``config.json``, only the checksums can change.
    """
    changed = {}
    for folder, run in _runs_in(entry).items():
        if (files := _restated(chapters[run.config["chapter"]], run, folder)) != run.files:
            changed[folder] = Run(run.config, files)
    return _replace(entry, changed)


def accept_edits(chapters: Chapters, chapter: Chapter, name: str, data: Path) -> bool:
    """Let the records of a named run stand for the page's present code, if their checks pass.

    Only ``code`` in ``config.json`` can change. Return whether it did.
    """
    runs = _runs_in(data / name)
    full = [folder for folder, run in runs.items() if not run.config.get("slim")]
    if not full or chapter.name not in pages():  # No page loads these.
        return False
    found = check_folders(chapters, data, full)
    if not passed(found, strict=True):
        unmet = [each for each in found if each.status in ("FAILED", "skipped")]
        raise RunError(f"No edit is accepted for {name}. {listing(unmet, strict=True)}")
    with accepting_edits() as loaded, redirect_stdout(io.StringIO()):
        parameters = {**chapter.runs[name].parameters, "committed": chapter.name}
        run_visible_cells(chapter.name, **parameters)  # type: ignore[arg-type]
    stamps = {run.source: run.taken for run in loaded}
    changed = {
        folder: Run(run.config | {"code": stamps[folder]}, run.files)
        for folder, run in runs.items()
        if stamps.get(folder, {}) not in ({}, run.config.get("code"))
    }
    return _replace(data / name, changed)


def _runs_in(entry: Path) -> dict[Path, Run]:
    if not (folders := runs_within(entry)):
        raise RunError(f"{entry} holds no run. Compute it first, with plain `make reproduce`.")
    return {folder: load_run(folder) for folder in folders}


def _replace(entry: Path, changed: Mapping[Path, Run]) -> bool:
    """The folder is replaced whole or not at all."""
    if changed:
        with replace_folder(entry) as draft:
            shutil.copytree(entry, draft, dirs_exist_ok=True)
            for folder, run in changed.items():
                save_run(run, draft / folder.relative_to(entry))
    return bool(changed)


def _restated(chapter: Chapter, run: Run, folder: Path) -> dict[str, bytes]:
    """A run with figures gets them and its summary from the page. Another's lists its tables."""
    copy, tables = Run(run.config, dict(run.files)), chapter.tables(run) if chapter.tables else {}
    drawn = any(file.startswith("figures/") for file in run.files)
    if drawn:
        with tempfile.TemporaryDirectory() as scratch:
            parameters = run.config["settings"] | {"committed": folder.name}
            execute(chapter.name, parameters, Path(scratch), chapter.settings)
            copy.files = load_run(scratch).files
    put_tables(copy, tables)
    if not drawn and "summary.md" not in tables and copy.files != run.files:
        blocks = [f"## {file}\n\n{copy.table(file).to_markdown(index=False)}\n" for file in tables]
        copy.files["summary.md"] = "\n".join([f"# A run of {chapter.name}\n", *blocks]).encode()
    return copy.files
