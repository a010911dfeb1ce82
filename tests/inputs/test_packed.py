"""Tables that are packed with zstd."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from probebook.inputs import encoding

FRAME = pd.DataFrame(
    {"a": np.random.default_rng(0).normal(size=200), "label": ["cat", "café"] * 100}
)
CSV = FRAME.to_csv(index=False).encode()
pack = partial(pa.compress, codec="zstd", asbytes=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.TSV", FRAME.to_csv(sep="\t", index=False).encode("utf-16")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True).encode()),
    ],
    ids=["csv", "tsv", "jsonl"],
)
def test_it_equals_the_plain_file_in_one_frame_or_several(read, name, content):
    plain = read(content, name)
    for packed in (pack(content), pack(content[:999]) + pack(content[999:])):
        found = read(packed, f"{name}.zst")
        np.testing.assert_array_equal(found.Z, plain.Z)
        assert found.y.tolist() == FRAME["label"].tolist() and found.notes == plain.notes


@pytest.mark.parametrize(
    "content", [pack(CSV)[:-20], pack(CSV)[:3], pack(CSV) + b"more", CSV], ids=range(4)
)
def test_a_damaged_one_is_refused(refusal, content):
    assert "it cannot be read (" in refusal(content, "a.csv.zst")


def test_only_text_within_the_limit_is_unpacked(refusal, monkeypatch):
    assert "unpack it first" in refusal(pack(CSV), "a.npz.zst")
    monkeypatch.setattr(encoding, "MAX_TEXT_BYTES", len(pack(CSV)))
    assert "unpacked, it is over the limit" in refusal(pack(CSV), "a.csv.zst")
