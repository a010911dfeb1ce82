import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from probebook.chapters.nonlinear.experiments import xor_plane
from probebook.chapters.readability.heads import GRIDS, LINEAR, UNTUNED, best_head, fit_heads

NAMES = np.array(["same", "different"])
(Z, y), (Z_VAL, y_VAL), (Z_NEW, y_NEW) = (xor_plane(seed, 400) for seed in range(3))


@pytest.fixture(scope="module")
def heads():
    # The second feature is in other units, which only scaling can undo.
    return fit_heads(Z * [1, 1e4], NAMES[y], Z_VAL * [1, 1e4], NAMES[y_VAL], trees=20)


@pytest.mark.parametrize("name", GRIDS)
def test_only_nonlinear_heads_read_xor(heads, name):
    head = best_head([each for each in heads if each.name == name])
    accuracy = (head.predict(Z_NEW * [1, 1e4]) == NAMES[y_NEW]).mean()
    assert accuracy < 0.67 if name in LINEAR else accuracy > 0.93
    np.testing.assert_allclose(head.predict_proba(Z_NEW).sum(axis=1), 1)
    assert UNTUNED[name] in GRIDS[name]


def test_scaling_sees_training_data_only_and_scores_see_validation_data(heads):
    for head in heads:
        np.testing.assert_allclose(head.model[0].mean_, (Z * [1, 1e4]).mean(axis=0))
        assert head.validation_accuracy == (head.predict(Z_VAL * [1, 1e4]) == NAMES[y_VAL]).mean()


def test_an_svm_gets_the_temperature_with_the_lowest_validation_loss(heads):
    head = next(each for each in heads if each.name == "rbf_svm")
    scores = np.outer(head.model.decision_function(Z_VAL * [1, 1e4]), [0, 1])
    losses = [
        log_loss(NAMES[y_VAL], softmax(scores / (factor * head.temperature), axis=1))
        for factor in (0.8, 1, 1.25)
    ]
    assert np.argmin(losses) == 1


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="y_val holds the unknown class 2"):
        fit_heads(Z, y, Z_VAL, y_VAL + 1)
    with pytest.raises(ValueError, match="Z_val has 1 features"):
        fit_heads(Z, y, Z_VAL[:, :1], y_VAL)
    with pytest.raises(ValueError, match="names holds 'svm'"):
        fit_heads(Z, y, Z_VAL, y_VAL, ["svm"])
