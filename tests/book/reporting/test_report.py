import re
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from nbconvert.filters import markdown2html

from probebook.storage.runs import new_run
from probebook_book.reporting.report import FOR_THE_SITE, ProseError, Report
from probebook_book.runner.locations import book_root


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(
        "probebook_book.reporting.report.display", lambda item, **_: outputs.append(item)
    )
    return outputs


def test_a_figure_keeps_its_number_when_its_cell_is_rerun(shown):
    report = Report(new_run("primer", {}), "Title")
    for name in ("a", "b", "a", None, None):
        report.figure(Figure((1, 1)), "Nothing", name, caption="Words.")
    assert [each.data for each in shown[1::2]] == [
        f'<div class="caption">\n\n**Figure {number}.** Words.\n\n</div>'
        for number in (1, 2, 1, 3, 3)
    ]


def test_the_description_reaches_the_page_as_it_was_written(shown):
    description = 'The probe\'s "error" < 1'
    Report(new_run("primer", {}), "Title").figure(Figure((1, 1)), description)
    (forms,) = shown
    image = BeautifulSoup(forms["text/html"], "html.parser").img
    assert image["alt"] == description and image["src"].endswith(forms["image/png"])


def test_a_named_figure_or_table_can_be_linked_to_and_leaves_the_summary_plain(shown):
    report = Report(new_run("primer", {}), "Title")
    report.figure(Figure((1, 1)), "Nothing", "kept")
    report.figure(Figure((1, 1)), "Nothing", "shown", keep=False)
    report.table(pd.DataFrame({"a": ["1"]}), name="counts")
    report.save(None)
    page = shown[0]["text/html"] + shown[1]["text/html"] + shown[2].data
    anchors = [tag["id"] for tag in BeautifulSoup(page, "html.parser").select("[id]")]
    assert anchors == ["figure-kept", "figure-shown", "table-counts"]
    assert report.run.files.keys() == {"figures/kept.png", "summary.md"}
    assert b"<div" not in report.run.files["summary.md"]


@pytest.mark.parametrize(
    "name",
    ["out-1", "a`<b>bold<b>`", "`` *a* [b](c) &lt;", "a\n\n<h1>b", "$a$ \\ | -1 < 2", "_a_ _b_`"],
)
def test_what_a_user_named_stays_text_on_the_page(shown, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    report = Report(new_run("primer", {}), "Title")
    report.finding("It reads {{ model | code }} well.", model=name)
    report.save(Path(name))
    assert len(shown) == 2
    for output in shown:
        page = BeautifulSoup(markdown2html(output.data), "html.parser")
        assert [tag.name for tag in page.find_all()] == ["p", "code"]
        assert page.code.text == name


def test_no_finding_quotes_a_free_parameter_without_the_code_filter():
    names = "model|revision|file|test|out_dir|label|text|image|group|split|control|template"
    free = rf"(settings|given)\.({names})\b"
    quoting = [
        quoted
        for notebook in book_root().glob("notebooks/*.ipynb")
        for quoted in re.findall(r"\{\{ .*? \}\}", notebook.read_text(encoding="utf-8"))
        if re.search(free, quoted)
    ]
    assert quoting and [each for each in quoting if not each.endswith("| code }}")] == []


def test_the_answer_and_its_figure_fill_the_place_that_was_held(monkeypatch):
    places = {}

    def show(item, display_id=None, update=False, **_):
        assert update == (display_id in places)
        places[display_id or len(places)] = getattr(item, "data", item)

    monkeypatch.setattr("probebook_book.reporting.report.display", show)
    report = Report(new_run("primer", {}), "Title")
    report.open_with_answer()
    report.figure(Figure((1, 1)), "Later", caption="Second.")
    report.finding("Evidence.")
    report.answer("It is {{ value }}.", value=-1)
    report.figure(Figure((1, 1)), "Opening", caption="First.", opening=True)
    report.save(None)
    answer, figure, caption, _, other, _ = places.values()
    assert "It is −1." in answer and figure["text/plain"] == "Opening"
    assert "**Figure 1.** First." in caption and "**Figure 2.** Second." in other
    assert report.run.files["summary.md"].decode() == "# Title\n\nIt is −1.\n\nEvidence.\n"


def test_a_finding_whose_words_are_false_gives_way_or_fails_the_site(monkeypatch):
    report = Report(new_run("toy", {}), "Title")
    report.finding("It beats {{ n }} rivals.", n=3, relies_on={"beats": True})
    false = {"relies_on": {"beats": True, "all": False}, "see": "the table of gains"}
    report.finding("It beats all {{ n }} rivals.", n=3, **false)
    report.save(None)
    assert report.run.files["summary.md"].decode().split("\n\n")[1:] == [
        "It beats 3 rivals.",
        "This run differs from the book's here: see the table of gains.\n",
    ]
    monkeypatch.setenv(FOR_THE_SITE, "1")
    with pytest.raises(ProseError, match="does not bear out 'all'"):
        report.answer("It beats all {{ n }} rivals.", n=3, **false)
