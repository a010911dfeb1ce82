"""Publish chapters that were executed beforehand under the ``quick`` profile."""

from itertools import takewhile
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode

PREFIX = "quick-"


class QuickRunError(OSError):
    """A folder of executed chapters cannot be published."""


def add_quick_runs(folder: Path, source: Path) -> None:
    """Add each ``CHAPTER.ipynb`` of ``folder`` to the book at ``source``, below its chapter."""
    contents = yaml.safe_load((source / "_toc.yml").read_text())
    entries = [entry for part in contents["parts"] for entry in part["chapters"]]
    entries = [entry for entry in entries if entry["file"].startswith("notebooks/")]
    paths = {entry["file"]: folder / f"{Path(entry['file']).name}.ipynb" for entry in entries}
    if not any(path.is_file() for path in paths.values()):
        raise QuickRunError(f"{folder} holds no executed chapter, such as readability.ipynb.")
    for entry in entries:
        if (path := paths[entry["file"]]).is_file():
            page = f"notebooks/{PREFIX}{path.stem}"
            nbformat.write(quick_page(path), source / f"{page}.ipynb")
            section = {"file": page, "title": "A quick run, from scratch"}
            entry.setdefault("sections", []).append(section)
    (source / "_toc.yml").write_text(yaml.safe_dump(contents))


def quick_page(path: Path) -> NotebookNode:
    """The executed chapter up to its exercises, without progress bars, under a note on scale."""
    try:
        notebook = nbformat.read(path, as_version=4)
    except ValueError:
        raise QuickRunError(f"{path} is not a notebook.") from None
    record = notebook.metadata.pop("papermill", {})
    finished = record.get("end_time") and not record.get("exception")
    if not finished or record.get("parameters", {}).get("profile") != "quick":
        raise QuickRunError(f"{path} is not a finished run under the quick profile.")
    title, _, opening = notebook.cells[0].source.partition("\n")
    note = (
        f"**This is the [chapter]({path.stem}.ipynb) on a small sample.** It was run from raw data "
        f"for this site, in {record['duration']:.0f} seconds, to show that the code works from end "
        "to end. Where a finding of the chapter does not hold on this sample, a sentence points to "
        "the table or figure instead. Quote the chapter's figures, not these. To repeat it:"
    )
    command = f"probebook run {path.stem} --profile quick --out out/{path.stem}"
    box = f":::{{note}}\n{note}\n\n```bash\n{command}\n```\n:::"
    notebook.cells[0].source = f"{title} (quick run)\n\n{box}\n{opening}"
    cells = takewhile(lambda cell: "solution" not in cell.metadata.tags, notebook.cells)
    notebook.cells = [cell for cell in cells if "injected-parameters" not in cell.metadata.tags]
    notebook.cells[-1].source = notebook.cells[-1].source.partition("## Exercises")[0]
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if not _is_about_the_machine(output)]
    return notebook


def _is_about_the_machine(output: NotebookNode) -> bool:
    said = output.get("data", {}).get("text/markdown", "")
    return output.get("name") == "stderr" or said.startswith("Results are in")
