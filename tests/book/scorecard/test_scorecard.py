import ast
import io
import re
import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest

from probebook.metrics.intervals import Estimate
from probebook.storage.runs import RunError, load_run, save_run
from probebook_book.chapters.nonlinear import claims as nonlinear
from probebook_book.chapters.sentiment import claims as sentiment
from probebook_book.chapters.sentiment.evidence import load_language
from probebook_book.runner.locations import book_root
from probebook_book.scorecard import page as page
from probebook_book.scorecard import table as table
from probebook_book.scoring import rules
from probebook_book.scoring.rows import Claim, Count, Judgement, Number, Row
from probebook_book.site import appendices

DATA = book_root() / "data"
PREDICTIONS = "predictions.csv.gz"
DEEP_CLAIMS = ("at the last layer", "untrained blocks")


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


def claim(rows, words):
    (found,) = (
        r.claim for part in rows.values() for r in part if r.claim and words in r.claim.text
    )
    return found


def anchors(path):
    """A link for each name that a chapter gives to a figure or a table."""
    for name, part in appendices.split(path.stem, nbformat.read(path, 4)).items():
        code = "\n".join(cell.source for cell in part.cells if cell.cell_type == "code")
        if "report_reproduction(report" in code:
            yield f"{name}#table-printed"
        for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
            kind = getattr(call.func, "attr", "")
            given = [*call.args[2:3], *(each.value for each in call.keywords if each.arg == "name")]
            for each in given if kind in ("figure", "table") else ():
                if isinstance(each, ast.Constant):
                    yield f"{name}#{kind}-{each.value}"
        if "for name, each in harder.items()" in code:  # It names a table after each data set.
            yield f"{name}#table-cifar10"


def test_the_committed_file_is_what_the_runs_give_today(rows, monkeypatch, tmp_path):
    monkeypatch.setattr(table, "all_rows", lambda data: rows)
    content = table.write_scorecard(tmp_path).read_bytes()
    assert content.startswith(b"source,claim,published,ours,low,high,reproduces,claim_holds,")
    today, committed = pd.read_csv(io.BytesIO(content)), pd.read_csv(DATA / "scorecard.csv")
    pd.testing.assert_frame_equal(committed, today, check_exact=False, rtol=1e-4, atol=2e-4)


def test_an_edited_scorecard_is_named_by_row(rows, monkeypatch, tmp_path):
    monkeypatch.setattr(table, "all_rows", lambda data: rows)
    card = pd.read_csv(DATA / "scorecard.csv")
    row = card.index[card["claim_holds"] == "no"][0]
    card.loc[row, "claim_holds"] = "yes"
    card.to_csv(tmp_path / "scorecard.csv", index=False)
    (line,) = table.check_scorecard(tmp_path).details
    assert line.startswith(f"{tmp_path.name}/scorecard.csv row {row + 1} ")
    assert line.endswith("claim_holds is yes, recomputed no")


def test_anyone_can_redo_the_verdicts_on_numbers_from_the_file():
    card = pd.read_csv(DATA / "scorecard.csv")
    assert card["claim"].is_unique and card[["reproduces", "claim_holds"]].notna().any(axis=1).all()
    assert card["published"].notna().equals(card["reproduces"].notna())
    tested = card[card["reproduces"].isin(["yes", "no"])]
    inside = tested["published"].between(tested["low"], tested["high"])
    assert inside.equals(tested["reproduces"] == "yes")
    apart = card.query("reproduces == 'not comparable'")
    assert apart["evidence"].str.contains("measurably differs").all()


def test_sizes_and_figures_that_follow_from_others_are_not_scored(rows):
    names = [row.number.name for part in rows.values() for row in part if row.number]
    derived = "selectivity|compression|negative|Lead|[Gg]ain\\b|[Ee]rror|Coverage|reviews|Width"
    assert not [name for name in names if re.search(derived, name)]
    assert len(rows["distilbert-sentiment"]) > 4 == sum("accuracy, layer" in n for n in names)


def test_every_row_has_a_place_a_stated_rule_and_a_figure_or_table(rows):
    links = {link for path in book_root().glob("notebooks/*.ipynb") for link in anchors(path)}
    every = [row for part in rows.values() for row in part]
    assert not {row.link for row in every} - links
    assert "readability#table-verdicts" in links and "readability#table-doubt" not in links
    assert all(row.where for row in every)
    assert {row.number.kind for row in every if row.number} == rules.RULES.keys()


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        ("linear SVM is the best", "yes"),
        ("over logistic regression are significant", "yes"),
        ("cᵀEw/T", "yes"),
        ("fitted linear probe stays at chance", "yes"),
        ("rank score that it defines", "no"),
        ("always scores at least", "no"),
        ("capacity always lifts", "no"),
        ("without a control task", "partly"),
    ],
)
def test_a_claim_is_judged_as_its_source_makes_it(rows, words, verdict):
    assert claim(rows, words).as_written.verdict == verdict


