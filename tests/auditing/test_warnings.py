import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from probebook import audit
from probebook.cli import app
from probebook_book.chapters.calibration.worlds import WORLDS


def kinds(result):
    return [warning.partition(":")[0] for warning in result.warnings]


def pairs():
    rng, pair, y = np.random.default_rng(0), np.arange(300) // 2, np.arange(300) % 2
    Z = rng.normal(size=(150, 128))[pair] + 0.05 * rng.normal(size=(300, 128))
    Z[:, 0] += 0.5 * y
    return Z, y, pair


def test_split_pairs_are_warned_of_and_never_not_detected():
    Z, y, pair = pairs()
    result = audit(Z, y)
    assert result.verdict == "inconclusive" and kinds(result)[0] == "Far below chance"
    assert "--group" in result.warnings[0] and result.warnings[0] in repr(result)
    assert audit(Z, y, pair).warnings == []


def test_a_test_part_with_the_opposite_rule_is_far_below_chance():
    Z, split = np.random.default_rng(0).normal(size=(600, 3)), np.repeat(["train", "test"], 300)
    result = audit(Z, (Z[:, 0] > 0) ^ (split == "test"), split=split)
    assert result.verdict == "inconclusive" and kinds(result) == ["Far below chance"]


def test_near_copies_are_warned_of_until_they_are_grouped():
    rng, origin = np.random.default_rng(0), np.tile(np.arange(150), 3)
    Z = rng.normal(size=(150, 8))[origin] + 0.05 * rng.normal(size=(450, 8))
    y = rng.integers(0, 2, 150)[origin]
    assert kinds(audit(Z, y)) == ["Near copies"]
    assert audit(Z, y, origin).warnings == []


def test_drift_is_warned_of_and_blocks_remove_the_finding():
    examples = WORLDS["drift"].draw(np.random.default_rng(0)).examples
    loose, blocked = (audit(examples.Z, examples.y, g) for g in (None, np.arange(1000) // 100))
    assert kinds(loose) == ["Drift"] and loose.verdicts["linear_low"][0] > 0.5
    assert blocked.verdict in ("inconclusive", "not_detected")


def test_a_file_that_is_sorted_by_label_keeps_its_verdict():
    Z = np.random.default_rng(0).normal(size=(1000, 4))
    y = Z[:, 0] > 0
    order = np.argsort(y, kind="stable")
    for result in (audit(Z, y), audit(Z[order], y[order])):
        assert (result.verdict, result.warnings) == ("linear", [])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_cauchy((400, 4)),
        lambda rng: rng.integers(0, 4, (400, 4)).astype(float),
        lambda rng: (
            rng.normal(size=(5, 4))[rng.integers(0, 5, 400)] + rng.normal(0, 0.05, (400, 4))
        ),
    ],
    ids=["heavy tails", "categories", "a few tight clusters"],
)
def test_clean_data_of_odd_shapes_gets_no_warning(draw):
    Z = draw(np.random.default_rng(0))
    assert audit(Z, Z[:, 0] > np.median(Z[:, 0])).warnings == []


def test_warnings_lead_the_terminal_and_the_report_and_name_the_column(tmp_path):
    Z, y, pair = pairs()
    column = "<b>pair_id"
    table = pd.DataFrame(Z).add_prefix("z").assign(label=y, **{column: pair})
    table.to_csv(tmp_path / "data.csv", index=False)
    words = ["audit", str(tmp_path / "data.csv"), "--out", str(tmp_path / "out")]
    output = CliRunner().invoke(app, words).output
    warnings = json.loads((tmp_path / "out" / "verdict.json").read_text())["warnings"]
    assert column in warnings[0] and warnings[-1].startswith("Unnamed group")
    assert all(f"Warning: {warning}" in output for warning in warnings)
    page = BeautifulSoup((tmp_path / "out" / "report.html").read_text(), "html.parser")
    verdict, first = (each.get_text() for each in page.select("p")[:2])
    assert verdict.startswith("Verdict") and first == f"Warning. {warnings[0]}"
    assert not page.select("b")
    grouped = CliRunner().invoke(app, [*words, "--group", column]).output
    assert "Verdict" in grouped and "Warning" not in grouped
