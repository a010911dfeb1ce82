import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from probebook_book.chapters.calibration import rules, worlds
from probebook_book.chapters.calibration import trials as calibration
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.steps import EditError


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize(("name", "bayes"), [("strong", 0.95), ("weak", 0.7), ("xor", 0.95)])
def test_a_world_has_its_stated_bayes_accuracy(name, bayes):
    chance = worlds.WORLDS[name].rule(normal(200_000, 3))
    assert np.maximum(chance, 1 - chance).mean() == pytest.approx(bayes, abs=0.002)


def test_the_mixed_world_has_five_points_beyond_the_best_line():
    X = normal(400_000, 3)
    chance = worlds.WORLDS["mixed"].rule(X)
    line = np.where(X[:, 0] > 0, chance, 1 - chance).mean()
    assert np.maximum(chance, 1 - chance).mean() - line == pytest.approx(0.05, abs=0.002)
    assert line < expit(3 * np.abs(X[:, 0])).mean()


def test_a_trial_finds_the_true_gap_and_the_usual_rule_falls_for_groups():
    xor, groups = (calibration.trial(name, 0, 0.02, seed=1) for name in ("xor", "groups"))
    assert xor["verdict"] == "nonlinear" and xor["true_gap"] == pytest.approx(xor["gap"], abs=0.06)
    assert groups["usual"] in ("linear", "nonlinear") and groups["verdict"] != groups["usual"]


@pytest.mark.parametrize("page", ["calibration", "regression"])
def test_the_committed_trials_are_loaded_unless_their_function_is_edited(page):
    def run(seed):
        def edit(cell):  # The example of one audit takes seconds, and no trial depends on it.
            return cell.replace("probebook.audit(Z, y,", "dict(").replace("seed=draw", seed)

        return run_visible_cells(page, edit=edit)["run"]

    assert not run("seed=draw").computed
    with pytest.raises(EditError, match="trial"):
        run("seed=0")


def test_the_stepped_label_leaves_its_line_in_half_of_the_band():
    X = normal(400_000, 3)
    assert ((X[:, 0] > 0) == rules.stepped(X)).mean() == pytest.approx(
        1.5 - stats.norm.cdf(0.7), abs=0.002
    )


def test_a_flawed_draw_names_no_groups_and_a_clean_one_does():
    rng = np.random.default_rng(0)
    copies, groups = (worlds.WORLDS[name].draw(rng).examples for name in ("copies", "groups"))
    assert copies.groups is None and len(set(groups.groups)) == 60
