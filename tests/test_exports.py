import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import probebook
from probebook_book.runner.locations import book_root

NEED_A_MODEL = ("extract", "intervene", "steer")


@pytest.mark.parametrize("name", probebook.__all__)
def test_each_argument_is_documented_and_the_name_is_in_the_reference(name):
    exported = getattr(probebook, name)
    text = inspect.getdoc(exported).rpartition("Parameters\n")[2].partition("Examples\n")[0]
    for argument in inspect.signature(exported).parameters:
        assert re.search(rf"\b{argument}\b", text), argument
    assert f":: probebook.{name}\n" in (book_root() / "book/api.md").read_text()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.hub] * name.startswith(NEED_A_MODEL))
        for name in probebook.__all__
    ],
)
def test_the_example_runs(name):
    text = inspect.getdoc(getattr(probebook, name))
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, "", 0))
    assert result.attempted and not result.failed


def test_the_audit_cites_its_methods_as_the_book_does():
    own = Path(probebook.__file__).parent / "auditing" / "report" / "references.bib"
    book = (book_root() / "book" / "references.bib").read_text()
    assert all(entry in book for entry in own.read_text().strip().split("\n\n"))


def test_the_library_never_loads_the_book_and_loads_torch_only_for_extraction():
    script = """
import sys, probebook
probebook.audit
assert "probebook.auditing" in sys.modules and "probebook_book" not in sys.modules
import probebook.cli, probebook_book.runner.launch
assert "torch" not in sys.modules
probebook.extract
assert "torch" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
