import numpy as np
import pandas as pd
import pytest

from probebook.auditing.verdicts import decide
from probebook_book.chapters.atlas.standings import standings

MARGIN = 0.02


def audits(gaps, half=0.012, accuracy=0.8, p=0.001, flawed=False):
    table = pd.DataFrame({"concept": np.arange(len(gaps)), "model": "m", "gap": gaps})
    table = table.assign(gap_low=table["gap"] - half, gap_high=table["gap"] + half, chance=0.5)
    for head in ("linear", "nonlinear"):
        ends = {head: accuracy, f"{head}_low": accuracy - 0.03, f"{head}_high": accuracy + 0.03}
        table = table.assign(**ends, **{f"{head}_p": p})
    table = table.assign(flawed=flawed)
    return table.assign(verdict=[decide(row, MARGIN) for row in table.to_dict("records")])


def repeats(table, **changed):
    said = table.loc[table["verdict"] == "nonlinear", ["concept", "model", "verdict"]]
    return said.assign(**{"unused": 500, "gain_low": 0.01} | changed)


def test_luck_among_many_audits_is_no_finding_even_if_it_repeats():
    table = audits(np.random.default_rng(0).normal(0, 0.012 / 1.96, 348))
    assert (table["verdict"] == "nonlinear").sum() >= 5
    found = standings(table, repeats(table), MARGIN)["standing"]
    assert "more" not in set(found) and (found == "enough").mean() > 0.8


def test_gains_at_the_margin_are_not_called_small():
    table = audits(np.random.default_rng(1).normal(MARGIN, 0.03 / 1.96, 348), half=0.03)
    assert (table["verdict"] == "linear").sum() >= 5
    assert "enough" not in set(standings(table, repeats(table), MARGIN)["standing"])


@pytest.mark.parametrize(
    ("changed", "standing"),
    [
        ({}, "more"),
        ({"unused": 0, "gain_low": np.nan}, "more"),
        ({"gain_low": -0.001}, "open"),
        ({"verdict": "inconclusive"}, "open"),
    ],
)
def test_a_large_gain_must_also_repeat(changed, standing):
    table = audits([0.1, *[0] * 99])
    assert standings(table, repeats(table, **changed), MARGIN)["standing"][0] == standing


@pytest.mark.parametrize("how", [{"flawed": True}, {"accuracy": 0.52}, {"p": 0.2}])
def test_a_leak_or_a_score_near_chance_is_not_readable(how):
    table = audits([0.0] * 5, **how)
    assert set(standings(table, repeats(table), MARGIN)["standing"]) == {"unread"}
