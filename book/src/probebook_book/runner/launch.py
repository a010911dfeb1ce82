"""Execute a chapter through papermill."""

import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CoalesceStreamsPreprocessor, TagRemovePreprocessor
from traitlets.config import Config

from probebook.settings import Settings, SettingsError, suggestion
from probebook.storage.receipts import check_output, write_output
from probebook_book.runner.kernel import own_kernel
from probebook_book.runner.locations import check_out_dir, pages


class ChapterError(RuntimeError):
    """A cell of a chapter failed."""


def execute(
    chapter: str, parameters: Mapping[str, object], out: Path, settings: type[Settings] = Settings
) -> bytes:
    """Check the parameters, run the chapter into ``out``, and return the executed notebook."""
    if chapter not in (known := pages()):
        raise SettingsError(f"Unknown chapter {chapter!r}. {suggestion(chapter, known)}")
    parameters = {**parameters, "out_dir": str(out)}
    settings.parse(parameters)
    check_out_dir(out, chapter.partition("-")[0])  # A chapter may have several pages.
    with tempfile.TemporaryDirectory() as scratch, own_kernel():
        executed = Path(scratch, f"{chapter}.ipynb")
        # Where there are local sockets, the kernel needs no open port, and does not warn of one.
        sockets = {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
        try:
            papermill.execute_notebook(
                known[chapter],
                executed,
                parameters,
                progress_bar={"desc": chapter},
                stderr_file=sys.stderr,
                request_save_on_cell_execute=False,
                config=Config({"KernelManager": sockets}),
            )
        except papermill.PapermillExecutionError as error:
            message = f"{chapter} stopped in cell {error.exec_count}. {error.ename}: {error.evalue}"
            raise ChapterError(message) from error
        except DeadKernelError as error:
            message = f"{chapter} was interrupted, or ran out of memory. Run it again to resume."
            raise ChapterError(message) from error
        return executed.read_bytes()


def run_chapter(
    chapter: str, parameters: Mapping[str, object], out: Path, settings: type[Settings]
) -> Path:
    """Execute a chapter, and add the notebook and its HTML copy to ``out``. Return that copy."""
    notebook, page = out / f"{chapter}.ipynb", out / f"{chapter}.html"
    if notebook.resolve() in pages().values():
        raise SettingsError(f"--out {out} would overwrite the chapter itself.")
    check_output(notebook)
    check_output(page)
    write_output(notebook, execute(chapter, parameters, out, settings))
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    exporter.register_preprocessor(CoalesceStreamsPreprocessor(), enabled=True)
    exporter.register_preprocessor(TagRemovePreprocessor(remove_input_tags={"hide-input"}), True)
    executed = nbformat.read(notebook, as_version=4)
    for cell in (cell for cell in executed.cells if cell.cell_type == "code"):
        # Values glued for the site's other pages have nothing to show.
        cell.outputs = [
            each for each in cell.outputs if "scrapbook" not in each.get("metadata", {})
        ]
    html, _ = exporter.from_notebook_node(executed, {"metadata": {"name": chapter}})
    write_output(page, html.encode())
    return page
