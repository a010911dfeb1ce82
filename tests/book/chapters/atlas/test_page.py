import pandas as pd
import pytest

from probebook.storage.runs import Run
from probebook_book.chapters.atlas import checks, records
from probebook_book.chapters.atlas.chapter import tables


@pytest.fixture(scope="module")
def verdicts(page):
    return tables(page.run)["verdicts.csv"].set_index(["model", "concept"])


def test_each_concept_is_found_where_it_was_planted_and_ruled_rightly(verdicts):
    seeing = verdicts.loc["seeing"]
    expected = {"NA": "unread", "shapes/bent": "more", "shapes/line": "enough"}
    assert seeing["standing"].to_dict() == expected
    assert seeing[["pooling", "layer"]][1:].to_numpy().tolist() == [["mean", 1]] * 2
    assert seeing["family"].tolist() == ["NA", "shapes", "shapes"]


def test_an_added_model_joins_the_run(page, verdicts):
    assert page.run.config["settings"]["models"] == ["seeing", "blind"]
    assert verdicts.loc["blind", "standing"].tolist() == ["unread"] * 3


def test_only_a_nonlinear_verdict_is_repeated_and_on_texts_that_are_new(page):
    (row,) = records.table(page.run, records.REPEATS).itertuples()
    assert (row.concept, row.verdict, row.unused) == ("shapes/bent", "nonlinear", 300)
    assert row.gain_low > 0


def test_tfidf_reads_a_minus_sign_that_the_blind_model_cannot(verdicts):
    assert verdicts.loc[("blind", "shapes/line"), "against_tfidf"] == "worse"


def test_copies_cross_the_published_split_alone(page):
    splits = records.table(page.run, records.SPLITS).set_index("concept")
    assert (splits["together_seen"] == 0).all() and (splits.loc["NA", "random_seen"] > 0.7).all()


def test_no_record_holds_a_text(page, concepts):
    text = pd.read_csv(concepts / "NA.csv")["prompt"][0]
    assert not any(text.encode() in content for content in page.run.contents().values())


@pytest.mark.parametrize(
    ("column", "value", "check"),
    [
        ("verdict", "linear", checks._audits),
        ("gap_low", 0.3, checks._audits),
        ("linear", 0.9, checks._audits),
        ("layer", 2, checks._choices),
    ],
)
def test_verify_catches_an_altered_audit(page, column, value, check):
    run = Run(page.run.config, dict(page.run.files))
    assert not list(check(run, "atlas"))
    audits = records.table(run, records.AUDITS)
    audits.loc[audits["verdict"] == "nonlinear", column] = value
    run.put_table(records.AUDITS, audits)
    assert any("shapes/bent" in line for line in check(run, "atlas"))
