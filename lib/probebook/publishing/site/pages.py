"""What the site adds to a chapter as Sphinx reads it: parameters, live solutions, a colophon."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from probebook.publishing.site.quick import PREFIX

_FENCE = re.compile(r"^```python\n(.*?)\n```$", re.M | re.S)


def with_parameters(
    cells: list[NotebookNode], parameters: Mapping[str, object]
) -> Iterator[NotebookNode]:
    """Set ``parameters`` after the cell that declares them, the way papermill would."""
    lines = ["# Parameters", *(f"{name} = {value!r}" for name, value in parameters.items())]
    for cell in cells:
        yield cell
        if parameters and "parameters" in cell.metadata.get("tags", []):
            yield _unseen("\n".join(lines))


def with_live_solutions(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    """Turn the code inside each folded solution into a cell, so that the build runs it.

    In the notebook a solution is Markdown: it holds for the book's settings, not for a reader's.
    """
    for cell in cells:
        if "solution" not in cell.metadata.get("tags", []):
            yield cell
            continue
        for position, part in enumerate(_FENCE.split(cell.source)):
            yield (new_code_cell if position % 2 else new_markdown_cell)(part.strip())


def with_colophon(
    cells: list[NotebookNode], chapter: str, site: Path, has_quick_run: bool
) -> list[NotebookNode]:
    """End the chapter with its downloads, its run time and the commands that repeat it."""
    arguments = f"report.run, {chapter!r}, {str(site)!r}, _clock() - _start, {has_quick_run}"
    code = (
        f"from probebook.publishing.site.colophon import show_colophon\nshow_colophon({arguments})"
    )
    return [
        _unseen("from time import perf_counter as _clock\n_start = _clock()"),
        *cells,
        new_markdown_cell("## Run it yourself"),
        new_code_cell(code, metadata={"tags": ["remove-input"]}),
    ]


def _unseen(code: str) -> NotebookNode:
    return new_code_cell(code, metadata={"tags": ["remove-cell"]})


def _prepare(app: Any, page: str, source: list[str]) -> None:
    path = PurePosixPath(page)
    if str(path.parent) != "notebooks" or path.name.startswith(PREFIX):
        return
    notebook = nbformat.reads(source[0], as_version=4)
    cells = list(with_parameters(notebook.cells, app.config.probebook_parameters.get(page, {})))
    has_quick_run = f"notebooks/{PREFIX}{path.name}" in app.env.found_docs
    cells = list(with_live_solutions(cells))
    notebook.cells = with_colophon(cells, path.name, Path(app.outdir), has_quick_run)
    source[0] = nbformat.writes(notebook)


def setup(app: Any) -> dict[str, bool]:
    """Sphinx's entry point."""
    app.add_config_value("probebook_parameters", {}, "env")
    app.connect("source-read", _prepare)
    return {"parallel_read_safe": True}
