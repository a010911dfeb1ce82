"""Stored features: dicts of layers, memory maps and .npy files, read a layer at a time."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from probebook.auditing.features import layers
from probebook.auditing.features.layers import gather, read_files
from probebook.auditing.settings import AuditSettings
from probebook.inputs import npz, stacks
from probebook.inputs.examples import InputError, check_examples
from probebook.inputs.read import read_each, read_examples
from probebook.inputs.roles import Request
from probebook.settings import SettingsError

Z = np.random.default_rng(0).integers(-99, 99, size=(20, 3, 4)).astype(np.float16) / 8
Y = np.arange(20) % 2
NAMES = ("block1", "block2", "block10")


@pytest.fixture(autouse=True)
def in_small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stacks, "_VALUES_AT_ONCE", 40)
    monkeypatch.setattr(npz, "_KEPT_BYTES", 0)


def chosen(examples, wanted=None, test=None):
    tests = {"test": test} if test else {}
    return gather(examples, tests, AuditSettings.parse({"layers": wanted}))


def named(Z):
    return {name: Z[:, at].copy() for at, name in enumerate(NAMES)}


def saved(Z, form):
    """The examples of ``Z`` and ``Y`` that were given in some form."""
    np.save("X.npy", Z)
    np.save("y.npy", Y)
    if form.endswith("npz"):
        save = np.savez_compressed if "packed" in form else np.savez
        whole = {"Z": np.asfortranarray(Z) if "fortran" in form else Z}
        save(form, **named(Z) if "named" in form else whole, y=Y)
    elif form.endswith("safetensors"):
        save_file((named(Z) if "named" in form else {"Z": Z}) | {"y": Y}, form)
    elif form != "X.npy":
        given = {"array": Z, "named": named(Z), "map": np.load("X.npy", mmap_mode="r")}
        return check_examples(given[form], Y)
    return read_examples(form)


FORMS = ["array", "named", "map", "X.npy", "a.npz", "packed.npz", "fortran.npz", "named.npz"]
FORMS += ["a.safetensors", "named.safetensors"]


@pytest.mark.parametrize("form", FORMS)
def test_only_the_chosen_layers_are_read_and_checked(form):
    holed = Z.copy()
    holed[17, 1, 3] = np.inf
    examples = saved(holed, form)
    found = chosen(examples, [-1, 0])
    np.testing.assert_array_equal(found.Z, Z[:, [0, 2]].astype(np.float32), strict=True)
    assert (found.layers, found.layer_count, examples.y.tolist()) == ([0, 2], 3, Y.tolist())
    assert examples.layer_names == (NAMES if "named" in form else None)
    with pytest.raises(InputError, match=r"position 17: feature 3 of layer (1|'block2') is inf"):
        chosen(examples, [1])


@pytest.mark.parametrize("given", [Z, Z[:, 0].astype(float), named(Z)], ids=["3d", "2d", "dict"])
def test_the_callers_later_changes_do_not_reach_the_audit(given):
    examples = check_examples(given, Y)
    found = chosen(examples, test=examples)
    for array in given.values() if isinstance(given, dict) else [given]:
        assert not any(np.shares_memory(own, array) for own in (found.Z, found.tests["test"]))


def test_changes_to_a_map_that_is_copied_on_write_stay():
    np.save("X.npy", Z)
    mapped = np.load("X.npy", mmap_mode="c")
    mapped += 1
    np.testing.assert_array_equal(chosen(check_examples(mapped, Y)).Z, Z + 1)
    np.testing.assert_array_equal(mapped, Z + 1)


@pytest.mark.parametrize(
    "index", [3, np.s_[2:9], np.s_[:, 1], np.s_[Y == 1, -1], np.s_[:, [2, 0]], np.s_[4, 1:, 2]]
)
def test_a_stack_is_indexed_as_an_array_is(index):
    np.testing.assert_array_equal(check_examples(Z, Y).Z[index], Z[index].astype("f4"), strict=True)


def test_large_float16_stays_narrow(monkeypatch):
    monkeypatch.setattr(layers, "WIDENED_VALUES", 100)
    np.testing.assert_array_equal(chosen(check_examples(Z, Y)).Z, Z, strict=True)


def test_names_are_noted_and_match_a_test_set():
    examples = check_examples(named(Z), Y)
    test = check_examples(dict(reversed(named(-Z).items())), Y)
    found = chosen(examples, [0, 2], test)
    np.testing.assert_array_equal(found.tests["test"], -found.Z)
    assert found.notes == ["The layers are numbered in their order: 0 is 'block1', 2 is 'block10'."]
    with pytest.raises(SettingsError, match=r"cannot hold 10.*2 is 'block10'"):
        chosen(examples, [10])


def test_a_copy_of_the_label_in_the_chosen_layer_is_noted():
    leaking = Z.copy()
    leaking[:, 1, 2] = Y
    assert "may be copies of the label" in chosen(saved(leaking, "a.npz"), [1]).notes[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "there are no layers"),
        ({"a": Z[:, 0], "b": Z[:, 1, :2]}, "the layer 'b' has the shape (20, 2), but 'a' has"),
        ({"a": Z}, "the layer 'a' must have the shape (n, d)"),
        ({"a": Z[1:, 0]}, "it has 20 entries, but Z has 19"),
        ({"a": [["x"]] * 20}, "layer 'a', position 0: feature 0 is 'x'"),
    ],
)
def test_a_bad_dict_of_layers(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_examples(given, Y)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_inside_an_archive_is_found(save):
    save("a.npz", Z=np.random.default_rng(0).normal(size=(20, 3, 400)), y=Y)
    content = Path("a.npz").read_bytes()
    Path("a.npz").write_bytes(content[:90_000] + bytes(8) + content[90_008:])
    with pytest.raises(InputError, match="damaged"):
        chosen(read_examples("a.npz"), [0])


TABLE = pd.DataFrame({"id": [f"r{i}" for i in range(20)], "topic": Y, "who": np.arange(20) // 4})


@pytest.mark.parametrize(
    ("features", "other", "label"),
    [
        ("X_train.npy", "y_train.npy", None),
        ("dev_features.npy", "dev_labels.npy", None),
        ("acts.npy", "acts_labels.npy", None),
        ("acts.npy", "answers.npy", "answers.npy"),
        ("acts.npy", "acts.csv", "topic"),
        ("acts.npy", "meta.csv", "meta.csv:topic"),
        ("acts.npy", "labels.txt", None),
    ],
)
def test_the_labels_of_an_npy_file(features, other, label):
    np.save(features, Z)
    group = "who" if other.endswith(".csv") else None
    if other.endswith(".npy"):
        np.save(other, Y.astype(float))
    else:
        (TABLE if group else pd.DataFrame({"label": Y})).to_csv(other, index=False)
    examples = read_examples(features, label, group=group)
    np.testing.assert_array_equal(examples.Z, Z)
    assert repr(examples.y.tolist()) == repr(Y.tolist())
    if group:
        assert (examples.groups == TABLE["who"]).all() and (examples.ids == TABLE["id"]).all()


def test_several_labels_groups_and_targets_of_an_npy_file():
    np.save("X.npy", Z)
    np.save("g.npy", TABLE["who"])
    np.save("t.npy", Z[:, 0, :2])
    TABLE.assign(other=1 - Y).to_csv("meta.csv", index=False)
    found = read_each(Path("X.npy"), ["meta.csv:topic", "other"], Request({"group": "g.npy"}))
    assert list(found) == ["topic", "other"] and (found["other"].y == 1 - Y).all()
    assert (found["topic"].groups == TABLE["who"]).all()
    targets = read_examples("X.npy", "t.npy", continuous=True)
    np.testing.assert_array_equal(targets.y, Z[:, 0, :2])
    assert targets.digest != found["topic"].digest


def test_a_test_file_never_gets_the_labels_of_the_training_file():
    for name, values in {"X": Z, "answers": Y, "X_test": -Z}.items():
        np.save(name, values)
    settings = AuditSettings.parse({"file": "X.npy", "label": "answers.npy", "test": "X_test.npy"})
    with pytest.raises(InputError, match=r"X_test\.npy: it holds features alone"):
        read_files(settings)
    np.save("y_test.npy", 1 - Y)
    assert [each.y[0] for each in read_files(settings)] == [0, 1]


def test_a_bad_npy_file(refusal):
    np.save("X.npy", Z)
    assert "--label y.npy" in refusal(None, "X.npy")
    np.savetxt("y.csv", Y, "%d")
    with pytest.raises(InputError, match="add a header row"):
        read_examples("X.npy")
    np.save("y.npy", Y[1:])
    assert "which of 'y.csv', 'y.npy'" in refusal(None, "X.npy")
    assert "it has 20 examples, but y.npy has 19" in refusal(None, "X.npy", label="y.npy")
    assert "cut short" in refusal(Path("X.npy").read_bytes()[:-1], "X.npy")
    np.save("X.npy", named(Z))
    assert "never unpickled" in refusal(None, "X.npy")


def sparse(shape):
    """X.npy in float16, all of it a hole in the file, with two classes in y.npy."""
    np.save("y.npy", np.arange(shape[0]) % 2)
    return np.lib.format.open_memmap("X.npy", "w+", np.float16, shape)


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="It needs Linux.")
@pytest.mark.parametrize("from_file", [True, False])
def test_a_layer_costs_its_own_memory_and_not_that_of_the_file(monkeypatch, from_file):
    monkeypatch.setattr(stacks, "_VALUES_AT_ONCE", 2**23)
    mapped = sparse((3_000, 33, 4_096))  # 811 MB. benchmarks/large_data.py takes 20,000 rows.
    Path("/proc/self/clear_refs").write_text("5")  # The peak counts from here.
    before = status("VmRSS")
    examples = read_examples("X.npy") if from_file else check_examples(mapped, np.load("y.npy"))
    assert chosen(examples, [16]).Z.shape == (3_000, 1, 4_096)
    assert status("VmHWM") - before < 120e6


def test_too_many_layers_are_refused_before_any_is_read(monkeypatch):
    sparse((20_000, 33, 4_096))
    monkeypatch.setattr(stacks, "_blocks", lambda *_: pytest.fail("It was read."))
    monkeypatch.setattr("probebook.inputs.digests.file_digest", None)
    with pytest.raises(InputError, match="choose at most 30 of the layers with --layers"):
        chosen(read_examples("X.npy"))


def test_a_million_examples_and_a_thousand_classes_lie_within_the_limits():
    mapped = sparse((1_000_000, 13, 768))
    examples = check_examples(mapped, np.arange(1_000_000) % 1_000)
    assert examples.Z.shape == mapped.shape and len(np.unique(examples.y)) == 1_000
