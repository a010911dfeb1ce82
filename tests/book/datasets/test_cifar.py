import hashlib
import shutil

import numpy as np
import pytest

from probebook_book.datasets import cifar
from probebook_book.datasets.fetch import DataError
from probebook_book.datasets.images import load_images


@pytest.fixture
def unpacked(server, tmp_path, monkeypatch):
    """Six batches of one image, whose archive the local server publishes."""
    folder = tmp_path / "data" / "cifar10" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for label, name in enumerate(cifar.BATCH_SHA256):
        red = bytes([0, 255]) + bytes(1022)
        content = bytes([label]) + red + bytes([20] * 1024) + bytes([30] * 1024)
        (folder / name).write_bytes(content)
        monkeypatch.setitem(cifar.BATCH_SHA256, name, hashlib.sha256(content).hexdigest())
    shutil.make_archive(server.folder / "cifar-10-binary", "gztar", folder.parent, folder.name)
    (archive,) = server.folder.iterdir()
    monkeypatch.setattr(cifar, "ADDRESS", server.url + archive.name)
    monkeypatch.setattr(cifar, "ARCHIVE_MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    return folder


@pytest.mark.parametrize("local", [True, False])
def test_batches_come_in_order_as_rows_columns_and_colours(unpacked, server, monkeypatch, local):
    if local:
        monkeypatch.setenv("PROBEBOOK_DATA", str(unpacked.parents[1]))
    train, test = load_images("cifar10", "train"), load_images("cifar10", "test")
    assert [*train.labels, *test.labels] == list(range(6))
    assert test.pixels[0, 0, 1].tolist() == [255, 20, 30]
    assert np.argwhere(test.pixels[0, ..., 0]).tolist() == [[0, 1]]
    assert len(server.requests) == (0 if local else 1)


@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"x")]
)
def test_a_missing_or_edited_batch_is_named(unpacked, monkeypatch, damage):
    monkeypatch.setenv("PROBEBOOK_DATA", str(unpacked.parents[1]))
    damage(unpacked / "data_batch_3.bin")
    with pytest.raises(DataError, match=r"CIFAR-10's data_batch_3\.bin"):
        load_images("cifar10", "train")
