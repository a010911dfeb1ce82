import numpy as np
import pandas as pd
import pytest

from probebook import audit
from probebook.auditing import verdicts, wording


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_each_layer_gets_its_own_verdict_and_the_best_decides():
    Z = normal(900, 3, 3)
    y = Z[:, 1, 0] * Z[:, 1, 1] > 0
    Z[:, 2, 0] += 6 * y
    result = audit(Z, y)
    assert list(result.verdicts["verdict"]) == ["linear", "not_detected", "nonlinear", "linear"]
    assert "best at layer 2" in result.sentence and list(result.directions["layer"]) == [2]
    assert "Within layer 1 the label is nonlinear" in result.sentence
    assert result.code_lengths["compression"].round().tolist()[0] == 1
    sizes = result.set_sizes.query("layer == 1").set_index("kind")
    assert sizes["size"]["nonlinear"] < 1.1 < 1.6 < sizes["size"]["linear"]
    assert sizes["coverage"].between(0.84, 0.96).all()


def test_the_direction_scores_raw_features_of_several_classes():
    Z = normal(600, 3) * [1, 100, 0.01] + [5, -300, 2]
    y = np.array(["a", "b", "c"])[np.arange(600) % 3]
    Z[y == "b", 0] += 8
    Z[y == "c", 2] += 0.08
    table = audit(Z, y).directions
    scores = Z @ table.filter(like="weight.").to_numpy().T + table["intercept"].to_numpy()
    assert (table["class"].to_numpy()[scores.argmax(axis=1)] == y).mean() > 0.99


def test_labels_that_are_random_by_group_are_not_found():
    rng, groups = np.random.default_rng(1), np.arange(400) // 10
    Z, y = rng.normal(size=(40, 50))[groups] + normal(400, 50) / 5, groups % 2
    unnamed, result = audit(Z, y), audit(Z, y, groups)
    assert {unnamed.verdict, result.verdict} <= {"not_detected", "inconclusive"}
    assert "groups of its own" in unnamed.method[1] and "its own" not in result.method[1]
    controls = result.selectivity.set_index("kind")
    assert controls.loc["nonlinear", ["real", "control"]].min() > 0.65  # It knows the groups.
    assert (controls["selectivity_low"] < 0).all() and (controls["selectivity_high"] > 0).all()


def test_a_probe_that_cannot_memorise_groups_is_selective():
    Z = normal(400, 2)
    assert audit(Z, Z[:, 0] > 0, np.arange(400) // 4).selectivity["selectivity_low"].min() > 0.3
    assert audit(Z, Z[:, 0] > 0, np.arange(400)).selectivity is None


def test_picking_a_few_features_is_not_nonlinearity():
    Z = normal(500, 300)
    result = audit(Z, Z[:, :4].sum(axis=1) > 0)
    assert result.verdict != "nonlinear" and result.verdicts["linear"][0] > 0.88


def test_chance_allows_for_classes_that_the_test_lacks():
    y, split = np.arange(700) % 10, np.repeat(["train", "test"], [500, 200])
    groups = np.where(split == "test", np.arange(700), -1)  # All training rows are one group.
    split = np.where(np.arange(700) < 100, "validation", split)
    result = audit(normal(700, 2), np.where(split == "test", y % 2, y), groups, split)
    assert result.verdicts["chance"][0] < 0.25 and result.selectivity is None
    assert "validation part shares groups" in result.notes[0]


def test_test_labels_choose_nothing():
    Z, split = normal(300, 2, 3), np.repeat(["train", "test"], [200, 100])
    y = Z[:, 1, 0] > 0
    honest, blind = audit(Z, y, split=split), audit(Z, y ^ (split == "test"), split=split)
    assert honest.fits.choices().equals(blind.fits.choices())
    assert honest.predictions.drop(columns="label").equals(blind.predictions.drop(columns="label"))
    assert list(honest.predictions["id"]) == list(range(200, 300))
    assert honest.verdicts["linear"][0] + blind.verdicts["linear"][0] == pytest.approx(1)


def test_few_examples_are_inconclusive_and_ask_for_more():
    Z = normal(40, 3)
    result = audit(Z, Z[:, 0] > 0)
    needed = result.verdicts["examples_needed"][0]
    assert result.verdict == "inconclusive" and needed > 80 and f"{needed:,}" in result.sentence


def test_constant_features_detect_nothing():
    result = audit(np.ones((600, 2)), np.arange(600) % 2)
    assert result.verdict == "not_detected" and result.tables["code_lengths"]["compression"][0] < 1


def row(gap=0.0, half=0.01, p=(0.001, 0.001), accuracy=0.8, spread=0.03):
    made = {"chance": 0.5, "gap": gap, "gap_low": gap - half, "gap_high": gap + half}
    for kind, p_value in zip(("linear", "nonlinear"), p, strict=True):
        made |= {kind: accuracy, f"{kind}_p": p_value}
        made |= {f"{kind}_low": accuracy - spread, f"{kind}_high": accuracy + spread}
    return made


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        (row(), "linear"),
        (row(0.012, 0.005), "linear"),
        (row(0.03, 0.02), "nonlinear"),
        (row(0.015, 0.02), "inconclusive"),
        (row(-0.05, 0.03), "linear"),
        (row() | {"control_failed": True}, "inconclusive"),
        (row(0.03, 0.02) | {"control_failed": True}, "nonlinear"),
        (row(0.03, 0.02) | {"flawed": True}, "inconclusive"),
        (row(0.05, 0.02, p=(0.9, 0.5), accuracy=0.5), "not_detected"),
        (row(accuracy=0.58, spread=0.12), "inconclusive"),
        (row(p=(0.06, 0.5), accuracy=0.53), "inconclusive"),
        (row(p=(0.9, 0.9), accuracy=0.5, spread=0.15), "inconclusive"),
        (row(p=(0.9, 0.9), accuracy=0.48), "not_detected"),
        (row(p=(0.9, 0.9), accuracy=0.2) | {"below_chance": True}, "inconclusive"),
    ],
)
def test_the_rule(given, verdict):
    assert verdicts.decide(given, 0.02) == verdict


