"""Run a chapter's method in this process, without its figures and prose."""

from typing import Any

import nbformat

from probebook.storage.locations import book_root


def run_visible_cells(chapter: str, until: str = "", **parameters: object) -> dict[str, Any]:
    """Execute the ``setup`` cell and the cells that a reader sees; return the names they define.

    The tests and benchmarks run the very code that the page shows. With ``until``, they stop after
    the cell that defines that name.
    """
    names: dict[str, Any] = {"__name__": "__main__"}
    for cell in nbformat.read(book_root() / "notebooks" / f"{chapter}.ipynb", 4).cells:
        tags = set(cell.metadata.get("tags", []))
        if cell.cell_type == "code" and (tags & {"parameters", "setup"} or not tags):
            exec(compile(cell.source, chapter, "exec"), names)
        if "parameters" in tags:
            names |= parameters
        if until in names:
            break
    return names
