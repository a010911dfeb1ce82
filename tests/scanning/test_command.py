import shlex

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from probebook import extract, scan
from probebook.auditing.features.layers import read_files
from probebook.auditing.settings import AuditSettings
from probebook.cli import app
from probebook.scanning.functions import scan_file
from probebook.storage.runs import load_run

WORDS = ["good", "the", "a", "and", "this", "film", "movie", "is", "was", "bad", "not"]


def run(*words):
    return CliRunner().invoke(app, ["scan", *map(str, words)])


def audit_settings(line):
    """What the audit's own command makes of a line, short of running it."""
    _, name, *words = shlex.split(line)
    given = typer.main.get_command(app).commands[name].make_context(name, words).params
    given["out_dir"] = given.pop("out")
    return AuditSettings.parse({k: v for k, v in given.items() if v not in (None, (), [])})


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["u", "v", "w"])
    labels = {"=it's": (frame["u"] > 0) * 1, "size": 2 * frame["v"] + frame["u"] ** 2, "same": 0}
    frame.assign(**labels, family=np.arange(120) % 40).to_csv(tmp_path / "my file.csv", index=False)
    return tmp_path / "my file.csv"


def test_the_command_saves_a_scan_and_names_an_audit_that_reads_the_same_features(table, tmp_path):
    out = tmp_path / "out"
    result = run(table, "--label", "=it's,size,same", "--group", "family", "--out", out)
    assert result.exit_code == 0, result.output
    saved = load_run(out)
    best = saved.table("best.csv")
    assert best["label"].tolist() == ["'=it's", "size", "same"]
    assert best["metric"][:2].tolist() == ["balanced_accuracy", "r2"] and best["score"][0] > 0.9
    assert "one class" in best["problem"][2] and "figures/scan.png" in saved.files
    assert "as asked" not in result.output and f"Audit next: {best['audit'][0]}" in result.output
    for line, continuous in zip(best["audit"], (False, True), strict=False):
        settings = audit_settings(line)
        examples = read_files(settings)[0]
        assert examples.feature_names == ("u", "v", "w") and len(set(examples.groups)) == 40
        assert settings.continuous == continuous and not settings.out_dir.is_relative_to(out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--label", "size,sise"], "did you mean 'size'"),
        (["--label", "size,size"], "twice"),
        (["--label", "same"], "only one class"),
        (["--label", "size", "--site", "heads"], "site needs a model"),
        (["--label", "size", "--model", "m"], "model has nothing to read"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(table, tmp_path, words, cause):
    result = run(table, *words, "--out", tmp_path / "out")
    assert result.exit_code == 2 and cause in result.output and not (tmp_path / "out").exists()


@pytest.mark.parametrize("names", ["a,b", "a,same,b"])
def test_an_arrays_labels_stand_in_a_file_that_the_next_audit_names_too(tmp_path, names):
    Z = np.random.default_rng(0).normal(size=(100, 2, 3)).astype(np.float16)
    np.save(tmp_path / "Z.npy", Z)
    labels = pd.DataFrame({"a": Z[:, 0, 0] > 0, "same": 1, "b": Z[:, 1, 0] > 0})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    best = scan_file(tmp_path / "Z.npy", label=f"{tmp_path / 'labels.csv'}:{names}").best
    assert best["label"].tolist() == names.split(",") and best["layer"].dropna().tolist() == [0, 1]
    examples = read_files(audit_settings(best["audit"].iloc[-1]))[0]
    assert examples.y.tolist() == labels["b"].tolist()


def test_named_layers_are_listed_with_their_numbers(tmp_path):
    first, last = np.random.default_rng(0).normal(size=(2, 60, 2))
    np.savez(file := tmp_path / "a.npz", first=first, last=last, y=last[:, 0] > 0)
    notes = scan_file(file, layers=-1).notes
    assert "The layers are numbered in their order: 1 is 'last'." in notes
    with pytest.raises(ValueError, match=r"cannot hold 2.*0 is 'first', 1 is 'last'"):
        scan_file(file, layers=2)


def test_a_folder_with_other_files_is_refused(table):
    result = run(table, "--label", "size", "--out", table.parent)
    assert result.exit_code == 1 and "Choose another folder" in result.output
    assert list(table.parent.glob("*.csv")) == [table]


@pytest.fixture
def texts(tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(WORDS, (80, 6))
    frame = pd.DataFrame({"text": list(map(" ".join, words))})
    frame = frame.assign(has=(words == WORDS[0]).any(axis=1), coin=rng.random(80) < 0.5)
    frame.to_csv(tmp_path / "texts.csv", index=False)
    return tmp_path / "texts.csv", frame


def test_the_heads_of_two_models_are_those_that_extract_gives(texts, tiny_models):
    (file, frame), models = texts, [str(tiny_models[name]) for name in ("gpt2", "distilbert")]
    found = scan_file(file, label="has,coin", text="text", model=models, site="heads")
    Z = {model: extract(frame["text"], model, site="heads") for model in models}
    expected = scan(Z, frame[["has", "coin"]]).table
    assert found.table["layer"].tolist() == (expected["layer"] + 1).tolist()
    columns = ["label", "model", "head", "score"]
    pd.testing.assert_frame_equal(found.table[columns], expected[columns])
    assert "--site attention" in found.next_audit
    last = Z[models[0]].shape[1]
    assert found.probe("has", -1, model=models[0]) is found.probe("has", last, model=models[0])
    with pytest.raises(ValueError, match="layers cannot hold 0"):
        scan_file(file, label="has", text="text", model=models[0], site="mlp", layers=[0])


def test_only_a_span_is_read(texts, tiny_models):
    (file, frame), model = texts, tiny_models["distilbert"]
    first = frame["text"].str.split().str[0]
    frame.assign(short=first.str.len() < 4, span=[f"[0, {len(w)}]" for w in first]).to_csv(file)
    options = {"label": "short", "text": "text", "model": str(model), "layers": 0}
    found, whole = scan_file(file, span="span", **options), scan_file(file, **options)
    assert found.best["score"][0] > 0.95 > whole.best["high"][0]
    assert "--span span" in found.next_audit and audit_settings(whole.next_audit).layers == (0,)


def test_each_next_audit_has_a_folder_of_its_own_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Z = np.random.default_rng(0).normal(size=(60, 2))
    np.savez(tmp_path / "code.npz", Z=Z, **{"C++": Z[:, 0] > 0, "C#": Z[:, 1] > 0})
    lines = scan_file("~/code.npz", label="C++,C#").best["audit"]
    expected = [tmp_path / "code-audit-C-", tmp_path / "code-audit-C-2"]
    assert [audit_settings(line).out_dir for line in lines] == expected


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_next_audit_cuts_texts_on_the_side_that_the_scan_did(texts, tiny_models, side):
    options = {"label": "has", "text": "text", "model": str(tiny_models["gpt2"]), "layers": 0}
    found = scan_file(texts[0], pooling="last", truncation_side=side, **options)
    assert audit_settings(found.next_audit).truncation_side == side