@pytest.mark.parametrize(
    ("words", "verdict", "count"),
    [
        ("improve on logistic regression", "yes", "ahead in 5 of 5, significantly in 1"),
        ("linear SVM is the best", "partly", "ahead in 1 of 5, significantly in 0"),
        ("remove little", "partly", "below the margin in 4 of 5, significantly in 4"),
    ],
)
def test_our_runs_are_held_to_the_standard_of_the_sources(rows, words, verdict, count):
    carried = claim(rows, words).carries_over
    assert (carried.verdict, str(carried.count)) == (verdict, count)


@pytest.mark.parametrize("gain", [0.001, 0, -0.001])
def test_one_value_gets_one_verdict_in_both_columns(gain):
    ours = rules.AHEAD.over([("inconclusive", gain)], "run", "{}", str)
    assert ours.verdict == rules.AHEAD.judge(gain, "").verdict == ("yes" if gain > 0 else "no")


@pytest.mark.parametrize(
    ("words", "margin"),
    [("remove little", "0.2 points"), ("no meaningfully smaller", "0.02"), ("cᵀEw/T", "2%")],
)
def test_a_row_states_the_margin_that_decides_it(rows, words, margin):
    card = table.tabulate(rows).set_index("claim")
    assert margin in card["evidence"][claim(rows, words).sentence]


def test_a_changed_digit_stops_an_exact_number_from_reproducing(data):
    def misses():
        found = (row.number for row in nonlinear.rows(data) if row.number)
        return [number.printed for number in found if number.reproduces != "yes"]

    assert misses() == []
    path = data / "published" / "nonlinear.csv"
    path.write_text(path.read_text().replace("0.496", "0.497").replace("False", "True"))
    assert misses() == ["0.497", "True"]


@pytest.mark.parametrize(
    ("count", "shift", "least", "most"),
    [(3, 0, 0.93, 0.97), (5, 0, 0.93, 0.97), (5, 0.12, 0, 0.02)],
)
def test_the_rule_for_backbones_passes_one_more_and_not_a_shifted_one(count, shift, least, most):
    drawn = np.random.default_rng(0).normal(0.8, 0.015, (1000, 1 + count))
    numbers = [rules.compare_backbones("", f"{row[0] + shift:.4f}", row[1:]) for row in drawn]
    assert least <= np.mean([number.reproduces == "yes" for number in numbers]) <= most


def test_one_backbone_gives_no_tolerance():
    with pytest.raises(ValueError, match="two or more, not 1"):
        rules.compare_backbones("", "0.9", [0.9])


def test_the_rule_for_random_models_covers_a_new_seed_and_needs_their_spread_to():
    models, passes = np.random.default_rng(0).normal(0.77, 0.005, (1000, 6)), []
    for theirs, ours in zip(models[:, 0], models[:, 1:], strict=True):
        given = ("", f"{theirs:.5f}", "random model", ours.mean())
        spreads = (rules.Seeds(ours.std(ddof=1), 5, 5), None)
        passes.append([rules.compare(*given, seeds=s).reproduces == "yes" for s in spreads])
    with_seeds, without = np.mean(passes, axis=0)
    assert 0.93 < with_seeds < 0.97 and without < 0.05


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["yes", "yes"], "yes"),
        (["yes", "no"], "partly"),
        (["no", "inconclusive"], "inconclusive"),
        (["no", "no"], "no"),
    ],
)
def test_a_verdict_over_runs_needs_all_of_them(verdicts, expected):
    judgement = rules.across(list(zip(verdicts, (2, 1), strict=True)), "run", "From {}.", str)
    assert (judgement.verdict, judgement.evidence) == (expected, "From 1 to 2.")
    assert str(judgement.count) == f"{verdicts.count('yes')} of 2 runs"


def test_a_difference_takes_each_end_from_the_errors_that_reach_it():
    gap = rules.difference(Estimate(10, 7, 15), Estimate(1, -11, 5))
    assert gap == Estimate(9, 9 - 5, 9 + 13)


