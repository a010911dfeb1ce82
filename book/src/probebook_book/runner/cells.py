"""Run a chapter's method in this process, without its figures and prose."""

import linecache
from collections.abc import Callable
from typing import Any

import nbformat

from probebook.storage import sealed
from probebook_book.runner.locations import pages


def run_visible_cells(
    chapter: str, until: str = "", edit: Callable[[str], str] = str, **parameters: object
) -> dict[str, Any]:
    """Execute the ``setup`` cells and the cells that a reader sees; return the names they define.

    The tests and benchmarks run the very code that the page shows, or an ``edit`` of each cell.
    With ``until``, they stop after the cell that defines that name.
    """
    names: dict[str, Any] = {"__name__": "__main__"}
    for cell in nbformat.read(pages()[chapter], 4).cells:
        tags = set(cell.metadata.get("tags", []))
        if cell.cell_type == "code" and (tags & {"parameters", "setup"} or not tags):
            run_cell(edit(cell.source), names)
        if "parameters" in tags:
            names |= parameters
        if until in names:
            break
    return names


def run_cell(source: str, names: dict[str, Any]) -> None:
    """Execute code as Jupyter does, which keeps each cell's source where a step can find it."""
    file = f"<cell {sealed.key(source=source)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
