import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

from probebook import MeanDifferenceProbe, generalisation
from probebook.inputs.places import InputError


def data(direction, seed, n=150, shift=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.5
    return rng.normal(size=(n, 6)) + np.outer(2 * y - 1, [*direction, 0, 0, 0, 0]) + shift, y


@pytest.mark.parametrize("probe", [None, MeanDifferenceProbe()])
def test_the_matrices_show_what_transfers_what_inverts_and_what_is_unrelated(probe):
    sets = {"b": data([2, 0], 0), "far": data([2, 0], 1, shift=100)}
    found = generalisation(sets | {"not": data([-2, 0], 2), "a": data([0, 2], 3)}, probe)
    assert list(found.aurocs.index) == list(found.cosines.columns) == ["b", "far", "not", "a"]
    np.testing.assert_allclose(found.aurocs.loc["b"][:3], [1, 1, 0], atol=0.02)
    np.testing.assert_allclose(found.cosines.loc["b"], [1, 1, -1, 0], atol=0.3)
    assert abs(found.aurocs.loc["b", "a"] - 0.5) < 0.25 and found.directions.loc["b", 0] > 0.9
    assert found.table.eval("low <= auroc <= high").all() and not found.warnings
    if probe is None:
        drawn = [ax.collections[0].get_array() for ax in found.figure().axes]
        np.testing.assert_allclose(drawn, [found.aurocs, found.cosines])


def test_a_probe_that_only_remembers_gains_nothing_from_the_diagonal_or_from_shared_groups():
    rng = np.random.default_rng(0)
    cities, y = rng.normal(size=(200, 30)), rng.random(200) < 0.5
    A, B = cities + 0.1 * rng.normal(size=(2, 200, 30))
    order, memory = rng.permutation(200), KNeighborsClassifier(1)
    named = generalisation({"a": (A, y, range(200)), "b": (B[order], y[order], order)}, memory)
    assert named.table.eval("low < 0.5 < high and examples == 200").all()
    assert named.cosines is None and not named.warnings
    unnamed = generalisation({"a": (A, y), "b": (B, y)}, memory)
    assert unnamed.aurocs.loc["a", "b"] > 0.8 and "Near copies" in unnamed.warnings[0]


def test_repeated_inputs_are_not_scored():
    (A, a), (B, b) = data([1, 0], 0), data([1, 0], 1)
    both = np.r_[A[:50], B], np.r_[a[:50], b]
    found = generalisation({"a": (A, a), "both": both, "again": (A, a)})
    assert found.table["examples"][:3].tolist() == [150, 150, 0]
    assert np.isnan(found.aurocs.loc["a", "again"]) and "Overlap: 50 of" in found.warnings[0]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ((np.eye(30, 6), np.arange(30) % 3), "needs two classes"),
        ((np.eye(30, 6), ["no", "yes"] * 15), "its classes are 'no', 'yes'"),
        ((np.eye(30, 5), [0, 1] * 15), "layers and width"),
        (np.eye(30, 6), r"must be \(Z, y\)"),
    ],
)
def test_sets_that_do_not_match_are_refused(second, cause):
    with pytest.raises(InputError, match=f"data set 'b'.*{cause}"):
        generalisation({"a": data([1, 0], 0), "b": second})


def test_one_of_several_layers_must_be_chosen():
    sets = {}
    for seed in (0, 1):
        Z, y = data([3, 0], seed)
        sets[seed] = np.stack([data([0, 0], seed + 2)[0], Z], axis=1), y
    with pytest.raises(InputError, match="choose one with layer="):
        generalisation(sets)
    assert generalisation(sets, layer=-1).table["auroc"].min() > 0.98


def test_named_layers_and_columns_are_matched_by_name():
    (Z, y), (other, labels), (noise, _) = data([3, 0], 0), data([3, 0], 1), data([0, 0], 2)
    layers = {"a": ({"late": Z, "early": noise}, y), "b": ({"early": noise, "late": other}, labels)}
    assert generalisation(layers, layer=0).aurocs.min(axis=None) > 0.95
    tables = pd.DataFrame(Z, columns=list("uvwxyz")), pd.DataFrame(other, columns=list("uvwxyz"))
    columns = {"a": (Z, y), "b": (tables[0], y), "c": (tables[1].iloc[:, ::-1], labels)}
    assert generalisation(columns).aurocs["c"].min() > 0.95


@pytest.mark.parametrize("probe", [Ridge(), "mean-difference"])
def test_a_probe_that_is_no_classifier_is_refused(probe):
    with pytest.raises(InputError, match="probe must be a classifier"):
        generalisation({"a": data([1, 0], 0), "b": data([1, 0], 1)}, probe)


@pytest.mark.parametrize("seed", [-1, 0.5, 2**32])
def test_a_bad_seed_is_refused_by_name(seed):
    with pytest.raises(ValueError, match="seed"):
        generalisation({"a": data([1, 0], 0), "b": data([1, 0], 1)}, seed=seed)
