import hashlib
import io
import tarfile

import pytest

from probebook_book.datasets import imdb
from probebook_book.datasets.fetch import DataError

REVIEWS = {"pos/10_9": "Très bien.", "neg/0_1": "Bad.\r\n<br />", "pos/2_7": "Fine\x85 really."}


def archive(reviews):
    """The publisher's layout, out of order and with the files that must be skipped."""
    files = {"train/unsup/0_0.txt": "unlabelled", "train/labeledBow.feat": "0 1:1", "README": "."}
    for split in ("test", "train"):
        files |= {f"{split}/{name}.txt": f"{split} {text}" for name, text in reviews.items()}
        for side in ("pos", "neg"):
            urls = (f"http://example.org/title/{side}{n}/usercomments\n" for n in range(11))
            files[f"{split}/urls_{side}.txt"] = "".join(urls)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def served(server, monkeypatch):
    content = archive(REVIEWS)
    (server.folder / "aclImdb_v1.tar.gz").write_bytes(content)
    monkeypatch.setattr(imdb, "ADDRESS", f"{server.url}aclImdb_v1.tar.gz")
    monkeypatch.setattr(imdb, "ARCHIVE_SHA256", hashlib.sha256(content).hexdigest())
    for split in ("train", "test"):
        lines = sorted(
            f"{int('pos' in name)} {hashlib.sha256(f'{split} {text}'.encode()).hexdigest()}\n"
            for name, text in REVIEWS.items()
        )
        monkeypatch.setitem(
            imdb.DIGESTS, split, hashlib.sha256("".join(lines).encode()).hexdigest()
        )
    return server


def test_reviews_are_sorted_labelled_and_tied_to_films(served):
    train, test = imdb.load_imdb()
    assert train["id"].tolist() == ["train/neg/0", "train/pos/2", "train/pos/10"]
    assert train["film"].tolist() == ["neg0", "pos2", "pos10"]
    assert train["label"].tolist() == [0, 1, 1]
    assert test["text"].tolist()[::2] == ["test Bad.\r\n<br />", "test Très bien."]


def test_a_cut_off_download_is_refused(served):
    served.cut.add("aclImdb_v1.tar.gz")
    with pytest.raises(DataError, match="Tried to download"):
        imdb.load_imdb()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive(REVIEWS | {"neg/0_1": "Edited."}), "does not hold IMDB's train split"),
        (archive(REVIEWS | {"neg/11_1": "Extra."}), "names no film for review 11"),
        (archive({}), "its 0 reviews"),
        (archive(REVIEWS)[:150], "Replace or remove"),
        (b"<html>", "cannot be unpacked"),
    ],
    ids=["edited", "no film", "empty", "cut", "no archive"],
)
def test_a_local_copy_is_checked_by_content(served, tmp_path, monkeypatch, content, message):
    path = tmp_path / "imdb" / "aclImdb_labelled.tar.gz"
    path.parent.mkdir()
    monkeypatch.setenv("PROBEBOOK_DATA", str(tmp_path))
    path.write_bytes(archive(dict(reversed(REVIEWS.items()))))
    assert len(imdb.load_imdb()[0]) == 3
    path.write_bytes(content)
    with pytest.raises(DataError, match=message):
        imdb.load_imdb()
    assert not served.requests


def test_the_sample_is_the_official_training_split():
    sample = imdb.load_imdb_sample()
    assert len(sample) == 25_000 and imdb.content_digest(sample).startswith("d43a079130f9b42d")
