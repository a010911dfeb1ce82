import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probebook.inputs import limits
from probebook.inputs.encoding import TextFile
from probebook.inputs.jsonl import read_jsonl

Z = np.random.default_rng(0).normal(size=(12, 3, 4)).astype(np.float32)
Y = [0, 1] * 6
SPLIT = ["train"] * 10 + ["test"] * 2
LINES = [json.dumps({"id": f"t{i}", "text": f"NA\r\n\u2028{i}", "label": i % 2}) for i in range(12)]


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def test_npz(read):
    groups = np.array([b"a", b"b", b"c"] * 4)
    ids = np.arange(12) + 7
    content = npz(Z=Z, y=np.array(Y, float), groups=groups, split=SPLIT, ids=ids, label=[{}])
    examples = read(content, "data.npz")
    np.testing.assert_array_equal(examples.Z, Z, strict=True)
    assert repr(examples.y.tolist()) == repr(Y)
    assert (examples.groups.tolist(), examples.split.tolist()) == ([*"abc"] * 4, SPLIT)
    assert examples.ids.tolist() == ids.tolist()
    assert examples.notes[-1] == "These arrays are not used: 'label'."


def test_npz_arrays_can_be_named(read):
    content = npz(z=Z[:, 0], y=Y, tense=[*"ab"] * 6, who=[1, 2, 3] * 4, part=SPLIT, id=Y)
    examples = read(content, "data.npz", label="Tense", group="who", split="part")
    assert (examples.Z.shape, examples.y.tolist()) == ((12, 1, 4), [*"ab"] * 6)
    assert (examples.groups.tolist(), examples.split.tolist()) == ([1, 2, 3] * 4, SPLIT)
    assert examples.ids.tolist() == [*range(12)] and "ids repeat" in examples.notes[-1]


