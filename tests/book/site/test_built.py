"""Checks on what ``.ci/run`` has built: the site, and the quick runs."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from probebook import extract
from probebook.storage.runs import load_run
from probebook_book.datasets.imdb import load_imdb_sample
from probebook_book.runner.locations import book_root
from probebook_book.runner.locations import pages as notebooks

pytestmark = pytest.mark.built
SITE = book_root() / "_build" / "html"


def page(name):
    return BeautifulSoup((SITE / name).read_text(), "html.parser")


def quick_run(name):
    return load_run(Path(os.environ["PROBEBOOK_QUICK_RUNS"], name))


def test_every_asset_is_part_of_the_site():
    assets = [
        (file, tag.get("src") or tag["href"])
        for file in [*SITE.glob("book/**/*.html"), *SITE.glob("notebooks/*.html")]
        for tag in page(file).select("[src], link[rel=stylesheet], link[rel=preload]")
    ]
    assert any("mathjax" in address for _, address in assets)
    for file, address in assets:
        assert address.startswith("data:") or (file.parent / address.partition("?")[0]).is_file()
    for sheet in SITE.rglob("*.css"):
        assert not re.search(r"""(url\(|@import\s)['"]?(https?:)?//""", sheet.read_text()), sheet


@pytest.mark.parametrize("chapter", notebooks())
def test_a_page_shows_no_warning_and_no_missing_number(chapter):
    appendices = sorted(SITE.glob(f"notebooks/{chapter}-appendix-*.html"))
    parts = [page(file) for file in (f"notebooks/{chapter}.html", *appendices)]
    assert not any(html.select(".output.stderr") for html in parts)
    findings = " ".join(out.get_text(" ") for html in parts for out in html.select(".cell_output"))
    assert findings and not re.search(r"\bnan\b", findings)
    assert not re.search(r"/(tmp|home|root|work)/|site-packages|it/s\]", findings)
    if chapter.startswith("nonlinear"):
        assert "printed results reproduce to the digit" in findings


@pytest.mark.parametrize("chapter", notebooks())
def test_a_chapter_has_run_its_solutions_and_offers_its_files(chapter):
    html = page(f"notebooks/{chapter}.html")
    folds = [fold for fold in html.select("details") if fold.summary.text.startswith("Solution")]
    assert len(folds) >= 2 and all(fold.select(".cell_output") for fold in folds)
    downloads = {Path(link["href"]).suffix for link in html.select("#run-it-yourself a[download]")}
    assert {".ipynb", ".csv"} <= downloads
    assert f"probebook run {chapter}" in html.select_one("#run-it-yourself").text


@pytest.mark.parametrize("chapter", notebooks())
def test_a_chapter_opens_with_its_answer_and_a_figure_and_has_few_folds(chapter):
    article = page(f"notebooks/{chapter}.html").article
    opening = [tag.name for tag in article.select("div.answer, .cell_output img, h2")]
    assert opening[:3] == ["div", "img", "h2"] and "appear here" not in article.text
    assert len(article.select("details")) <= 4 and not article.select("details.hide")


@pytest.mark.parametrize("chapter", ["readability", "sentiment"])
def test_a_long_chapter_keeps_eight_figures_at_most_and_leads_to_its_appendices(chapter):
    article = page(f"notebooks/{chapter}.html").article
    assert 1 < len(article.select("div.caption")) <= 8
    linked = {link["href"].partition("#")[0] for link in article.select("p a[href*='-appendix-']")}
    assert linked == {file.name for file in SITE.glob(f"notebooks/{chapter}-appendix-*")} != set()


def test_the_front_page_answers_each_question_with_a_sentence_and_a_figure():
    cards = page("book/index.html").select(".sd-card")
    assert len(cards) == 10 and all(card.img and card.select(".sd-card-body p") for card in cards)


def test_no_committed_run_lacks_a_finding():
    summaries = {file: file.read_text("utf-8") for file in book_root().glob("data/**/summary.md")}
    assert summaries and not [file for file, text in summaries.items() if "run differs" in text]


def test_the_disputed_digits_are_shown_without_the_data_set():
    html = page("notebooks/readability.html")
    assert html.find(id="figure-disputed") and "LeCun, Cortes and Burges" in html.text


def test_every_link_of_the_scorecard_reaches_its_figure_or_table():
    links = {link["href"] for link in page("book/scorecard.html").select(".cell_output td a")}
    assert links == set("../" + pd.read_csv(book_root() / "data" / "scorecard.csv")["link"])
    pages = {file: page(f"book/{file}") for file in {link.partition("#")[0] for link in links}}
    for file, _, anchor in (link.partition("#") for link in links):
        assert pages[file].find(id=anchor), (file, anchor)


@pytest.mark.parametrize(
    "chapter", ["readability", "sentiment", "words", "interventions", "othello", "atlas", "audit"]
)
def test_a_quick_run_stands_beside_its_chapter(chapter):
    assert page(f"notebooks/{chapter}.html").select(f"article a[href='quick-{chapter}.html']")
    html = page(f"notebooks/quick-{chapter}.html")
    assert html.select(".cell_output img") and not html.select(".output.stderr")


def test_the_quick_readability_run_has_the_notes_files_and_learns():
    run = quick_run("readability")
    figures = """geometry_diagnostics head_accuracy_by_epoch nonlinear_gain_by_epoch
        gain_vs_linear_accuracy best_gain_vs_linear_error conformal_avg_set_size_by_epoch
        conformal_singleton_rate_by_epoch conformal_coverage_by_epoch"""
    tables = "head_results readability_metrics conformal_results conformal_examples pca_points"
    assert {f"figures/{name}.png" for name in figures.split()} <= run.files.keys()
    assert {"summary.md", *(f"{name}.csv" for name in tables.split())} <= run.files.keys()
    first, *_, last = run.table("verdicts.csv")["baseline_accuracy"]
    assert first < 0.8 < last


def test_the_quick_sentiment_run_ranks_pretraining_over_random_weights_over_chance():
    run = quick_run("sentiment")
    accuracy = run.table("layer_accuracy.csv").groupby("backbone")["own_accuracy"].mean()
    assert accuracy["pretrained"] > accuracy["random-0"] > 0.52
    assert (
        run.table("pooling.csv").query("layer == 0 and pooling == 'first'")["accuracy"].max() == 0.5
    )


def test_the_quick_sentiment_run_fine_tunes_and_scores_other_texts():
    run = quick_run("sentiment")
    assert run.table("finetuned/training.csv")["reviews"].sum() == 128
    assert run.table("finetuning.csv")["baseline"].tolist() == ["frozen", "tfidf", "bigrams"]
    elsewhere = run.table("transfer_accuracy.csv").set_index(["probe", "measure"])["accuracy"]
    assert elsewhere["pretrained.layer6", "sst"] > 0.5 and ("finetuned", "both") in elsewhere


def test_the_quick_words_run_finds_more_than_memory_in_the_pretrained_model_alone():
    run = quick_run("words")
    assert (run.table("gains.csv").query("words == 'all'")["low"] > 0).all()
    assert set(run.table("conditional.csv").query("adds")["backbone"]) == {"pretrained"}


def test_the_quick_interventions_run_finds_that_the_classifier_uses_sentiment_and_not_length():
    used = quick_run("interventions").table("layers.csv").query("verdict == 'used'")
    assert "finetuned" in set(used["model"]) and set(used["concept"]) == {"sentiment"}


def test_the_committed_probes_read_features_that_are_extracted_today():
    run = load_run(book_root() / "data" / "sentiment-imdb-pretrained")
    settings, probe = run.config["settings"], run.arrays("probes.safetensors")
    reviews = load_imdb_sample()[::400]
    Z = extract(reviews["text"], settings["model"], settings["max_length"])[:, 6]
    Z = (Z - probe["layer6.mean"]) / probe["layer6.scale"]
    logits = Z @ probe["layer6.own.coef"] + probe["layer6.own.intercept"]
    assert 0.8 < (Z**2).mean() < 1.2 and ((logits > 0) == reviews["label"]).mean() > 0.8


def test_the_quick_audit_finds_that_depth_makes_parity_linear():
    table = quick_run("audit").table("verdicts.csv").set_index("layer")
    assert table["verdict"]["overall"] == "linear" != table["verdict"]["0"]
