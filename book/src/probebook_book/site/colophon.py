"""The end of each chapter on the site: its files, its run time, and how to repeat it."""

import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path

from IPython.display import Markdown, display

from probebook.storage.atomic import write_file
from probebook.storage.runs import Run, read_config
from probebook_book import chapters
from probebook_book.runner.committed import committed_runs, run_name
from probebook_book.runner.folders import runs_within
from probebook_book.runner.locations import book_root
from probebook_book.site.quick import PREFIX


def show_colophon(run: Run, chapter: str, site: str, seconds: float, has_quick_run: bool) -> None:
    """Copy the chapter's tables and committed runs into the ``site``, and link to them."""
    files = Path(site, "files")
    tables = [name for name in sorted(run.files) if "/" not in name and ".csv" in name]
    for name in tables:
        write_file(files / chapter / name, run.files[name])
    notebook = _link(f"../_sources/notebooks/{chapter}.ipynb", "the notebook")
    stored = list(_stored_runs(chapter, files))
    source = "from the committed runs below" if stored else "at full size, from scratch"
    blocks = [
        f"**Download** {notebook}, with all its cells, or one of its tables.",
        '<div class="downloads">',
        "\n".join(_described(chapter, tables)),
        "</div>",
        f"This page was computed {source}. With its solutions, that took {_duration(seconds)}.",
    ]
    quick_page = f"{PREFIX}{chapter}.ipynb"
    if stored:
        result = f" ([here is the result]({quick_page}))" if has_quick_run else ""
        head = "| Committed run | Recorded time | Regenerate it with |\n|---|---|---|"
        blocks += [
            "\n".join([head, *stored]),
            "A recorded time adds up all steps, also those that shared the machine or were taken "
            "from the cache. To run the chapter from raw data on a small sample, in minutes"
            f"{result}:",
        ]
    else:
        if has_quick_run:
            blocks[-1] += f" There is also a [quick run]({quick_page})."
        blocks[-1] += " To repeat it:"
    profile = " --profile quick" if stored else ""
    blocks.append(f"```bash\nprobebook run {chapter}{profile} --out out/{chapter}\n```")
    display(Markdown("\n\n".join(blocks)))


def _described(chapter: str, tables: list[str]) -> Iterator[str]:
    about: dict[str, str] = {}
    for file in Path(chapters.__file__).parent.glob("*/downloads.toml"):
        about |= tomllib.loads(file.read_text(encoding="utf-8")).get(chapter.partition("-")[0], {})
    for name in tables:
        link, stem = _link(f"../files/{chapter}/{name}", name), name.partition(".")[0]
        yield f"- {link}: {about[stem]}" if stem in about else f"- {link}"


def _stored_runs(chapter: str, files: Path) -> Iterator[str]:
    for name in dict.fromkeys(run_name(folder) for folder in committed_runs(chapter, slim=True)):
        data = book_root() / "data"
        shutil.make_archive(str(files / name), "zip", data, name)
        configs = [read_config(folder) for folder in runs_within(data / name)]
        seconds = sum(sum(config["seconds"].values()) for config in configs)
        link = _link(f"../files/{name}.zip", f"{name}.zip")
        yield f"| {link} | {_duration(seconds)} | `make reproduce RUN={name}` |"


def _link(address: str, text: str) -> str:
    # As HTML, since Sphinx would look for a Markdown link's target among the sources.
    return f'<a href="{address}" download>{text}</a>'


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