def test_an_interval_twice_too_wide_needs_eight_times_the_examples():
    assert verdicts.examples_needed(row(0, 0.04) | {"verdict": "inconclusive"}, 0.02, 500) == 4000


def test_an_open_gain_still_leads_with_how_well_the_label_is_read():
    given = row(0.015, 0.02) | {"verdict": "inconclusive", "examples_needed": 900}
    first, second, _ = wording.sentence(given, 0.02, given | {"layer": 3}).split(". ")
    assert first.startswith("The label can be read, best at layer 3") and "80.0%" in first
    assert second.startswith("Whether a line is enough is open") and "[−0.5, +3.5]" in second


def test_a_layer_is_named_with_its_own_figure_or_not_at_all():
    overall = row(accuracy=0.658) | {"verdict": "linear", "examples_needed": None}
    said = wording.sentence(overall, 0.02, row(accuracy=0.69) | {"layer": 3})
    assert "at layer 3: a linear probe has a balanced accuracy of 69.0%" in said
    said = wording.sentence(overall, 0.02, row(p=(0.2, 0.2), accuracy=0.52) | {"layer": 3})
    assert "layer 3" not in said and "65.8%" in said


def test_the_title_answers_first_whether_the_label_can_be_read():
    read, unread = row(accuracy=0.98), row(p=(0.5, 0.5), accuracy=0.5)
    assert wording.headline(read | {"verdict": "inconclusive"}).startswith("The label can be read;")
    assert wording.headline(unread | {"verdict": "inconclusive"}).startswith("These data cannot")
    assert wording.headline(unread | {"verdict": "not_detected"}) == "The label was not detected"


def test_one_nonlinear_target_among_many_is_named():
    Z, noise = normal(500, 4), np.random.default_rng(1).normal(size=(500, 30))
    Y = Z[:, np.arange(30) % 4] + 0.3 * noise
    Y[:, 7] = Z[:, 0] * Z[:, 1] + 0.3 * noise[:, 7]
    result = audit(Z, pd.DataFrame(Y).add_prefix("t_"), task="regression", margin=0.05)
    assert result.verdict != "nonlinear"
    assert "Of the 30 targets, 't_7' is nonlinear" in result.sentence
    found = verdicts.nonlinear_targets(result.fits, result.plan, 0.05)
    assert "number 8 is" in wording.nonlinear_targets(found, ["<b>"] * 30, 0.05)[0]


def test_rounding_does_not_hide_on_which_side_of_the_margin_an_interval_ends():
    assert wording.interval(row(0.01, 0.00997), "gap", True, margin=0.02).endswith("+1.997]")
