"""Compute one of the book's own runs afresh, and move it into ``data/`` once it is finished."""

import tempfile
from pathlib import Path

from probebook.storage.atomic import replace_folder
from probebook.storage.runs import CONFIG, Run, RunError, load_run, new_run, save_run
from probebook_book.runner.chapter import Chapter
from probebook_book.runner.launch import execute
from probebook_book.runner.locations import pages


def reproduce(chapter: Chapter, name: str, data: Path) -> None:
    """Execute the chapter as its named run says, and replace that entry of ``data``."""
    named = chapter.runs[name]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        if chapter.name in pages():
            execute(chapter.name, {**named.parameters, "redo": name}, out, chapter.settings)
        else:
            save_run(_joined(chapter.name), out)
        entry = out / named.folder
        configs = [*entry.glob(CONFIG)] or sorted(entry.glob(f"*/{CONFIG}"))
        if not configs:
            raise RunError(
                f"{chapter.name} saved no run in {named.folder}, so {name} stays as it is."
            )
        with replace_folder(data / name) as draft:
            for folder in (config.parent for config in configs):
                save_run(named.keep(load_run(folder)), draft / folder.relative_to(entry))


def _joined(chapter: str) -> Run:
    """The tables and summaries of a chapter with several pages, ``CHAPTER-PART``, as one run."""
    joined, summaries = new_run(chapter, {}), []
    for page in (page for page in pages() if page.startswith(f"{chapter}-")):
        with joined.timed(page), tempfile.TemporaryDirectory() as scratch:
            execute(page, {}, Path(scratch))
            files = load_run(scratch).files
        joined.files |= {name: content for name, content in files.items() if name.endswith(".csv")}
        summaries.append(files["summary.md"])
    joined.files["summary.md"] = b"\n".join(summaries)
    return joined
