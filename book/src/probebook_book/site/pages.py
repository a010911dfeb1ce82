"""What the site adds to a chapter as Sphinx reads it: parameters, live solutions, a colophon."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from probebook_book.catalogue import chapters
from probebook_book.runner.chapter import Chapter
from probebook_book.site import appendices
from probebook_book.site.execution import execute_all
from probebook_book.site.quick import PREFIX

_FENCE = re.compile(r"^```python\n(.*?)\n```$", re.M | re.S)
_LEFT_OUT = {"hide-input": "remove-input", "hide-cell": "remove-cell"}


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


def without_bars(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Leave out what a notebook only folds away. On a page, every fold would be a bar."""
    for cell in cells:
        cell.metadata["tags"] = [_LEFT_OUT.get(tag, tag) for tag in cell.metadata.get("tags", [])]
    return cells


def with_colophon(
    cells: list[NotebookNode], chapter: str, site: Path, has_quick_run: bool
) -> list[NotebookNode]:
    """End the chapter with its downloads, its run time and the commands that repeat it."""
    arguments = f"report.run, {chapter!r}, {str(site)!r}, _clock() - _start, {has_quick_run}"
    code = f"from probebook_book.site.colophon import show_colophon\nshow_colophon({arguments})"
    return [
        _unseen("from time import perf_counter as _clock\n_start = _clock()"),
        *cells,
        new_markdown_cell("## Run it yourself", metadata={"tags": [appendices.COLOPHON]}),
        new_code_cell(code, metadata={"tags": ["remove-input"]}),
    ]


def _unseen(code: str) -> NotebookNode:
    return new_code_cell(code, metadata={"tags": ["remove-cell"]})


def _prepared(app: Any, page: str) -> NotebookNode:
    notebook, path = nbformat.read(app.env.doc2path(page), as_version=4), PurePosixPath(page)
    notebook.cells = without_bars(notebook.cells)
    if str(path.parent) == "notebooks" and not path.name.startswith(PREFIX):
        # A build never starts hours of work: if the run that it shows is missing, it fails.
        shown = chapters().get(path.name, Chapter(path.name)).shown
        parameters = {"committed": shown} if shown else {}
        cells = list(with_live_solutions(list(with_parameters(notebook.cells, parameters))))
        has_quick_run = f"notebooks/{PREFIX}{path.name}" in app.env.found_docs
        notebook.cells = with_colophon(cells, path.name, Path(app.outdir), has_quick_run)
    return notebook


def _without_thebe(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """No page runs live code, but Jupyter Book adds Thebe's constants twice, which is an error."""
    context["script_files"] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes.get('body')}"
    ]


def _following_the_system(
    app: Any, page: str, template: str, context: dict[str, Any], tree: Any
) -> None:
    """Light or dark as the reader's system is. Without a default, the theme logs an error."""
    context["default_mode"] = "auto"


def setup(app: Any) -> dict[str, bool]:
    """Sphinx's entry point."""
    notebooks: dict[str, NotebookNode] = {}
    moved: dict[tuple[str, str], str] = {}

    def execute(app: Any, env: Any, pages: list[str]) -> None:
        files = {page: Path(env.doc2path(page)) for page in pages if appendices.INFIX not in page}
        whole = {p: _prepared(app, p) for p, file in files.items() if file.suffix == ".ipynb"}
        due = {files[p]: each for p, each in whole.items() if not files[p].match(f"{PREFIX}*")}
        execute_all(due, app.config.nb_execution_timeout)
        for page, notebook in whole.items():
            notebooks.update(appendices.split(page, notebook))
        moved.update(appendices.moved_headings(notebooks))

    def read(app: Any, page: str, source: list[str]) -> None:
        if page in notebooks:
            source[0] = nbformat.writes(notebooks[page])
        source[0] = appendices.with_links_followed(source[0], page, moved)

    app.connect("env-before-read-docs", execute)
    app.connect("source-read", read)
    app.connect("html-page-context", _without_thebe, priority=900)
    app.connect("html-page-context", _following_the_system)
    return {"parallel_read_safe": True}
