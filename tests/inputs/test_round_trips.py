"""Whatever pandas or the csv module writes is read back as it was, but for line ends and NFC."""

import csv
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probebook.inputs.read import read_examples

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
ROWS = 12
# A lone carriage return is left out: pandas writes it without quotes, where it ends the row.
AWKWARD = [*"\",;|\t\n '\\#=é€ж語😀\u2028", "\r\n", '""', "NA", "null", "1.50", "007", "label"]
PIECES = st.sampled_from(AWKWARD) | st.characters(exclude_categories=["Cs", "Cc"])
TEXTS = st.lists(PIECES, min_size=1, max_size=6).map("".join).filter(str.strip)
CLASSES = st.sampled_from([("cat", "café"), (0, 1), (False, True), (-1, 7), ("a, b", 'c "d"')])


def with_csv(**dialect):
    def write(frame, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([frame.columns, *frame.to_numpy(object)])

    return write


WRITERS = {
    "pandas.csv": lambda frame, path: frame.to_csv(path, index=False),
    "index.csv": lambda frame, path: frame.to_csv(path),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, sep=";", encoding="utf-8-sig"),
    "pandas.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "pandas.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "pandas.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "pandas.json": lambda frame, path: frame.to_json(path),
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "module.csv": with_csv(),
    "quoted.csv": with_csv(quoting=csv.QUOTE_ALL),
    "module.tsv": with_csv(dialect="excel-tab"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


@pytest.mark.parametrize("name", WRITERS)
@seeded
@given(st.lists(TEXTS, min_size=1, max_size=4), CLASSES, st.permutations(["text", "label"]))
def test_texts_and_labels(folder, name, drawn, classes, columns):
    texts = [*drawn, *(f"plain text {i}" for i in range(ROWS - len(drawn)))]
    frame = pd.DataFrame({"text": texts, "label": classes * (ROWS // 2)})
    WRITERS[name](frame[columns], folder / name)
    found = read_examples(folder / name, "label", "text")
    assert found.texts == [normalize("NFC", text.replace("\r\n", "\n")) for text in texts]
    assert found.y.tolist() == frame["label"].tolist()


@pytest.mark.parametrize("name", [name for name in WRITERS if "json" not in name])
@seeded
@given(st.lists(st.floats(-(2.0**40), 2.0**40, width=32), min_size=1, max_size=8), CLASSES)
def test_numbers_and_labels(folder, name, drawn, classes):
    """JSON is left out, since pandas rounds the numbers that it writes there."""
    Z = np.random.default_rng(0).normal(size=(ROWS, 2)).astype(np.float32)
    Z.flat[: len(drawn)] = drawn
    frame = pd.DataFrame(Z, columns=["width", "depth"]).assign(label=classes * (ROWS // 2))
    WRITERS[name](frame, folder / name)
    found = read_examples(folder / name, "label")
    assert found.feature_names == ("width", "depth")
    np.testing.assert_array_equal(found.Z.reshape(Z.shape).astype(np.float32), Z)
    assert found.y.tolist() == frame["label"].tolist()
