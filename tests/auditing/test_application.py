"""``probebook apply``: what it replaces, what it scores, and which rows it writes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from probebook import audit, audit_file, load_probe
from probebook.auditing.kept import batches, thresholds, training_set
from probebook.auditing.kept.application import apply_probe
from probebook.cli import app
from probebook.inputs import limits, stacks
from probebook.inputs.places import InputError
from probebook.storage.runs import load_run, save_run

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(140, 2))
TABLE = pd.DataFrame({"a": Z[:, 0], "b": Z[:, 1], "label": (Z.sum(axis=1) > 0) * 1})
OLD = TABLE[:100].assign(split=["train"] * 80 + ["test"] * 20)
WORDS = ["the", "film", "is", "a", "this", "was"]
TEXTS = [" ".join([w, *RNG.choice(WORDS, 7)]) for w in ["bad", "good"] * 40]
REVIEWS = pd.DataFrame({"text": TEXTS, "label": [0, 1] * 40})


@pytest.fixture(scope="module")
def audits(tmp_path_factory, tiny_models):
    """An audit of features with a split, and a cross-fitted one of texts."""
    folder = tmp_path_factory.mktemp("audits")
    OLD.to_csv(folder / "features.csv", index=False)
    REVIEWS[:60].to_csv(folder / "texts.csv", index=False)
    options = {"text": "text", "model": str(tiny_models["distilbert"]), "layers": [1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEBOOK_CACHE", str(folder / "cache"))
        audit_file(folder / "features.csv").save(folder / "features")
        audit_file(folder / "texts.csv", **options).save(folder / "texts")
    return folder


@pytest.fixture
def apply(audits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def apply(audit, content, *words, out="p.csv"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "new.csv").write_text(text)
        return CliRunner().invoke(
            app, ["apply", str(audits / audit), "new.csv", "--out", out, *words]
        )

    return apply


def written():
    return pd.read_csv("p.csv", dtype=str, keep_default_na=False)


def test_no_file_is_replaced_for_its_header(apply, tmp_path):
    mine = TABLE.assign(prediction=1).rename_axis("id")[["prediction", "a", "b"]].to_csv()
    (tmp_path / "other.csv").write_text(mine)
    for out in ("new.csv", str(tmp_path / "new.csv"), "other.csv"):
        assert apply("features", mine, out=out).exit_code == 2
        assert (tmp_path / out).read_text() == mine
    assert apply("features", TABLE).exit_code == apply("features", TABLE[:5]).exit_code == 0
    written().assign(checked="yes").to_csv("p.csv", index=False)
    assert "has been edited" in apply("features", TABLE).output and "checked" in written()


def test_an_audit_is_not_replaced_by_one_of_its_own_tables(audits, tmp_path):
    folder = shutil.copytree(audits / "features", tmp_path / "audit")
    words = ["audit", str(folder / "predictions.csv.gz"), "--out", str(folder)]
    assert "is an input" in CliRunner().invoke(app, words).output


def test_only_new_rows_are_scored_in_any_order_and_precision(apply, audits):
    expected = load_probe(audits / "features").evaluate(Z[80:], TABLE["label"][80:])
    shuffled = TABLE.astype({"a": "float32"}).sample(frac=1, random_state=0)[["label", "b", "a"]]
    output = apply("features", shuffled, "--label", "label").output
    assert "80 of the 140 examples were used" in output and f"accuracy {expected}." in output
    assert len(written()) == 140
    result = apply("features", TABLE[:50], "--label", "label")
    assert result.exit_code == 0 and "None is left" in result.output
    assert "Score:" not in result.output and len(written()) == 50


def test_texts_are_recognised_and_not_stored(apply, audits):
    retyped = REVIEWS.assign(text=REVIEWS["text"].str.replace(" ", "  "))[::-1]
    assert "60 of the 80 examples were used" in apply("texts", retyped, "--label", "label").output
    assert len(load_run(audits / "texts").files[training_set.FILE]) < 8 * 60 + 100


def test_an_audit_without_hashes_knows_its_own_file(apply, audits, tmp_path):
    for name in ("features", "texts"):
        run = load_run(audits / name)
        del run.files[training_set.FILE]
        save_run(run, tmp_path / name)
    assert "80 of the 100" in apply(tmp_path / "features", OLD, "--label", "label").output
    resaved = REVIEWS[:60].assign(more=1)
    assert "None is left" in apply(tmp_path / "texts", resaved, "--label", "label").output
    output = apply(tmp_path / "texts", REVIEWS, "--label", "label").output
    assert "kept no hashes" in output and "Score:" in output


def test_one_class_has_a_recall(apply, audits):
    ones = TABLE[100:].query("label == 1")
    output = apply("features", ones, "--label", "label").output
    assert "Score: recall" in output and "balanced" not in output
    found = load_probe(audits / "features").evaluate(-ones[["a", "b"]], ones["label"])
    assert (found.metric, found.chance, found.below_chance) == ("recall", 0.5, False)
    sentence = audit_file(audits / "features.csv", test="new.csv").transfer_sentence
    assert "recall of it" in sentence and "balanced" not in sentence


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("text\ngood\n\nbad\n\n", "012"),
        ('text\ngood\n""\nbad\n""\n', "0123"),
        ("text,more\ngood,x\n ,y\n\nbad,z\n", "012"),
        ("text,more\ngood,x\n,\nbad,z\n,\n", "012"),
        ("id,text\n7,good\n9,\n8,bad\n", "798"),
    ],
)
def test_a_row_without_a_text_keeps_its_place_and_its_id(apply, audits, content, ids):
    assert "Wrote 2 predictions" in apply("texts", content).output
    good, bad = map(str, load_probe(audits / "texts").predict(["good", "bad"]))
    assert list(written()["id"]) == list(ids)
    assert list(written()["prediction"]) == [good, "", bad, ""][: len(ids)]


def test_an_empty_text_needs_no_label_and_is_not_scored(apply):
    output = apply(
        "texts", "text,label\ngood,1\n,\nbad,0\n,1\nnot bad,0\n", "--label", "label"
    ).output
    assert "Score:" in output and list(written()["prediction"] != "") == [1, 0, 1, 0, 1]


def test_words_without_the_label_are_predicted_too(tiny_models, tmp_path, monkeypatch):
    lines = []
    for text in TEXTS[:40]:
        for at, word in enumerate(text.split()[:5], 1):
            number = {"film": "Number=Sing", "the": "Number=Plur"}.get(word, "_")
            lines.append(f"{at}\t{word}\t_\tX\t_\t{number}\t0\troot\t_\t_\n")
        lines.append("\n")
    (old := tmp_path / "old.conllu").write_text("".join(lines[:180]))
    (new := tmp_path / "new.conllu").write_text("".join(lines))
    result = audit_file(old, label="Number", model=str(tiny_models["distilbert"]), layers=[1])
    applied = apply_probe(result.probe(), new, label="Number")
    assert len(applied.table) == 200 and applied.findings[0].startswith("Score:")
    monkeypatch.setattr(batches, "MOST_EXAMPLES", 67)  # A batch ends inside a sentence.
    again = apply_probe(result.probe(), new, label="Number")
    pd.testing.assert_frame_equal(again.table, applied.table, atol=1e-4)
    assert again.findings[0] == applied.findings[0]
    monkeypatch.setattr(thresholds, "was_trained_on", lambda each, *_: each.positions < 0)
    with pytest.raises(InputError, match="needs 299 groups of benign examples"):
        thresholds.on_file(result.probe(), tmp_path, new, {}, None, None)


@pytest.fixture
def in_pieces(monkeypatch):
    """From now on a file has pieces of ten rows, in batches of four, and no audit would take it."""

    def start():
        monkeypatch.setattr(limits, "PIECE_ROWS", 10)
        monkeypatch.setattr(limits, "MAX_EXAMPLES", 30)
        monkeypatch.setattr(batches, "MOST_EXAMPLES", 4)
        monkeypatch.setattr(stacks, "_VALUES_AT_ONCE", 14)

    return start


NAMED = TABLE.assign(id=[f"r{at}" for at in range(140)], group=[*np.arange(138) // 3, "x", "x"])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda name: TABLE.to_csv(name, index=False)),
        ("a.tsv.gz", lambda name: NAMED.to_csv(name, sep="\t", index=False, encoding="utf-16")),
        ("a.jsonl", lambda name: NAMED.to_json(name, orient="records", lines=True)),
        ("a.parquet", lambda name: NAMED.astype({"group": str}).to_parquet(name)),
        ("a.npz", lambda name: np.savez(name, Z=Z, label=TABLE["label"])),
        ("a.npy", lambda name: (np.save(name, Z), np.save("a_labels.npy", TABLE["label"]))),
    ],
)
def test_a_file_in_pieces_gets_the_answers_and_the_score_of_the_whole(
    audits, tmp_path, monkeypatch, in_pieces, name, write
):
    monkeypatch.chdir(tmp_path)
    write(name)
    probe, options = load_probe(audits / "features"), {"audit": audits / "features"}
    whole = apply_probe(probe, Path(name), label="label", **options)
    assert whole.table["prediction"].tolist() == probe.predict(Z).tolist()
    in_pieces()
    found = apply_probe(probe, Path(name), label="label", out=Path("p.csv"), **options)
    assert Path("p.csv").read_bytes() == whole.csv and found.answered == 140
    assert found.findings == whole.findings != () and found.notes == whole.notes


def test_texts_in_pieces_keep_their_gaps_and_their_quotes(apply, in_pieces):
    texts = ['"good"', *(text if at % 5 else "" for at, text in enumerate(TEXTS[:40])), '"bad']
    content = "text\tmore\n" + "".join(f"{t}\t{'x' * (at % 2)}\n" for at, t in enumerate(texts))
    assert apply("texts", content).exit_code == 0
    whole = written().set_index("id").replace("", "nan").astype(float)
    in_pieces()
    assert "Wrote 34 predictions" in apply("texts", content).output and len(whole) == 42
    found = written().set_index("id").replace("", "nan").astype(float)
    pd.testing.assert_frame_equal(found, whole, atol=1e-4)


def test_a_mistake_in_the_last_piece_leaves_the_earlier_output(apply, in_pieces, tmp_path):
    in_pieces()
    assert apply("features", TABLE[:5]).exit_code == 0
    result = apply("features", TABLE.to_csv(index=False) + "1,oops,0\n")
    assert result.exit_code == 2 and "column 'b', row 142" in result.output
    assert len(written()) == 5 and not list(tmp_path.glob(".*partial"))


def test_an_audit_in_float16_is_that_in_float32(monkeypatch):
    narrow = (np.stack([Z, Z**2], axis=1) * 3_000).astype(np.float16)  # Their squares overflow.
    expected = audit(narrow, TABLE["label"], layers=[0])
    monkeypatch.setattr("probebook.auditing.features.layers.WIDENED_VALUES", 0)
    found = audit(narrow, TABLE["label"], layers=[0])
    assert (found.Z.dtype, expected.Z.dtype) == (np.float16, np.float32)
    assert found.warnings == expected.warnings
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name], table, atol=1e-4, obj=name)


def test_named_layers_are_recognised_in_any_order(tmp_path):
    layers = {"late": Z, "unused": np.full_like(Z, np.inf), "early": Z[::-1] ** 2}
    old = {name: values[:100] for name, values in layers.items()}
    result = audit(old, TABLE["label"][:100], layers=[0, 2])
    result.save(tmp_path / "audit")
    assert "0 is 'late', 2 is 'early'" in " ".join(result.notes)
    probe, options = result.probe(0), {"label": "y", "audit": tmp_path / "audit"}
    for names in (["early", "unused", "late"], ["early", "late"], ["late"]):
        np.savez(tmp_path / "a.npz", **{name: layers[name] for name in names}, y=TABLE["label"])
        found = apply_probe(probe, tmp_path / "a.npz", **options)
        assert found.table["prediction"].tolist() == probe.predict(Z).tolist()
        assert (probe.predict({name: layers[name] for name in names}) == probe.predict(Z)).all()
        assert f"accuracy {probe.evaluate(Z[100:], TABLE['label'][100:])}." in found.findings[0]
    np.savez(tmp_path / "a.npz", early=Z, y=TABLE["label"])
    with pytest.raises(InputError, match="it has no layer 'late'"):
        apply_probe(probe, tmp_path / "a.npz", **options)


def test_the_score_takes_the_audits_column_of_groups(apply, tmp_path):
    table = TABLE.assign(family=np.arange(140) // 5)
    table[:100].to_csv(tmp_path / "old.csv", index=False)
    audit_file(tmp_path / "old.csv", group="family").save(folder := tmp_path / "audit")
    new, probe = table[100:], load_probe(folder)
    expected = probe.evaluate(new, new["label"], new["family"])
    assert expected.low < probe.evaluate(new, new["label"]).low
    assert f"accuracy {expected}." in apply(folder, new, "--label", "label").output
    assert "as unrelated" in apply(folder, TABLE[100:], "--label", "label").output
    output = apply(folder, new[:5], "--label", "label").output
    assert "in one group" in output and "Score:" not in output and len(written()) == 5
