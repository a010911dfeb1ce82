"""The table in a real browser, as wide as a phone, and opened from a file."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from probebook.storage.runs import load_run
from probebook_book.chapters.atlas import records
from probebook_book.chapters.atlas.table_widget import table_widget
from probebook_book.runner.locations import book_root

pytestmark = pytest.mark.built
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def run():
    return load_run(book_root() / "data" / "atlas")


@pytest.fixture(scope="module")
def tab(run, tmp_path_factory):
    concepts, scans = (records.table(run, file) for file in (records.CONCEPTS, records.SCANS))
    concepts.loc[0, "question"] = MARKUP
    widget = table_widget(run.table("verdicts.csv").assign(gemma=np.nan), concepts, scans)
    style = (book_root() / "book" / "_static" / "book.css").read_text()
    file = tmp_path_factory.mktemp("atlas") / "table.html"
    file.write_text(f"<!doctype html><meta charset=utf-8><style>{style}</style>{widget}", "utf-8")
    program = next(filter(None, map(shutil.which, BROWSERS)))
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=program, args=QUIET), []
        tab = browser.new_page(viewport={"width": 340, "height": 800}, offline=True)
        tab.on("pageerror", errors.append)
        tab.goto(file.as_uri())
        yield tab
        assert errors == []
        browser.close()


def test_it_lists_every_concept_as_text_and_fits_the_screen(tab):
    tab.reload()
    assert tab.locator("summary").count() == 87 and not tab.locator("img").count()
    assert MARKUP in tab.locator("summary").first.inner_text()
    assert tab.locator(".rows").evaluate("rows => rows.scrollWidth <= rows.clientWidth")


def test_a_search_leaves_the_rows_that_match(tab):
    tab.reload()
    tab.fill("input", "Word Pairs")
    assert tab.locator("summary:visible").count() == 21
    assert tab.get_by_role("status").inner_text() == "21 of 87 concepts"


def test_a_heading_sorts_by_the_measure_that_is_shown(tab, run):
    tab.reload()
    tab.select_option("select", "lead")
    tab.get_by_role("button", name="SmolLM2").press("Enter")
    cells = tab.locator("summary > :nth-child(5)").all_inner_texts()
    leads = run.table("verdicts.csv").query("model.str.contains('SmolLM2')")["lead"]
    shown = [float(cell.replace("−", "-")) for cell in cells]
    assert shown == pytest.approx(sorted(100 * leads, reverse=True), abs=0.051)


def test_a_row_opens_the_curves_of_each_model_and_pooling(tab):
    tab.reload()
    tab.locator("summary").nth(1).press("Enter")
    tab.wait_for_selector("svg")
    lines = tab.locator("polyline").evaluate_all("all => all.map(each => each.points.length)")
    assert lines == [7] * 6 + [31] * 2