def test_the_tolerance_ignores_the_gap_and_grows_with_rounding():
    close, far, rough = (
        rules.compare("", x, "pretrained model", 0.1, 0.01) for x in ("0.110", "0.140", "0.1")
    )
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
    found = list(sentiment.rows(data))
    (number,) = (
        r.number for r in found if r.number and r.number.name == "Random accuracy, layer 6"
    )
    claims = [claim({"post": found}, words) for words in DEEP_CLAIMS]
    assert number.ours.value == pytest.approx(last, abs=1e-4) and number.reproduces == verdict
    assert [each.carries_over.verdict for each in claims] == [verdict] * 2
    # Whatever our run shows, the post has reported its own run truly.
    assert [each.as_written.verdict for each in claims] == ["yes"] * 2


def test_runs_on_different_reviews_are_not_paired(data):
    fabricate(data / "sentiment-imdb-random", (0.7, 0.7), step=50)
    with pytest.raises(RunError, match="same reviews"):
        load_language(data)


@pytest.fixture
def some():
    gain = Estimate(0.01, 0.005, 0.015)
    own = Judgement("yes", "Its own.")
    carried = Judgement("no", "Ours.", gain, Count(0, 3, "backbone"))
    return [
        Row("Part 1", "a#table-b", claim=Claim("[CLS] wins", own, carried, "By 1 point.")),
        Row("Part 1", "a#table-b", rules.compare("Bits", "7", "exact", 7)),
        Row("Part 2", "a#table-c", Number("Depth", "0.02", "backbone", gain, False, "Unknown.")),
        Row("Part 3", "a#table-d", claim=Claim("ρ < 1", Judgement("yes", "So.", gain))),
        Row("Part 4", "a#table-e", claim=Claim("pigs fly", Judgement("no", "None did."))),
        Row("Part 5", "a#table-f", claim=Claim("fish sing", Judgement("untested", "No fish."))),
    ]


def test_the_table_keeps_the_three_verdicts_apart(some):
    card = table.tabulate({"source": some})
    assert card["reproduces"].tolist() == ["", "yes", "not comparable", "", "", ""]
    assert card["claim_holds"].tolist() == ["yes", "", "", "yes", "no", "untested"]
    assert card["carries_over"].tolist() == ["no", "", "", "", "", ""]
    assert card["claim"].tolist()[:5] == ["[CLS] wins", "Bits", "Depth", "ρ < 1", "Pigs fly"]
    expected = [[np.nan, 0.01, 0.005, 0.015], [7, 7, 6.5, 7.5], [0.02, 0.01, 0.005, 0.015]]
    np.testing.assert_array_equal(card[table.FIGURES][:3], expected)
    assert card.loc[0, "shown_in":].tolist() == [
        "0 of 3 backbones",
        "Its own. Ours. By 1 point.",
        "Part 1",
        "notebooks/a.html#table-b",
    ]
    assert [table.tally(card[name]) for name in table.VERDICTS] == ["1 of 1", "2 of 3", "0 of 1"]


def test_a_miss_that_is_not_comparable_still_counts_among_all_numbers(some):
    assert table.within_tolerance(table.tabulate({"source": some})) == "1 of 2"
    folded = page.folded_numbers(some)
    assert "All 2 numbers" in folded and "**outside**<br>*not comparable* (1)" in folded
    assert "\n1. Unknown." in folded


def test_the_page_links_each_claim_to_our_evidence_and_states_its_margin(some):
    (text, written, carried), (symbols, *_), *_ = page.claims_table(some).to_numpy()
    assert text.split("<br>") == [
        "**[CLS] wins.** *Part 1.*",
        "In the source: Its own.",
        '<a href="../notebooks/a.html#table-b">In our runs</a>: Ours.',
        "By 1 point.",
    ]
    assert (written, carried) == ("yes", "**no**<br>0 of 3 backbones") and "ρ &lt; 1" in symbols


def test_prose_on_a_source_must_name_every_claim_that_is_not_a_yes_with_its_verdict(some):
    def false(written, carried):
        conditions = page.as_described(some, written, carried)
        return [words for words, holds in conditions.items() if not holds]

    written, carried = {"pigs": "no", "fish": "untested"}, {"wins": "no"}
    assert false(written, carried) == []
    assert false(written, {}) == ["[CLS] wins (carries_over)"]
    assert false(written | {"pigs": "partly"}, carried) == ["pigs (as_written)"]
    assert false(written | {"ρ": "no"}, carried) == ["ρ (as_written)"]
