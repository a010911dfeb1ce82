import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

from probebook.probes.selection import first_best
from probebook_book.chapters.nonlinear.experiments import xor_plane
from probebook_book.chapters.readability.settings import LINEAR, ReadabilitySettings
from probebook_book.chapters.readability.temperature import fit_temperature, probabilities
from probebook_book.runner.cells import run_visible_cells

HEADS = ReadabilitySettings().heads
NAMES = np.array(["same", "different"])
# The second feature is in other units, which only scaling can undo.
(Z, y), (Z_VAL, y_VAL), (Z_NEW, y_NEW) = (
    (points * [1, 1e4], NAMES[labels]) for points, labels in (xor_plane(s, 400) for s in range(3))
)


@pytest.fixture(scope="module")
def page():
    """The chapter's candidates and their selection, with the committed run in place of training."""
    names = run_visible_cells("readability", "UNTUNED", committed="readability-mnist")
    names["settings"] = names["settings"].model_copy(update={"trees": 20, "jobs": 1})
    return names


@pytest.fixture(scope="module")
def fitted(page):
    return page["fit_candidates"](Z, y, Z_VAL, y_VAL)


@pytest.mark.parametrize("head", HEADS)
def test_only_nonlinear_heads_read_xor(page, fitted, head):
    probes, scores = fitted
    probe = probes[first_best({name: score for name, score in scores.items() if name[0] == head})]
    probs = probabilities(probe, Z_NEW, fit_temperature(probe, Z_VAL, y_VAL))
    accuracy = (probe.classes_[probs.argmax(axis=1)] == y_NEW).mean()
    assert accuracy < 0.67 if head in LINEAR else accuracy > 0.93
    np.testing.assert_allclose(probs.sum(axis=1), 1)
    assert (head, page["UNTUNED"][head]) in probes


def test_scaling_sees_training_data_only_and_scores_see_validation_data(fitted):
    probes, scores = fitted
    for name, probe in probes.items():
        np.testing.assert_allclose(probe[0].mean_, Z.mean(axis=0))
        assert scores[name] == (probe.predict(Z_VAL) == y_VAL).mean()


def test_an_svm_gets_the_temperature_with_the_lowest_validation_loss(fitted):
    probe = fitted[0]["rbf_svm", "C=1 gamma=0.1"]
    temperature = fit_temperature(probe, Z_VAL, y_VAL)
    scores = np.outer(probe.decision_function(Z_VAL), [0, 1])
    losses = [
        log_loss(y_VAL, softmax(scores / (factor * temperature), axis=1))
        for factor in (0.8, 1, 1.25)
    ]
    assert np.argmin(losses) == 1


def test_the_rbf_svm_predicts_its_most_probable_class_when_its_votes_tie(page):
    points, labels = make_blobs(600, centers=10, cluster_std=8, random_state=0)
    probe = page["candidate_heads"](2)["rbf_svm", "C=10 gamma=1"].fit(points, labels)
    assert (probe.predict(points) == probabilities(probe, points, 1).argmax(axis=1)).all()


def test_bad_arguments_are_named(page):
    with pytest.raises(ValueError, match="y_val holds the unknown class other"):
        page["fit_candidates"](Z, y, Z_VAL, ["other"] * len(Z_VAL))
    with pytest.raises(ValueError, match="has 1 features"):
        page["fit_candidates"](Z, y, Z_VAL[:, :1], y_VAL)
    with pytest.raises(ValueError, match=r"heads.*'svm'"):
        ReadabilitySettings.parse({"heads": "logistic,svm"})