def test_nothing_is_unpickled(refusal):
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    line = refusal(npz(Z=Z, y=[Touch()] * 12), "data.npz")
    assert "array 'y': it holds Python objects" in line and "dtype=str" in line
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2_000_001, 2), "2,000,001 examples are over the limit of 2,000,000"),
        ((12, 16_385), "16,385 features are over the limit of 16,384"),
        ((1_000_000, 7, 4096), "4,096,000,000 values in a layer are over the limit"),
    ],
)
def test_npz_limits_come_from_the_header_alone(refusal, shape, message):
    buffer = io.BytesIO(npz(y=Y))
    with zipfile.ZipFile(buffer, "a") as archive, archive.open("Z.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    assert message in refusal(buffer.getvalue(), "data.npz")


def test_bad_npz(refusal):
    for content, message in [
        (npz(Z=Z, y=Y[:-1]), "array 'y': the shape must be (12,)"),
        (
            npz(arr_0=Z, arr_1=Y),
            "for the features, nor one of shape (n, d) for each layer; it has 'arr_0', 'arr_1'",
        ),
        (npz(), "there are no arrays"),
        (npz(Z=Z, y=Y)[:-30], "cut short"),
        (npz(Z=Z, y=Y)[:90] + bytes(20) + npz(Z=Z, y=Y)[110:], "damaged"),
    ]:
        assert message in refusal(content, "data.npz")
    assert "--text needs a table" in refusal(npz(Z=Z, y=Y), "data.npz", text="text")


@pytest.fixture
def frame():
    table = pd.DataFrame(Z[:, 0], columns=[*"abcd"], index=[f"r{i}" for i in range(12)])
    return table.assign(Label=pd.Categorical(["x", "NA"] * 6))


def test_parquet(read, frame):
    examples = read(frame.to_parquet(), "data.parquet")
    np.testing.assert_array_equal(examples.Z, Z[:, :1], strict=True)
    assert (examples.y.tolist(), examples.ids.tolist()) == (["x", "NA"] * 6, [*frame.index])
    texts = read(frame.assign(text="a\r\nb").to_parquet(), "data.parquet", text="text").texts
    assert texts == ["a\nb"] * 12


def test_bad_parquet(refusal, frame, monkeypatch):
    for table, message in [
        (frame.assign(b=[1.0, None] * 6), "column 'b', row 2: the number is missing"),
        (frame.assign(b=[["a"]] * 12), "column 'b', row 1: it holds records, or lists"),
        (frame.assign(b=pd.Timestamp(2020, 1, 1)), "2020-01-01 00:00:00 is not a number"),
        (frame.assign(Label=[0, 1, None] * 4), "column 'Label', row 3: the label is missing"),
        (frame[:0], "there are no examples"),
    ]:
        assert message in refusal(table.to_parquet(), "data.parquet")
    assert "cut short" in refusal(frame.to_parquet()[:-9], "data.parquet")
    monkeypatch.setattr(limits, "MAX_EXAMPLES", 11)
    assert "more examples than the limit" in refusal(frame.to_parquet(), "data.parquet")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_jsonl(read, encoding):
    content = "\r\n\r\n".join(LINES).replace("\\u2028", "\u2028").replace(": 1}", ': "1"}', 1)
    examples = read(content.encode(encoding), "data.jsonl", text="text")
    assert examples.texts == [f"NA\n\u2028{i}" for i in range(12)]
    assert (examples.y.tolist(), examples.ids[3]) == (Y, "t3")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"text": "cut sh', "line 14: this is not JSON"),
        ("[1, 2]", "line 14: each line must be one object"),
        ('{"text": "\\ud83d", "label": 1}', "line 14: a \\u escape is only half of a character"),
        ('{"text": null, "label": 1}', "column 'text', line 14: the text is empty"),
        ('{"text": NaN, "label": 1}', "column 'text', line 14: the text is empty"),
        ('{"text": "a"}', "column 'label', line 14: the label is missing"),
        ('{"text": "a", "Label": 1}', "two columns have the same name"),
    ],
)
def test_bad_jsonl(refusal, last, message):
    assert message in refusal("\n".join([*LINES, "", last]), "data.jsonl", text="text")


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("nested", [False, True])
def test_keys_that_a_line_lacks_take_no_room(tmp_path, nested):
    records = [{f"key {i}": 0.5} for i in range(1000)]
    path = tmp_path / "data.jsonl"
    path.write_text(jsonl({"more": [record]} if nested else record for record in records))
    (table,) = read_jsonl(TextFile(path, []))
    columns = table.columns.values()
    assert sum(column.nbytes for column in columns) < 2 * path.stat().st_size


def test_a_key_of_its_own_on_each_line(read, refusal):
    content = jsonl({"text": f"t{i}", "label": i % 2, f"key {i}": i} for i in range(1000))
    line = refusal(content, "data.jsonl", ignore=["text"])
    assert "column 'key 0', line 2: the number is missing" in line
    assert read(content, "data.jsonl", text="text").texts == [f"t{i}" for i in range(1000)]


def test_a_key_that_some_lines_lack(read, refusal):
    records = [{"x": 0.1 + i / 7, "label": i % 2} for i in range(12)]
    records[4] |= {"id": 7, "remark": None}
    examples = read(jsonl(records), "data.jsonl")
    assert examples.Z.ravel().tolist() == [record["x"] for record in records]
    assert examples.ids.tolist() == [*range(12)]
    assert examples.notes[-1] == "The column 'remark' is left out: it is empty."
    del records[6]["x"]
    assert "column 'x', line 7: the number is missing" in refusal(jsonl(records), "data.jsonl")


def test_numbers_are_not_texts(refusal, frame):
    assert "is not a text" in refusal(frame.to_parquet(), "data.parquet", text="a")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("data.xlsx", "save the sheet as CSV"),
        ("data.pkl", "never opened"),
        ("data.pt", "never opened"),
        ("data.npy", "not a NumPy array"),
        ("data.h5", "must end in .npz, .csv"),
    ],
)
def test_other_formats(refusal, name, message):
    assert message in refusal("anything", name)


def test_no_file(refusal):
    Path("folder").mkdir()
    assert "it is a folder" in refusal(None, "folder")
    assert "there is no such file" in refusal(None, "absent.csv")
    assert "the file is empty" in refusal(b"", "data.npz")
