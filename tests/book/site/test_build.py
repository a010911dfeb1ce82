import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from probebook.storage.atomic import write_file
from probebook.storage.runs import RunError
from probebook_book.runner.locations import book_root
from probebook_book.runner.locations import pages as notebooks
from probebook_book.site import BuildError, appendices, build_site
from probebook_book.site.build import publish
from probebook_book.site.quick import QuickRunError, add_quick_runs, quick_page

CODE = """from types import SimpleNamespace
report = SimpleNamespace(run=SimpleNamespace(files={"table.csv": b"a,b"}))
print('shown', committed)"""
SOLUTION = "<details><summary>Solution 1</summary>\n\n```python\n{}\n```\n\nSo.\n\n</details>"
DETAIL = "[A detail](../notebooks/words.ipynb#a-detail)"
FINISHED = {"end_time": "then", "duration": 61.2, "parameters": {"profile": "quick"}}


def notebook(path, cells, **metadata):
    path.parent.mkdir(parents=True, exist_ok=True)
    for cell in cells:
        cell.metadata.setdefault("tags", [])
    metadata |= nbformat.read(notebooks()["primer"], 4).metadata
    nbformat.write(new_notebook(cells=cells, metadata=metadata), path)
    return path


def quick_run(folder, record=FINISHED):
    outputs = [
        new_output("stream", name="stderr", text="a progress bar"),
        new_output("stream", name="stdout", text="a quick finding"),
    ]
    cells = [
        new_markdown_cell("# Title\n\nOpening. [More](#Appendix-A:-More)"),
        new_code_cell("1 / 0", outputs=outputs),
        new_markdown_cell("The end.\n\n## Exercises\n\n1. Try."),
        new_markdown_cell(SOLUTION, metadata={"tags": ["solution"]}),
    ]
    return notebook(folder / "words.ipynb", cells, papermill=record)


@pytest.fixture
def book(tmp_path):
    """A book with the real configuration, whose one page is given its chapter's committed run."""

    def book(solution="print('solved', 6 * 7)", prose="# Title\n\n[More](#Appendix-A:-More)"):
        root = tmp_path / "book"
        (root / "book" / "_static").mkdir(parents=True, exist_ok=True)
        for name in ("index", "one"):
            (root / "book" / f"{name}.md").write_text(f"# Page {name}\n\n{DETAIL}\n")
        config = yaml.safe_load((book_root() / "_config.yml").read_text())
        sphinx = config["sphinx"]["config"]
        del config["bibtex_bibfiles"], sphinx["bibtex_reference_style"]
        (root / "_config.yml").write_text(yaml.safe_dump(config))
        parts = [
            {"caption": "Part", "chapters": [{"file": "notebooks/words"}, {"file": "book/one"}]}
        ]
        contents = {"format": "jb-book", "root": "book/index", "parts": parts}
        (root / "_toc.yml").write_text(yaml.safe_dump(contents))
        cells = [
            new_markdown_cell(prose),
            new_code_cell("committed = None", metadata={"tags": ["parameters"]}),
            new_code_cell(CODE),
            new_markdown_cell(SOLUTION.format(solution), metadata={"tags": ["solution"]}),
            new_markdown_cell("# Appendix A: More\n\n[Back](words.ipynb)\n\n## A detail"),
            new_code_cell("report.run.files['late.csv'] = b'c'\nprint('appended to', committed)"),
        ]
        notebook(root / "notebooks" / "words.ipynb", cells)
        return root

    return book


@pytest.mark.built
def test_a_failing_solution_or_a_broken_reference_fails_the_build_and_keeps_the_site(
    book, tmp_path
):
    site = tmp_path / "site"
    write_file(tmp_path / "built" / "index.html", b"earlier")
    publish(tmp_path / "built", site)
    (site / "CNAME").write_text("earlier")
    build_site(site, book(), quick_run(tmp_path / "quick").parent)
    good = (site / "notebooks" / "words.html").read_text()
    assert (site / "CNAME").read_text() == "earlier"
    assert "shown words-ewt" in good and "../files/words/table.csv" in good
    assert (site / "files" / "words" / "table.csv").read_text() == "a,b"
    assert "solved 42" in BeautifulSoup(good, "html.parser").select_one("article details").text
    quick = (site / "notebooks" / "quick-words.html").read_text()
    assert "a quick finding" in quick and "61 seconds" in quick
    assert "a progress bar" not in quick and "Exercises" not in quick
    appendix = (site / "notebooks" / "words-appendix-a.html").read_text()
    assert "appended to words-ewt" in appendix and "Run it yourself" not in appendix
    assert "appended to" not in good and "../files/words/late.csv" in good
    for text, address in (
        (good, "words-appendix-a.html#appendix-a-more"),
        (quick, "words-appendix-a.html#appendix-a-more"),
        ((site / "book" / "one.html").read_text(), "../notebooks/words-appendix-a.html#a-detail"),
    ):
        assert BeautifulSoup(text, "html.parser").select(f"article p a[href='{address}']")
    for fault in ({"solution": "assert False"}, {"prose": "# Title\n\n[link](absent.md)"}):
        with pytest.raises(BuildError):
            build_site(site, book(**fault))
        assert (site / "notebooks" / "words.html").read_text() == good


def test_links_to_an_appendix_are_followed_and_no_others():
    pages = {
        page: part
        for name, path in notebooks().items()
        for page, part in appendices.split(name, nbformat.read(path, 4)).items()
    }
    moved = appendices.moved_headings(pages)
    assert moved["readability", "whose-sets-are-smaller"] == "readability-appendix-a"
    for page, part in pages.items():
        prose = "\n".join(cell.source for cell in part.cells if cell.cell_type == "markdown")
        assert "#Appendix" not in appendices.with_links_followed(prose, page, moved), page
    others = "[a](#harder-data) [b](primer.ipynb#whose-sets-are-smaller) [c](https://a.org/#b)"
    assert appendices.with_links_followed(others, "notebooks/readability", moved) == others


def test_a_folder_that_is_no_site_is_not_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    (tmp_path / ".buildinfo").write_text("Another project's site has one too.")
    with pytest.raises(RunError, match="no earlier site"):
        build_site(tmp_path)


def test_a_new_site_drops_old_pages_and_keeps_the_users_files_at_any_depth(tmp_path):
    site = tmp_path / "site"
    for name in ("old", "new"):
        write_file(tmp_path / name / "book" / f"{name}.html", b"page")
    publish(tmp_path / "old", site)
    (site / "book" / "mine.pdf").write_text("mine")
    publish(tmp_path / "new", site)
    assert {path.name for path in (site / "book").iterdir()} == {"mine.pdf", "new.html"}
    (site / "book" / "new.html").write_text("mine")
    with pytest.raises(RunError, match="has been edited"):
        build_site(site)


@pytest.mark.parametrize("change", [{"exception": True}, {"end_time": None}, {"parameters": {}}])
def test_only_a_finished_quick_run_is_published(change, tmp_path):
    with pytest.raises(QuickRunError, match="not a finished run"):
        quick_page(quick_run(tmp_path, FINISHED | change))


def test_a_folder_without_quick_runs_is_named(book, tmp_path):
    with pytest.raises(QuickRunError, match="absent holds no executed chapter"):
        add_quick_runs(tmp_path / "absent", book())


@pytest.mark.parametrize("chapter", notebooks())
def test_notebooks_are_committed_without_outputs(chapter):
    assert not any(cell.get("outputs") for cell in nbformat.read(notebooks()[chapter], 4).cells)
