"""One reading of a file for several labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probebook.inputs.examples import InputError
from probebook.inputs.read import read_each, read_examples
from probebook.inputs.roles import Request

Z = np.random.default_rng(0).integers(-99, 99, size=(20, 2)) / 8
LABELS = {"odd": [0, 1] * 10, "late": ["no"] * 10 + ["yes"] * 10}
FRAME = pd.DataFrame({"a": Z[:, 0], "b": Z[:, 1]} | LABELS)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("a.csv", index=False)
    np.savez("a.npz", Z=Z, **LABELS)


@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
def test_labels_share_their_features_and_are_none_of_them(name):
    found = read_each(Path(name), ["Late", "odd"], Request())
    assert list(found) == ["Late", "odd"] and found["Late"].Z is found["odd"].Z
    for each, label in zip(found.values(), ("late", "odd"), strict=True):
        np.testing.assert_array_equal(each.Z, Z[:, None])
        assert (each.y.tolist(), each.roles) == (LABELS[label], {"label": label})


def test_texts_and_continuous_labels():
    found = read_each(Path("a.csv"), ["a", "b"], Request({"text": "late"}, continuous=True))
    assert found["a"].texts is found["b"].texts and found["b"].target_names == ("b",)
    np.testing.assert_array_equal(found["b"].y, Z[:, 1:])


def test_without_labels_the_usual_one_is_read():
    np.savez("b.npz", Z=Z, y=LABELS["odd"])
    assert read_each(Path("b.npz"), [], Request())["y"].y.tolist() == LABELS["odd"]


def test_each_label_of_a_treebank_has_its_own_words(tmp_path):
    words = [("the", "DET", "_"), ("dog", "NOUN", "Number=Sing"), ("dogs", "NOUN", "Number=Plur")]
    lines = [f"{n}\t{w}\t_\t{t}\t_\t{f}\t0\troot\t_\t_\n" for n, (w, t, f) in enumerate(words, 1)]
    (tmp_path / "a.conllu").write_text(("".join(lines) + "\n") * 6)
    for label, each in read_each(Path("a.conllu"), ["Number", "upos"], Request()).items():
        alone = read_examples("a.conllu", label)
        assert (each.positions.tolist(), each.notes) == (alone.positions.tolist(), alone.notes)
        assert len(each.y) == {"Number": 12, "upos": 18}[label]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("odd,lat", "no column 'lat'; did you mean 'late'"),
        ("odd,odd", "twice"),
        ("odd,ODD", "twice"),
        ("odd,late,a", "column 'a', row 2: the label .* looks continuous"),
    ],
)
def test_a_bad_label_is_named(labels, message):
    with pytest.raises(InputError, match=message):
        read_each(Path("a.csv"), labels.split(","), Request())
