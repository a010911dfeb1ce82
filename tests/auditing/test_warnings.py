import json

import numpy as np
import pandas as pd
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
    return Z, y


def test_contrast_pairs_are_grouped_and_do_not_fall_below_chance():
    result = audit(*pairs())
    assert result.warnings == [] and any(note.startswith("Near copies") for note in result.notes)
    assert len(set(result.plan.units)) <= 150 and result.verdicts["linear"][0] > 0.5


def test_a_test_part_with_the_opposite_rule_is_far_below_chance():
    Z, split = np.random.default_rng(0).normal(size=(600, 3)), np.repeat(["train", "test"], 300)
    result = audit(Z, (Z[:, 0] > 0) ^ (split == "test"), split=split)
    assert result.verdict == "inconclusive" and kinds(result) == ["Far below chance"]


def test_drift_that_cannot_be_repaired_forbids_a_verdict():
    examples = WORLDS["drift"].draw(np.random.default_rng(0)).examples
    result = audit(examples.Z[:400], examples.y[:400])
    assert result.verdict == "inconclusive" and "Drift" in kinds(result)


def test_rows_that_are_all_zero_do_not_decide_the_verdict():
    rng = np.random.default_rng(0)
    Z = rng.uniform(1, 3, (1500, 8)) * (rng.random((1500, 8)) < 0.095)
    result = audit(Z, Z[:, :4].any(axis=1))
    assert (result.verdict, result.warnings) == ("linear", [])


def test_warnings_lead_the_terminal_and_the_report_and_name_the_column(tmp_path, undrawn):
    rng, source, column = np.random.default_rng(0), np.arange(300) % 30, "<b>source_id"
    Z, y = rng.normal(size=(30, 4))[source] + rng.normal(size=(300, 4)), source % 2
    table = pd.DataFrame(Z).add_prefix("z").assign(label=y, **{column: source})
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
