from itertools import pairwise

import numpy as np
import pytest

from probebook import audit, compare
from probebook.auditing import pipeline
from probebook.auditing.fitting import crossfit, resumption, workers
from probebook.auditing.fitting.candidates import NONLINEAR
from probebook.auditing.fitting.selection import pooled
from probebook.auditing.fitting.tuning import Turn, plan_tuning, validate
from probebook.auditing.splits.folds import make_plan
from probebook.inputs.examples import check_examples


def plan_of(n, split=None):
    rng = np.random.default_rng(0)
    groups = np.arange(n) // 2
    return make_plan(check_examples(rng.normal(size=(n, 2)), groups % 2, groups, split), 0)


@pytest.mark.parametrize(("n", "fits", "share"), [(200, 10, 1), (2000, 5, 1 / 2), (4000, 3, 1 / 4)])
def test_fewer_rows_are_validated_more_thoroughly_and_never_on_a_test_row(n, fits, share):
    plan = plan_of(n)
    tunings = plan_tuning(plan, 0)
    assert len({id(turn.fit) for tuning in tunings for turn in tuning.turns}) == fits
    for tuning, fold in zip(tunings, plan.folds, strict=True):
        assert sum(len(turn.held) for turn in tuning.turns) >= 0.99 * share * len(fold.train)
        for turn in tuning.turns:
            assert {*turn.fit, *turn.held} <= set(fold.train)
            assert not set(plan.units[turn.fit]) & set(plan.units[turn.held])


@pytest.mark.parametrize(("validation", "chosen_on"), [(0, 200), (40, 240), (800, 800)])
def test_a_small_training_part_chooses_by_cross_validation(validation, chosen_on):
    split = np.repeat(["train", "validation", "test"], [200, validation, 100])
    own, *jackknife = plan_tuning(plan_of(len(split), split), 0)
    held = np.concatenate([turn.held for turn in own.turns])
    assert len(set(held)) == len(held) == chosen_on and "test" not in split[held]
    assert all(set(split[turn.fit]) == {"train"} for turn in own.turns)
    assert [len(each.train) for each in jackknife] == [160] * 5


def test_with_a_small_training_part_equally_good_features_are_not_told_apart():
    split, y = np.repeat(["train", "test"], [60, 3000]), np.arange(3060) % 2
    features = np.random.default_rng(0).normal(size=(5, 3060, 16)) + y[:, None] / 2
    audits = [audit(Z, y, split=split) for Z in features]
    scores = [each.verdicts["linear"][0] for each in audits]
    assert np.ptp(scores) > 0.025  # By the test rows' luck alone, that would be significant.
    rulings = [compare(a, b).ruling for a, b in pairwise(audits)]
    assert not {"better", "worse"} & set(rulings)


def test_a_stopped_audit_resumes_with_its_finished_layers(monkeypatch):
    monkeypatch.setattr(resumption, "WORTH_KEEPING", 0)
    Z = np.random.default_rng(0).normal(size=(750, 2, 2))
    y, tune, tuned = Z[:, 0].prod(axis=1) > 0, crossfit.tune, []

    def stopping(features, *rest):
        tuned.append(features[0, 0])
        if len(tuned) == 2:
            raise KeyboardInterrupt
        return tune(features, *rest)

    monkeypatch.setattr(crossfit, "tune", stopping)
    with pytest.raises(KeyboardInterrupt):
        audit(Z, y)
    resumed = audit(Z, y)
    assert tuned == list(Z[0, [0, 1, 1], 0])
    audit(Z[:, :1], ~y)
    assert len(tuned) == 4
    monkeypatch.setattr(resumption, "WORTH_KEEPING", np.inf)
    assert resumed.predictions.equals(audit(Z, y).predictions)


def test_turns_share_every_family_even_if_only_some_need_whitening():
    Z, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) % 2
    Z[:100, 0] *= 10
    turns = [Turn(np.arange(start, start + 100), np.arange(200, 300)) for start in (0, 100)]
    parts = [validate(Z, [turn], y, 2, np.arange(300), True, 0)[0] for turn in turns]
    assert len(parts[0].candidates) > len(parts[1].candidates)
    assert pooled(parts).candidates == [c for c in parts[0].candidates if c in parts[1].candidates]
    assert {c.head for c in pooled(parts).candidates} == {"logistic", "ridge", "l1", *NONLINEAR}


def test_more_held_out_scores_than_fit_into_memory_are_refused(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_SCORES", 799)
    with pytest.raises(ValueError, match=r"800 held-out scores .* over the limit of 799"):
        audit(np.random.default_rng(0).normal(size=(100, 2)), np.arange(100) % 2)


def test_a_layer_that_is_left_over_shares_out_its_folds_and_gives_the_same_heads(monkeypatch):
    Z = np.random.default_rng(0).normal(size=(200, 3, 2))
    plan, fit_layer = plan_of(200), crossfit._fit_layer
    monkeypatch.setattr(crossfit, "task_size", lambda *_: 200_000)

    def fitted(cores):
        serial = []

        def spy(*arguments):
            serial.append(arguments[-1] == workers.SERIAL)
            return fit_layer(*arguments)

        monkeypatch.setattr(crossfit, "_fit_layer", spy)
        monkeypatch.setattr(workers, "cpu_count", lambda: cores)
        return crossfit.cross_fit(Z, plan, 0).outputs, serial

    (alone, on_one), (shared, on_two) = fitted(1), fitted(2)
    assert on_one == [True, True, True] and on_two == [True, True, False]
    np.testing.assert_equal(shared, alone)
