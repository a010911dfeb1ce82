"""A heavy chapter needs only its folder, its notebook and a line in the table of contents."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from probebook_book.runner.locations import book_root, pages

pytestmark = pytest.mark.built

CHAPTER = '''
from typing import Any, ClassVar

import pandas as pd

from probebook_book.runner.chapter import Chapter, NamedRun
from probebook_book.runner.checking.findings import attempt
from probebook_book.runner.settings import StudySettings


class SquaresSettings(StudySettings):
    chapter: ClassVar[str] = "squares"
    quick: ClassVar[dict[str, Any]] = {"count": 2}

    count: int = 4
    """How many numbers are squared."""


def tables(run):
    return {"total.csv": pd.DataFrame({"total": [run.table("squares.csv")["square"].sum()]})}


def check(run, name, rng):
    wrong = run.table("squares.csv").query("square != number ** 2")
    yield attempt(name, "each square is its number's", lambda: map(str, wrong["number"]))


SQUARES = Chapter("squares", SquaresSettings, {"squares": NamedRun()}, tables, check, "squares")
'''
PARAMETERS = "out_dir = redo = committed = count = None"
PAGE = """
import pandas as pd

from probebook_book.chapters.squares.chapter import SquaresSettings, tables
from probebook_book.reporting.report import Report, origin
from probebook_book.runner.chapter import put_tables

settings = SquaresSettings.from_notebook(globals())
run = settings.open_run()
report = Report(run, "Squares")


def square(number):
    return {"squares.csv": pd.DataFrame([{"number": number, "square": number**2}])}


for number in range(settings.count):
    run.step(square, number)
put_tables(run, tables(run))
report.finding("They add up to {{ total }}.", total=run.table("total.csv")["total"][0])
report.markdown(origin(run))
report.save(settings.folder_for(run))
"""
VERIFY = """
from pathlib import Path
from probebook_book.catalogue import chapters
from probebook_book.runner.verify import check_runs
print(*(each.status for each in check_runs(chapters(), Path("data"))))
"""


@pytest.fixture
def book(tmp_path):
    """The book's code and configuration as they are, and one page: the new chapter."""
    root = tmp_path / "clone"
    for folder in ("book/src", "book/_static"):
        shutil.copytree(book_root() / folder, root / folder)
    for file in ("_config.yml", "book/references.bib"):
        shutil.copy(book_root() / file, root / file)
    (root / "book" / "index.md").write_text("# Front page\n")

    folder = root / "book" / "src" / "probebook_book" / "chapters" / "squares"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "chapter.py").write_text(CHAPTER)
    (folder / "downloads.toml").write_text('[squares]\ntotal = "the sum of the squares"\n')

    cells = [
        new_markdown_cell("# Squares"),
        new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}),
        new_code_cell(PAGE),
    ]
    notebook = new_notebook(cells=cells, metadata=nbformat.read(pages()["primer"], 4).metadata)
    (root / "notebooks").mkdir()
    nbformat.write(notebook, root / "notebooks" / "squares.ipynb")

    part = {"caption": "Part", "chapters": [{"file": "notebooks/squares"}]}
    contents = {"format": "jb-book", "root": "book/index", "parts": [part]}
    (root / "_toc.yml").write_text(yaml.safe_dump(contents))
    return root


def test_it_is_reproduced_verified_listed_and_shown(book, edit):
    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(book / "book" / "src")}
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=book, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    probebook = ("-c", "from probebook_book.cli import app; app()")
    python(*probebook, "reproduce", "squares")
    assert python("-c", VERIFY).split() == ["ok", "ok", "ok"]
    assert "How many numbers are squared." in python("-m", "probebook_book.site.parameters")

    python(*probebook, "build")
    html = (book / "_build" / "html" / "notebooks" / "squares.html").read_text()
    page = BeautifulSoup(html, "html.parser").text
    assert "They add up to 14." in page and "were loaded from" in page
    assert "the sum of the squares" in page and "make reproduce RUN=squares" in page

    edit(book / "data" / "squares", "squares.csv", 3, "square", lambda square: square + 1)
    assert python("-c", VERIFY).split() == ["ok", "FAILED", "FAILED"]
