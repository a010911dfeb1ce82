import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from typer.testing import CliRunner

from probebook import audit, audit_file, load_probe
from probebook.cli import app
from probebook.storage.runs import load_run, save_run

pytestmark = pytest.mark.usefixtures("hasty")
RELEASED = Path(__file__).parents[1] / "compatibility" / "format-1" / "audit"
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(300, 4, 3)) * [1, 100, 0.01] + 5
Y = np.array(["-a", "007", "NA"])[((Z[:, 3] - 5) / [1, 100, 0.01]).argmax(axis=1)]


def apply(*words):
    return CliRunner().invoke(app, ["apply", *map(str, words)])


@pytest.fixture(scope="module")
def result():
    return audit(Z, Y, layers=[1, -1])


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    result.save(folder := tmp_path_factory.mktemp("probe") / "audit")
    return folder


def test_chosen_layers_keep_their_numbers_in_every_table(result):
    assert (result.best_layer, result.probe().layer) == (3, 3) and "at layer 3" in result.sentence
    for table in result.tables.values():
        assert set(table.get("layer", [])) <= {"overall", 1, 3}
    assert {"layer1.linear", "layer3.nonlinear"} <= set(result.predictions)
    with pytest.raises(ValueError, match="the layers are 0 to 3"):
        audit(Z, Y, layers=[4])


def test_of_several_classes_only_the_overall_heads_list_every_score(result):
    table = result.predictions
    scores = table[[f"overall.linear.score.{name}" for name in result.plan.classes]]
    assert list(result.plan.classes[scores.to_numpy().argmax(axis=1)]) == list(
        table["overall.linear"]
    )
    assert scores.max(axis=1).equals(table["overall.linear.top_score"])
    assert list(table.filter(like="layer3.linear")) == ["layer3.linear", "layer3.linear.top_score"]


@pytest.mark.parametrize("layer", [1, 3])
def test_a_probe_is_fitted_on_all_rows_whatever_its_verdict(result, saved, layer):
    kept = result.tables["choices"].query("kept and layer == @layer")["fold"].item()
    choice = result.fits.heads[result.layers.index(layer), "linear"][kept].head.choice.line
    row = result.kept_probes.set_index("layer").loc[layer]
    assert (row["head"], row["penalty"], row["examples"]) == (choice.head, choice.penalty, 300)
    expected = result.probe(layer).predict_proba(Z)
    for X in (Z, Z[:, [1, 3]], Z[:, layer], Z[:, layer].tolist()):
        np.testing.assert_allclose(load_probe(saved, layer).predict_proba(X), expected)
    assert (row["cosine_min"] > 0.95) == (layer == 3)


def test_a_negative_layer_counts_from_the_end_of_all_layers(result, saved, tmp_path):
    assert (result.probe(-1).layer, load_probe(saved, -3).layer) == (3, 1)
    np.save(file := tmp_path / "new.npy", Z)
    assert "from layer 1" in apply(saved, file, "--out", tmp_path / "p.csv", "--layer", -3).output
    with pytest.raises(ValueError, match=r"audited \(1, 3\), not -2"):
        result.probe(-2)


def test_a_dict_of_layers_is_read_by_name_or_by_number(result):
    expected = result.probe().predict(Z)
    for X in ({3: Z[:, 3], 1: Z[:, 1]}, {3: Z[:, 3]}, {n + 1: Z[:, n] for n in range(4)}):
        assert (result.probe().predict(X) == expected).all()
    with pytest.raises(ValueError, match="no layer '3'"):
        result.probe().predict({1: Z[:, 1], 2: Z[:, 2]})


def test_a_probe_scores_new_examples_and_notices_that_it_inverts(result):
    import torch

    probe = result.probe()
    found = probe.evaluate(torch.tensor(Z, requires_grad=True), Y)
    assert float(found) == pytest.approx(balanced_accuracy_score(Y, probe.predict(Z)))
    assert found.low < found.value and not found.below_chance
    noisy = Z + np.random.default_rng(1).normal(size=Z.shape) * [0.1, 10, 0.001]
    logits, areas = probe.decision_function(noisy), []
    for k, name in enumerate(probe.classes):
        rest = np.logaddexp(*np.delete(logits, k, axis=1).T)
        areas.append(roc_auc_score(name == Y, logits[:, k] - rest))
    assert probe.evaluate(noisy, Y).auroc.value == pytest.approx(np.mean(areas))
    swapped = pd.Series(Y).map({"-a": "007", "007": "NA", "NA": "-a"})
    assert probe.evaluate(Z, swapped).below_chance
    np.testing.assert_allclose(probe.predict_proba(Z).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.probe(2), r"audited \(1, 3\)"),
        (lambda r: r.probe().predict(Z[:, :3]), "was given 3 layers"),
        (lambda r: r.probe().predict(Z[:, :, :2]), "reads 3 features"),
        (lambda r: r.probe().predict(["a text"]), "does not know their model"),
        (lambda r: r.probe().evaluate(Z, ["other"] * 300), "not among the classes"),
        (lambda r: r.probe().evaluate(Z, Y[:5]), "same length"),
    ],
)
def test_a_mistake_names_its_cause(result, call, message):
    with pytest.raises(ValueError, match=message):
        call(result)


