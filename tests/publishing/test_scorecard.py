import io
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from myst_parser.mdit_to_docutils.base import default_slugify

from probebook.chapters.nonlinear import claims as nonlinear
from probebook.chapters.scoring import rules
from probebook.chapters.scoring.quoted import printed
from probebook.chapters.scoring.rows import Claim, Number, Row
from probebook.chapters.sentiment import claims as sentiment
from probebook.chapters.sentiment.evidence import load_language
from probebook.metrics.intervals import Estimate
from probebook.publishing import scorecard as table
from probebook.publishing import scorecard_page as page
from probebook.storage.locations import book_root
from probebook.storage.runs import RunError, load_run, save_run

DATA = book_root() / "data"
PREDICTIONS = "predictions.csv.gz"
DEEP_CLAIMS = ("helps at every layer", "Untrained blocks", "grows with depth")


@pytest.fixture(scope="module")
def rows():
    return table.all_rows()


@pytest.fixture
def data(tmp_path):
    """The committed data, less the run that takes a random model beyond layer 0."""
    for name in ("published", "nonlinear", "sentiment-imdb-pretrained", "sentiment-imdb-layer0"):
        shutil.copytree(DATA / name, tmp_path / name)
    return tmp_path


def fabricate(folder, accuracies, step=1):
    """A sentiment run whose probes have these accuracies at the first and the last layer."""
    run, rng = load_run(DATA / "sentiment-imdb-pretrained"), np.random.default_rng(0)
    reviews = run.table(PREDICTIONS)[["id", "label", "film"]][::step]
    probes = {}
    for layer, accuracy in enumerate(np.linspace(*accuracies, 7)):
        wrong = rng.permutation(len(reviews)) >= accuracy * len(reviews)
        probes |= {f"layer{layer}.{fit}": reviews["label"] ^ wrong for fit in ("own", "bootstrap0")}
        probes |= {f"layer{layer}.bootstrap{k}": reviews["label"] ^ wrong for k in range(1, 5)}
    run.put_table(PREDICTIONS, reviews.assign(**probes).astype(dict.fromkeys(probes, int)))
    run.put_table("bag_of_words.csv.gz", run.table("bag_of_words.csv.gz")[::50])
    save_run(run, folder)


def deep_rows(data):
    """The three numbers and the three claims that need a random model's deeper layers."""
    found = list(sentiment.rows(data))
    numbers = [row.number for row in found if row.number and row.number.kind == "random model"]
    claims = [r.claim for r in found if r.claim and any(t in r.claim.text for t in DEEP_CLAIMS)]
    return [number for number in numbers if "layer 6" in number.name], claims


def test_the_committed_file_is_what_the_runs_give_today(rows, monkeypatch):
    monkeypatch.setattr(table, "all_rows", lambda: rows)
    content = table.scorecard_csv()
    assert content.startswith(b"source,claim,published,ours,low,high,reproduces,claim_holds\n")
    today, committed = pd.read_csv(io.BytesIO(content)), pd.read_csv(DATA / "scorecard.csv")
    pd.testing.assert_frame_equal(committed, today, check_exact=False, rtol=1e-4, atol=2e-4)


def test_anyone_can_redo_the_verdicts_on_numbers_from_the_file():
    card = pd.read_csv(DATA / "scorecard.csv")
    assert card["claim"].is_unique and card[["reproduces", "claim_holds"]].notna().any(axis=1).all()
    assert card["published"].notna().equals(card["reproduces"].notna())
    tested = card[card["reproduces"].isin(["yes", "no"])]
    inside = tested["published"].between(tested["low"], tested["high"])
    assert inside.equals(tested["reproduces"] == "yes")


def test_every_published_figure_has_a_row(rows):
    prose = printed(DATA, "stated").query("quantity not in ['high accuracy', 'target coverage']")
    tables = {
        "nonlinear-probing": ("nonlinear", printed(DATA, "nonlinear")[["printed"]]),
        "linear-readability": ("readability", printed(DATA, "readability").drop(columns="epoch")),
        "distilbert-sentiment": ("sentiment", printed(DATA, "sentiment")[["accuracy"]]),
    }
    for source, (name, figures) in tables.items():
        scored = [row.number.printed for row in rows[source] if row.number]
        for figure in (*figures.to_numpy().ravel(), *prose[prose["source"] == name]["printed"]):
            if figure:
                assert figure in scored, (source, figure)
                scored.remove(figure)


def test_every_row_links_to_a_heading_and_has_a_stated_rule(rows):
    anchors = set()
    for path in book_root().glob("notebooks/*.ipynb"):
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown"]
        lines = [line for cell in cells for line in cell.source.splitlines()]
        anchors |= {f"{path.stem}#{default_slugify(x[3:])}" for x in lines if x.startswith("## ")}
    every = [row for part in rows.values() for row in part]
    assert {row.link for row in every} <= anchors
    assert {row.number.kind for row in every if row.number} == rules.RULES.keys()


def test_a_changed_digit_stops_an_exact_number_from_reproducing(data):
    def misses():
        found = (row.number for row in nonlinear.rows(data) if row.number)
        return [number.printed for number in found if number.reproduces != "yes"]

    assert misses() == []
    path = data / "published" / "nonlinear.csv"
    path.write_text(path.read_text().replace("0.496", "0.497").replace("False", "True"))
    assert misses() == ["0.497", "True"]


