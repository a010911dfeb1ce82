import nbformat
import pytest

from probebook_book.reporting import cards
from probebook_book.reporting.report import Report
from probebook_book.runner.cells import run_cell
from probebook_book.runner.locations import pages


@pytest.fixture
def execute_here(monkeypatch):
    """``launch.execute`` without a kernel of its own. Figures are built, but not rendered."""
    monkeypatch.setattr(Report, "figure", lambda *_, **__: None)
    monkeypatch.setattr(cards, "card", lambda *_, **__: None)

    def execute(chapter, parameters, out, settings=None):
        names = {"__name__": "__main__"}
        for cell in nbformat.read(pages()[chapter], 4).cells:
            if cell.cell_type == "code":
                run_cell(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names |= parameters | {"out_dir": str(out)}

    return execute