def test_the_command_writes_text_as_text_and_replaces_only_predictions(saved, result, tmp_path):
    np.savez(tmp_path / "new.npz", X=Z[:20], y=Y[:20], ids=[f"={n}" for n in range(20)])
    words = [saved, tmp_path / "new.npz", "--out", out := tmp_path / "out.csv"]
    assert apply(*words).exit_code == 0
    assert apply(*words, "--label", "y").exit_code == 0
    table = pd.read_csv(out, dtype=str, keep_default_na=False)
    assert table["id"][0] == "'=0" and list(table)[2:] == [
        f"probability.{c}" for c in sorted(set(Y))
    ]
    assert list(table["prediction"].str.lstrip("'")) == list(result.probe().predict(Z[:20]))
    out.write_text("mine")
    assert apply(*words).exit_code == 2 and out.read_text() == "mine"


def test_features_in_a_table_are_found_by_name(tmp_path):
    table = pd.DataFrame(Z[:, 0], columns=list("abc")).assign(kind=Z[:, 0, 0] > 5)
    table.to_csv(tmp_path / "old.csv", index=False)
    table[["c", "a", "b"]].assign(more=1).to_csv(tmp_path / "new.csv", index=False)
    audit_file(tmp_path / "old.csv", label="kind").save(tmp_path / "audit")
    assert (
        apply(tmp_path / "audit", tmp_path / "new.csv", "--out", tmp_path / "p.csv").exit_code == 0
    )
    predicted = pd.read_csv(tmp_path / "p.csv")["prediction"]
    assert (predicted == table["kind"]).mean() > 0.97
    assert list(load_probe(tmp_path / "audit").predict(table.iloc[:, ::-1])) == list(predicted)


def test_an_audit_of_format_1_gives_its_directions_and_else_asks_to_be_run_again(tmp_path):
    probe, row = load_probe(RELEASED), pd.read_csv(RELEASED / "directions.csv").iloc[0]
    X = RNG.normal(5, 3, size=(50, 2, 3))
    positive = X[:, 1] @ row.filter(like="weight").to_numpy(float) + row["intercept"] > 0
    assert list(probe.predict(X)) == list(np.where(positive, "yes", "no"))
    with pytest.raises(ValueError, match=r"no probe for layer 0.*Run the audit again"):
        load_probe(RELEASED, 0)
    run = load_run(RELEASED)
    del run.files["directions.csv"]
    save_run(run, tmp_path / "old")
    with pytest.raises(ValueError, match="Run the audit again"):
        load_probe(tmp_path / "old")


def test_a_probe_of_texts_remembers_its_model_and_refuses_another(tiny_models, tmp_path):
    model, labels = shutil.copytree(tiny_models["gpt2"], tmp_path / "model"), ["bad", "good"] * 40
    texts = [" ".join([w, w, *RNG.choice(["the", "film", "is", "a"], 8)]) for w in labels]
    pd.DataFrame({"review": texts, "label": labels}).to_csv(file := tmp_path / "texts.csv")
    options = {"text": "review", "model": str(model), "pooling": "max", "max_length": 5}
    result = audit_file(file, layers=[1], **options)
    result.save(folder := tmp_path / "audit")
    expected, probe = result.probe().predict_proba(result.Z), load_probe(folder)
    np.testing.assert_allclose(probe.predict_proba(texts), expected)
    assert apply(folder, file, "--out", tmp_path / "p.csv").exit_code == 0
    assert list(pd.read_csv(tmp_path / "p.csv")["prediction"]) == list(probe.predict(result.Z))

    run = load_run(folder)  # As an earlier release stored it, the same model is found.
    run.files = {name: content for name, content in run.files.items() if "probes" not in name}
    run.put_table("directions.csv", probe.weights())
    run.config["data"]["layers"] = 3
    save_run(run, tmp_path / "old")
    old = load_probe(tmp_path / "old")
    assert (old.recipe.rules, old.recipe.revision) == (1, probe.recipe.revision)
    assert old.features(texts).shape == probe.features(texts).shape

    moved = model.rename(tmp_path / "moved")
    with pytest.raises(ValueError, match="which is gone"):
        load_probe(folder).predict(texts)
    np.testing.assert_allclose(load_probe(folder, model=moved).predict_proba(texts), expected)
    config = json.loads((moved / "config.json").read_text())
    (moved / "config.json").write_text(json.dumps(config | {"layer_norm_epsilon": 1.0}))
    with pytest.raises(ValueError, match="not those of the model"):
        load_probe(folder, model=moved).predict(texts)