@pytest.mark.parametrize(("shift", "least", "most"), [(0, 0.93, 0.97), (0.03, 0, 0.01)])
def test_the_rule_for_shares_passes_faithful_repeats_and_not_shifted_ones(shift, least, most):
    pairs = np.random.default_rng(0).binomial(10_000, [0.9, 0.9 + shift], (2000, 2)) / 10_000
    numbers = [rules.compare_share("", f"{theirs:.4f}", ours, 10_000) for theirs, ours in pairs]
    assert least <= np.mean([number.reproduces == "yes" for number in numbers]) <= most


def test_the_rule_for_random_models_covers_a_new_seed_and_needs_their_spread_to():
    models, passes = np.random.default_rng(0).normal(0.77, 0.005, (1000, 6)), []
    for theirs, ours in zip(models[:, 0], models[:, 1:], strict=True):
        given = ("", f"{theirs:.5f}", "random model", ours.mean())
        spreads = (rules.Seeds(ours.std(ddof=1), 5, 5), None)
        passes.append([rules.compare(*given, seeds=s).reproduces == "yes" for s in spreads])
    with_seeds, without = np.mean(passes, axis=0)
    assert 0.93 < with_seeds < 0.97 and without < 0.05


def test_a_p_value_reproduces_by_its_z_score_and_the_sign_of_its_gain():
    def verdict(theirs, ours, gain):
        return rules.compare_p_value("", theirs, ours, gain).reproduces

    assert verdict("0.38", 0.02, gain=1) == "yes"
    assert verdict("0.38", 0.02, gain=-1) == verdict("0.38", 1e-5, gain=1) == "no"


def test_the_tolerance_ignores_the_gap_and_grows_with_rounding():
    close, far, rough = (rules.compare("", x, "gain", 0.1, 0.01) for x in ("0.110", "0.140", "0.1"))
    assert close.ours == far.ours and (close.reproduces, far.reproduces) == ("yes", "no")
    assert rough.ours.high - close.ours.high == pytest.approx(0.05 - 0.0005)


@pytest.mark.parametrize(
    ("low", "high", "above", "below", "near", "differs"),
    [
        (0.03, 0.05, "yes", "no", "no", "yes"),
        (0.01, 0.05, "yes", "no", "inconclusive", "yes"),
        (-0.01, 0.01, "inconclusive", "inconclusive", "yes", "inconclusive"),
        (-0.05, -0.03, "no", "yes", "no", "yes"),
    ],
)
def test_a_claim_needs_its_whole_interval(low, high, above, below, near, differs):
    estimate = Estimate((low + high) / 2, low, high)
    judges = (rules.above, rules.below, rules.near, rules.differs)
    assert [judge(estimate) for judge in judges] == [above, below, near, differs]


def test_a_missing_run_is_named(data):
    with pytest.raises(RunError, match="sentiment-imdb-random"):
        load_language(data)


@pytest.mark.parametrize(("last", "verdict"), [(0.751, "yes"), (0.92, "no")])
def test_the_rows_on_deep_layers_follow_the_random_run(data, last, verdict):
    fabricate(data / "sentiment-imdb-random", (0.774, last))
    numbers, claims = deep_rows(data)
    assert numbers[0].ours.value == pytest.approx(last, abs=1e-4)
    assert [each.reproduces for each in numbers] == [c.holds for c in claims] == [verdict] * 3


def test_runs_on_different_reviews_are_not_paired(data):
    fabricate(data / "sentiment-imdb-random", (0.7, 0.7), step=50)
    with pytest.raises(RunError, match="same reviews"):
        load_language(data)


def test_a_row_keeps_the_two_verdicts_apart_in_the_table_and_on_the_page():
    gain = Estimate(0.01, 0.005, 0.015)
    some = [
        Row(
            "a#b",
            rules.compare("Bits", "7", "exact", 7),
            Claim("[CLS]", "no", "Gain", gain, "points"),
        ),
        Row("a#c", Number("Depth", "0.5", "share", None, "Not run.")),
        Row("a#d", claim=Claim("Better", "yes", "Gain", gain)),
    ]
    card = table.tabulate({"source": some})
    assert card["reproduces"].tolist() == ["yes", "untested", ""]
    assert card["claim_holds"].tolist() == ["no", "", "yes"]
    assert card["claim"].tolist() == ["[CLS] (Bits)", "Depth. Not run.", "Better (Gain)"]
    expected = [[7, 7, 6.5, 7.5], [0.5, np.nan, np.nan, np.nan], [np.nan, 0.01, 0.005, 0.015]]
    np.testing.assert_array_equal(card[table.FIGURES], expected)
    assert table.tally(card["reproduces"]) == table.tally(card["claim_holds"]) == "1 of 2"

    (text, verdict), _ = page.claims_table(some).to_numpy()
    assert r"[\[CLS\]](../notebooks/a.ipynb#b)" in text and "+1.00 [+0.50, +1.50] points" in text
    assert verdict == "**no**" and "Bits: 7 in the source, which reproduces." in text
    assert "All 2 numbers" in (folded := page.folded_numbers(some)) and "Not run." in folded
