import numpy as np
import pandas as pd
import pytest

import probebook
from probebook import scan
from probebook.inputs.places import InputError
from probebook.plotting.style import png
from probebook.scanning import search


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.fixture(scope="module")
def mixed():
    Z = {"small": normal(240, 2, 6), "large": normal(240, 3, 2, 4, seed=1).astype(np.float16)}
    labels = pd.DataFrame(
        {
            "sign": np.where(Z["large"][:, 2, 1, 0] > 0.8, "high", "low"),
            "third": np.digitize(Z["small"][:, 1, 0], [-0.4, 0.4]),
            "constant": 1,
            "$size^$": 50 + 3 * Z["small"][:, 0, 2].astype(float),
            "rare": np.arange(240) < 3,
            "gap": [None, *[0, 1] * 119, 0],
            "noise": normal(240, seed=2) > 0,
        }
    )
    return Z, labels, scan(Z, labels)


def test_each_label_is_found_in_its_model_layer_and_head(mixed):
    _, labels, found = mixed
    best = found.best.set_index("label")
    assert list(best.index) == list(labels) and len(found.table) == 7 * (2 + 3 * 2)
    assert best.loc["sign", ["model", "layer", "head"]].tolist() == ["large", 2, 1]
    assert best.loc["third", ["model", "layer", "chance"]].tolist() == ["small", 1, 1 / 3]
    assert best.loc["$size^$", ["model", "layer", "metric"]].tolist() == ["small", 0, "r2"]
    assert list(best.query("detected").index) == ["sign", "third", "$size^$"]
    assert (best.query("detected")["score"] > 0.9).all()
    assert found.sentence.startswith("Of 4 labels, 3 can be read, and '$size^$' most clearly.")
    by_model = found.by_model.query("label == 'third'").set_index("model")
    assert by_model.loc["large", "high"] < 0.5 < by_model.loc["small", "low"]


def test_a_label_that_cannot_be_scanned_says_why_in_its_row(mixed):
    found = mixed[2]
    problems = found.best.set_index("label")["problem"].dropna()
    assert list(problems.index) == ["constant", "rare", "gap"]
    for problem, cause in zip(problems, ["one class", "only 3", "0: the label is mi"], strict=True):
        assert cause in problem
    assert found.table["problem"].notna().equals(found.table["score"].isna())
    with pytest.raises(InputError, match=r"not scanned.*one class"):
        found.probe("constant")
    with pytest.raises(InputError, match="one class"):
        scan(normal(50, 3), np.ones(50))


def test_a_cells_weights_answer_for_the_features_as_they_were_given(mixed):
    Z, labels, found = mixed
    size = found.probe("$size^$")
    np.testing.assert_allclose([*size.coef[0], *size.intercept], [0, 0, 3, 0, 0, 0, 50], atol=0.01)
    assert (found.probe("sign").predict(Z["large"][:, 2, 1]) == labels["sign"]).mean() > 0.93
    wrong = found.probe("sign", layer=2, head=0).predict(Z["large"][:, 2, 0], balanced=False)
    assert set(wrong) == {"low"}
    with pytest.raises(InputError, match="no layer 5"):
        found.probe("sign", 5)


def test_a_negative_layer_counts_from_the_end_of_its_own_model(mixed):
    found = mixed[2]
    assert found.probe("sign", -1) is found.probe("sign", 2, model="large")
    assert found.probe("third", -1) is found.probe("third", 1, model="small")
    assert found.probe("sign", -3, 0) is found.probe("sign", 0, 0)
    with pytest.raises(InputError, match="no layer -3"):
        found.probe("sign", -3, model="small")


def test_a_negative_layer_counts_the_layers_that_were_not_scanned_too():
    found = scan(normal(60, 4, 3), np.arange(60) % 2, layers=[0, -2])
    assert found.probe(layer=-2) is found.probe(layer=2)
    with pytest.raises(InputError, match="no layer -1"):
        found.probe(layer=-1)


def test_plain_accuracy_allows_for_how_common_the_classes_are(mixed):
    _, labels, found = mixed
    blind = found.table.query("label == 'sign' and model == 'small'")
    assert blind["accuracy"].tolist() == pytest.approx([(labels["sign"] == "low").mean()] * 2, 0.02)
    assert (blind["low"] < 0.5).all()


def test_the_next_audit_is_a_call_that_reads_the_best_cell(mixed):
    Z, labels, found = mixed
    names = {"probebook": probebook, "Z": Z, "labels": labels}
    assert eval(found.next_audit, names).verdicts["linear"].iloc[0] > 0.99
    calls = found.best.set_index("label")["audit"]
    assert calls["sign"] == "probebook.audit(Z['large'][:, 2, 1], labels['sign'])"


def test_the_figure_shows_each_score_and_frames_the_best(mixed):
    found = mixed[2]
    ax = found.figure("sign", "large").axes[0]
    scores = found.table.query("label == 'sign' and model == 'large'")
    expected = scores.pivot(index="head", columns="layer", values="score").to_numpy()
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)
    assert [patch.get_xy() for patch in ax.patches] == [(2, 1)]
    assert png(found.figure(), 30)  # A name that would be a broken formula is drawn as text.


