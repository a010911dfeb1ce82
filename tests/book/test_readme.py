"""The README's findings are typed, so each of their figures is held against the data."""

import re

import pandas as pd

from probebook.metrics.intervals import proportion
from probebook.storage.runs import load_run
from probebook_book.chapters.calibration.rates import outcomes
from probebook_book.chapters.words.statistics import Evidence
from probebook_book.reporting.report import in_points
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.locations import book_root
from probebook_book.scorecard.table import tally

DATA = book_root() / "data"
GAIN = "{delta:+.2f} [{low:+.2f}, {high:+.2f}] points"


def scorecard():
    table = pd.read_csv(DATA / "scorecard.csv")
    yield f"{tally(table['reproduces'])} comparable numbers reproduce"
    yield f"{tally(table['claim_holds'])} are true as written"
    yield f"{(table['reproduces'] == 'not comparable').sum()} more cannot be compared"


def readability():
    harder = {"fashion-mnist": "on Fashion-MNIST, {}", "cifar10": "on CIFAR-10, {}"}
    for name, words in ({"mnist": "adds {}"} | harder).items():
        last = in_points(load_run(DATA / f"readability-{name}").table("verdicts.csv")).iloc[-1]
        assert (last["verdict"] == "inconclusive") == (name in harder)
        yield words.format(GAIN.format(**last))
        if name == "mnist":
            yield f"linear head scores {last['baseline_accuracy']:.2%}"
    further = [
        load_run(run).table("verdicts.csv") for run in DATA.glob("readability-mnist-seeds/*")
    ]
    ahead = sum(table["verdict"].iloc[-1] == "nonlinear is better" for table in further)
    yield f"On {ahead} of {len(further)} further MNIST backbones"


def sentiment():
    page = run_visible_cells("sentiment", "transfer_tests", committed="sentiment-imdb")
    last = page["curve"].query("backbone == 'pretrained'").iloc[-1]
    assert page["best"] == last["layer"]
    yield "last layer at {own_accuracy:.1%} [{own_low:.1%}, {own_high:.1%}]".format(**last)
    lead = in_points(page["tests"]).query("question == 'pretraining'").iloc[-1]
    yield f"{GAIN.format(**lead)} against the same model with random weights"
    gains = in_points(page["contest"]).set_index("baseline")
    yield f"{GAIN.format(**gains.loc['tfidf'])} against TF-IDF on the same tokens"
    yield f"{GAIN.format(**gains.loc['bigrams'])} against TF-IDF with bigrams"
    tuned = page["finetuned"].table("accuracy.csv").set_index("measure").loc["imdb"]
    yield "model scores {accuracy:.1%} [{low:.1%}, {high:.1%}]".format(**tuned)
    cost = in_points(page["cost"]).set_index("baseline").loc["frozen"]
    yield f"{GAIN.format(**cost)} against the frozen probe"
    tests = in_points(page["transfer_tests"]).set_index(["baseline", "measure"])
    pairs = tests.loc["tfidf", "both"]
    both = page["elsewhere"].query("measure == 'both'").set_index("probe")["accuracy"]
    yield f"{both[pairs['probe']]:.1%} of such pairs, and TF-IDF in {both['tfidf']:.1%}"
    yield f"a lead of {GAIN.format(**pairs)}"


def words():
    run = load_run(DATA / "words-ewt")
    best = Evidence(run).best_layer()
    scores = run.table("accuracy.csv").query("words == 'all'").set_index(["backbone", "layer"])
    yield f"tags {scores['value']['pretrained', best]:.1%} of the English"
    yield f"layer {best}, and each word's most frequent tag {scores['value']['none', 0]:.1%}"
    last = run.table("rivals.csv").iloc[-1]
    yield "larger, by {:.1f} [{:.1f}, {:.1f}] points".format(*100 * last[["value", "low", "high"]])


def calibration():
    trials = load_run(DATA / "calibration-verdicts").table("trials.csv.gz")
    for world, words in {"noise": "of data sets of plain noise", "layers": "when it may"}.items():
        usual = trials["usual"][trials["world"] == world]
        yield f"{proportion(usual != 'not_detected'):.0%} {words}"
    wrong = outcomes(trials).query("outcome == 'wrong_without_warning'")
    yield f"Over {len(wrong)} kinds"
    yield f"warning in {wrong['value'] @ wrong['draws']:.0f} of {len(trials):,} data sets"
    trials = load_run(DATA / "regression-verdicts").table("trials.csv.gz")
    wrong = outcomes(trials).query("outcome == 'wrong_without_warning'")
    yield f"continuous targets in {wrong['value'] @ wrong['draws']:.0f} of {len(trials):,}"


def interventions():
    layers = load_run(DATA / "interventions-sst").table("layers.csv")
    for concept, words in {"sentiment": "answers", "length": "length"}.items():
        own = layers.query(f"model == 'pretrained' and concept == '{concept}'")
        worst = 100 * own.loc[own["cost"].idxmax(), ["cost", "cost_low", "cost_high"]]
        yield "{} {:.1f} [{:.1f}, {:.1f}]".format(words, *worst)


def test_every_figure_among_the_findings_is_the_datas():
    readme = (book_root() / "README.md").read_text()
    findings = " ".join(readme.partition("## Findings")[2].partition("\n## ")[0].split())
    findings = findings.replace("−", "-")
    chapters = (scorecard, readability, sentiment, words, calibration, interventions)
    for phrase in (*(phrase for chapter in chapters for phrase in chapter()), "95% intervals"):
        assert phrase in findings
        findings = findings.replace(phrase, "", 1)
    assert not re.search(r"\d", findings), "A figure is not checked."
