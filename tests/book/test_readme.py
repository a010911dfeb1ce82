"""The README's figures are held against the data, and its commands against the code."""

import re
import shlex

import pandas as pd
import pytest
import typer

import probebook
from probebook.storage.runs import load_run
from probebook_book.catalogue import settings_of
from probebook_book.chapters.calibration.rates import outcomes
from probebook_book.chapters.readability.comparisons import VERDICTS
from probebook_book.chapters.sentiment import transfer
from probebook_book.chapters.sentiment.choices import best_layer
from probebook_book.chapters.words.statistics import Evidence
from probebook_book.cli import _parameters, app
from probebook_book.runner.locations import book_root, pages
from probebook_book.scorecard.table import tally, within_tolerance

DATA = book_root() / "data"
README = (book_root() / "README.md").read_text()
PREDICTIONS = "predictions.csv.gz"


def section(heading):
    return README.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def accuracy(run, column):
    table = load_run(DATA / run).table(PREDICTIONS)
    return (table[column] == table["label"]).mean()


def best_probe(run):
    tuning = load_run(DATA / run).table("tuning.csv").assign(backbone="pretrained")
    return f"layer{best_layer(tuning)}.own"


def scorecard():
    table = pd.read_csv(DATA / "scorecard.csv")
    yield f"{within_tolerance(table)} numbers agree"
    yield f"{tally(table['reproduces'])} comparable"
    yield f"{tally(table['claim_holds'])} claims are true as written"


def readability():
    runs = [DATA / "readability-mnist", *DATA.glob("readability-mnist-seeds/*")]
    ends = [load_run(run).table("verdicts.csv")["verdict"].iloc[-1] for run in runs]
    yield f"on {ends.count(VERDICTS['equivalent'])} of {len(ends)} vision transformers"


def sentiment():
    run = "sentiment-imdb-pretrained"
    yield f"sentiment at {accuracy(run, best_probe(run)):.1%}"
    yield f"counting words at {accuracy('sentiment-imdb-lexical', 'tfidf'):.1%}"
    yield f"model scores {accuracy('sentiment-imdb-finetuned', 'finetuned'):.1%}"
    probe, words = "sentiment-imdb-transfer/pretrained", "sentiment-imdb-transfer/lexical"
    for run, column, name in ((probe, best_probe(probe), "gets"), (words, "tfidf", "words")):
        both = transfer.correct(load_run(DATA / run).table(PREDICTIONS), column)["both"]
        yield f"{name} {both.mean():.1%}"


def words():
    run = load_run(DATA / "words-ewt")
    yield f"best from layer {Evidence(run).best_layer()}"
    rivals = run.table("rivals.csv").query("low > 0").set_index("layer")
    yield f"most selectively from layer {rivals['value'].idxmax()}"


def interventions():
    layers = load_run(DATA / "interventions-sst").table("layers.csv")
    worst = layers.query("model == 'pretrained'").groupby("concept")["cost"].max()
    yield f"DistilBERT up to {100 * worst['sentiment']:.1f} points"
    yield f"length up to {100 * worst['length']:.1f}"


def othello():
    accuracy = load_run(DATA / "othello").table("accuracy.csv").set_index("probe")["value"]
    yield f"reads {accuracy['colours.linear']:.1%} of an Othello board"
    yield f"{accuracy['owners.linear']:.1%} as mine and yours"


def atlas():
    verdicts = load_run(DATA / "atlas").table("verdicts.csv")
    read = verdicts.query("standing != 'unread'")["standing"]
    yield f"{verdicts['concept'].nunique()} concepts in {verdicts['model'].nunique()} models"
    yield f"enough in {(read == 'enough').sum()} of the {len(read)} audits"
    yield f"to fall short in {(read == 'more').sum() or 'none'}"


def calibration():
    for run, kind in {"calibration": "data sets with classes", "regression": "with contin"}.items():
        trials = load_run(DATA / f"{run}-verdicts").table("trials.csv.gz")
        wrong = outcomes(trials).query("outcome == 'wrong'")
        yield f"{wrong['value'] @ wrong['draws']:.0f} of {len(trials):,} {kind}"
        if run == "calibration":
            usual = trials.query("world == 'noise'")["usual"]
            yield f"in {(usual != 'not_detected').mean():.0%} of data sets"


def test_every_figure_among_the_findings_is_the_datas():
    findings = section("Findings")
    chapters = [scorecard, readability, sentiment, words, interventions, othello, atlas]
    chapters.append(calibration)
    for phrase in (phrase for chapter in chapters for phrase in chapter()):
        assert phrase in findings
        findings = findings.replace(phrase, "", 1)
    assert not re.search(r"\d", findings), "A figure is not checked."


@pytest.mark.parametrize("line", re.findall(r"^probebook (.+)$", README, re.M))
def test_a_command_has_the_options_that_it_is_given(line):
    name, *arguments = shlex.split(line, comments=True)
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    if name == "run":
        assert context.params["chapter"] in pages()
        given = _parameters(context.args, profile=context.params["profile"])
        settings_of(context.params["chapter"]).parse(given)
    else:
        assert context.params["out"] and not context.args


def test_its_functions_and_links_exist_and_it_leaves_out_no_chapter_or_page_of_the_guide():
    assert set(re.findall(r"`probebook\.(\w+)`", README)) <= set(probebook.__all__)
    linked = {book_root() / link for link in re.findall(r"\]\(([^)#]+)", README)}
    assert not [path for path in linked if not path.exists()]
    assert set(book_root().glob("book/guide/*.md")) <= linked
    named = set(re.findall(r"`([\w-]+)`", section("Chapters")))
    assert named == {name for name in pages() if not re.match("nonlinear-[2-5]", name)}