def test_the_best_of_many_heads_of_noise_is_at_chance():
    labels = normal(150, 10, seed=1) > 0
    found = scan(normal(150, 4, 6, 4), labels)
    luckiest = found.table.groupby("label")["score"].max()
    assert abs(found.best["score"].mean() - 0.5) < 0.03 and luckiest.mean() > 0.56
    assert (found.best["low"] < 0.5).all() and found.sentence.startswith("No linear probe")


def test_a_split_of_the_users_chooses_on_its_validation_part_and_never_on_its_test_part():
    split = np.repeat(["train", "validation", "test"], 100)
    y = normal(300, seed=1) > 0
    Z = normal(300, 3, 4)
    Z[:, 0, 0] += 6 * y * (split != "validation")
    Z[:, 1, 0] += 3 * y * (split != "test")
    found = scan(Z, y, split=split)
    assert found.best["layer"][0] == 1 and found.best["score"][0] < 0.65
    assert found.table["score"][0] > 0.9


@pytest.mark.parametrize("leak", ["groups", "copies", "near copies", "copies in a later model"])
def test_labels_that_only_a_leak_could_tell_are_not_detected(leak):
    source = np.random.default_rng(0).permutation(400) // 4
    noise = {"groups": 0.5, "near copies": 0.01}.get(leak, 0)
    Z = normal(100, 150)[source] + noise * normal(400, 150, seed=1)
    Z = {"first": normal(400, 5), "later": Z} if "model" in leak else Z
    found = scan(Z, normal(100, 2, seed=2)[source] > 0, source if leak == "groups" else None)
    assert found.best["score"].max() < 0.7 and not found.best["detected"].any()


def test_a_drifting_label_gets_its_own_split_though_another_leads():
    def drift(width, seed):
        steps = pd.DataFrame(normal(1500, width, seed=seed))
        return steps.rolling(8, min_periods=1).sum().to_numpy()

    Z = drift(60, 0)
    found = scan(Z, {"rare": normal(1500, seed=1) > 1, "drifts": drift(1, 2)[:, 0] > 0})
    assert any(each.startswith("For 'drifts': Drift") for each in found.notes + found.warnings)
    assert not found.best["detected"].any()


def test_unnamed_contrast_pairs_are_not_turned_into_a_finding():
    pairs = np.arange(300) // 2
    found = scan(normal(150, 300)[pairs] + 0.8 * normal(300, 300, seed=1), np.arange(300) % 2)
    assert not found.best["detected"][0]
    assert "Far below chance" in str(found.warnings) or "Near copies" in str(found.notes)


def test_labels_share_one_fit_unless_the_folds_cannot_serve_them(monkeypatch):
    batches, fitter = [], search.Fitter
    monkeypatch.setattr(search, "Fitter", lambda p, s: batches.append(len(p)) or fitter(p, s))
    Z, groups = normal(300, 5), np.random.default_rng(0).permutation(300) // 10
    labels = {str(j): Z[:, j] > 0 for j in range(4)} | {"one group": groups == 3}
    found = scan(Z, labels, groups)
    assert batches == [4] and found.best["detected"].tolist() == [True] * 4 + [False]
    assert "too few groups (1)" in found.best["problem"][4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"labels": np.arange(30) % 2}, "40 examples, but there are 30 labels"),
        ({"labels": {"a": [0, 1] * 20, "b": [0, 1]}}, "some have 2 entries"),
        ({"labels": pd.DataFrame(np.eye(40, 2), columns=["a", "a"])}, "the same name"),
        ({"groups": [1, 2]}, "groups: it has 2 entries"),
        ({"Z": {}}, "there must be a model"),
        ({"Z": np.zeros((3, 40, 2, 2))}, "with heads the shape"),
        ({"Z": {"m": np.full((40, 2, 2), np.nan)}}, r"Z\['m'\].*not a finite"),
        ({"layers": [4]}, "the layers are 0 to 1"),
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"labels": normal(40), "task": "classification"}, "looks continuous"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        scan(**{"Z": normal(40, 2, 3), "labels": np.arange(40) % 2} | arguments)


@pytest.mark.parametrize("kind", [np.array, pd.Series, pd.Index, tuple])
def test_settings_may_be_arrays_and_numpys_numbers(kind):
    Z = np.random.default_rng(0).normal(size=(80, 3, 4))
    y = Z[:, 2, 0] > 0
    found = scan(Z, y, layers=kind([1, 2]), seed=np.int64(1))
    pd.testing.assert_frame_equal(found.table, scan(Z, y, layers=[1, 2], seed=1).table)
    result = probebook.audit(Z, y, layers=kind([1, 2]), seed=np.int64(1))
    assert list(result.verdicts["layer"]) == ["overall", 1, 2]
