import hashlib

import pandas as pd
import pytest

from probebook_book.datasets import cad, sst
from probebook_book.datasets.fetch import DataError

SENTENCES = "1 crème brûlée\x85 , and more .\n0 null\n".encode()
PAIRS = b'Sentiment\tText\tbatch_id\nNegative\t"A ""bad"" film"\t7\nPositive\tA good film\t7\n'


@pytest.fixture
def served(server, monkeypatch):
    files = [(sst, "test", "stsa.binary.test", SENTENCES)]
    files += [(cad, part, f"{part}_paired.tsv", PAIRS) for part in cad.SHA256]
    for module, part, name, content in files:
        (server.folder / name).write_bytes(content)
        monkeypatch.setattr(module, "ADDRESS", server.url)
        monkeypatch.setitem(module.SHA256, part, hashlib.sha256(content).hexdigest())
    return server


def test_a_line_of_sst_is_a_label_and_a_sentence(served):
    expected = {"text": ["crème brûlée\x85 , and more .", "null"], "label": [1, 0]}
    assert sst.load_sst("test").to_dict("list") == expected
    with pytest.raises(ValueError, match="train, dev, test, and no 'validation'"):
        sst.load_sst("validation")


def test_each_original_is_followed_by_its_revision(served):
    assert cad.load_pairs().to_numpy().tolist() == [
        [f"{part}/0", *row]
        for part in ("dev", "test")
        for row in (["original", 'A "bad" film', 0], ["revision", "A good film", 1])
    ]


def test_an_edited_copy_and_a_cut_off_download_are_refused(served, tmp_path, monkeypatch):
    (tmp_path / "sst").mkdir()
    (tmp_path / "sst" / "stsa.binary.test").write_bytes(SENTENCES.replace(b"0", b"1"))
    monkeypatch.setenv("PROBEBOOK_DATA", str(tmp_path))
    with pytest.raises(DataError, match=r"stsa\.binary\.test has the SHA-256"):
        sst.load_sst("test")
    with pytest.raises(DataError, match="neither under PROBEBOOK_DATA"):
        cad.load_pairs(download=False)
    assert not served.requests
    served.cut.add("dev_paired.tsv")
    with pytest.raises(DataError, match="Tried to download"):
        cad.load_pairs()


def test_a_review_is_known_by_its_word_characters():
    reviews = pd.Series(['A "bad"\x96film.', "A bad  film", "A good film"])
    assert cad.among(reviews, pd.Series(["A bad film!"])).tolist() == [True, True, False]
