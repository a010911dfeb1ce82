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

from probebook.auditing.settings import AuditSettings
from probebook.chapters.calibration.settings import CalibrationSettings, RegressionSettings
from probebook.chapters.interventions.settings import InterventionsSettings
from probebook.chapters.readability.settings import ReadabilitySettings
from probebook.chapters.sentiment.settings import SentimentSettings
from probebook.chapters.words.settings import WordsSettings
from probebook.publishing.kernel import own_kernel
from probebook.settings import Settings, SettingsError, suggestion
from probebook.storage.locations import book_root
from probebook.storage.receipts import check_output, write_output
from probebook.storage.runs import check_destination

HEAVY: dict[str, type[Settings]] = {
    "readability": ReadabilitySettings,
    "sentiment": SentimentSettings,
    "words": WordsSettings,
    "interventions": InterventionsSettings,
    "audit": AuditSettings,
    "calibration": CalibrationSettings,
    "regression": RegressionSettings,
}


class ChapterError(RuntimeError):
    """A cell of a chapter failed."""


def chapters() -> dict[str, Path]:
    """Every notebook, by its stem."""
    return {path.stem: path for path in sorted(book_root().glob("notebooks/*.ipynb"))}


def execute(
    chapter: str, parameters: Mapping[str, object], out: Path, threads: int | None = None
) -> bytes:
    """Check the parameters, run the chapter into ``out``, and return the executed notebook."""
    if chapter not in (known := chapters()):
        raise SettingsError(f"Unknown chapter {chapter!r}. {suggestion(chapter, known)}")
    parameters = {**parameters, "out_dir": str(out)}
    HEAVY.get(chapter, Settings).parse(parameters)
    check_destination(out, chapter.partition("-")[0])  # The five experiments are one chapter.
    with tempfile.TemporaryDirectory() as scratch, own_kernel(threads):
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


def run_chapter(chapter: str, parameters: Mapping[str, object], out: Path) -> Path:
    """Execute a chapter, and add the notebook and its HTML copy to ``out``. Return that copy."""
    notebook, page = out / f"{chapter}.ipynb", out / f"{chapter}.html"
    if notebook.resolve() in chapters().values():
        raise SettingsError(f"--out {out} would overwrite the chapter itself.")
    check_output(notebook)
    check_output(page)
    write_output(notebook, execute(chapter, parameters, out))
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
