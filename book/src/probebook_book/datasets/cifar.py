"""CIFAR-10 (Krizhevsky, 2009), in its binary version."""

import hashlib
from pathlib import Path

import numpy as np

from probebook_book.datasets.fetch import DataError, archive_files, fetch

ADDRESS = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
ARCHIVE_MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
BATCH_SHA256 = {
    "data_batch_1.bin": "cee916563c9f80d84e3cc88e17fdc0941787f1244f00a67874d45b261883ada5",
    "data_batch_2.bin": "a591ca11fa1708a91ee40f54b3da4784ccd871ecf2137de63f51ada8b3fa57ed",
    "data_batch_3.bin": "bbe8596564c0f86427f876058170b84dac6670ddf06d79402899d93ceea26f67",
    "data_batch_4.bin": "014e562d6e23c72197cc727519169a60359f5eccd8945ad5a09d710285ff4e48",
    "data_batch_5.bin": "755304fc0b379caeae8c14f0dac912fbc7d6cd469eb67a1029a08a39453a9add",
    "test_batch.bin": "8e2eb146ae340b09e24670f29cabc6326dba54da8789dab6768acf480273f65b",
}
CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_FOLDER = "cifar-10-batches-bin"


def load_cifar10(split: str, download: bool) -> tuple[np.ndarray, np.ndarray]:
    """The pixels (images, 32, 32, 3) and the labels of the ``"train"`` or ``"test"`` part."""
    unpacked = f"{_FOLDER}/test_batch.bin"
    path = fetch("cifar10", ADDRESS, f"md5:{ARCHIVE_MD5}", (unpacked,), download)
    names = [name for name in BATCH_SHA256 if name.startswith("test") == (split == "test")]
    if path.suffix == ".bin":
        path = path.parent
        batches = {file.name: file.read_bytes() for file in path.iterdir() if file.name in names}
    else:
        batches = {Path(name).name: data for name, data in archive_files(path, "|".join(names))}
    for name in names:
        if hashlib.sha256(batches.get(name, b"")).hexdigest() != BATCH_SHA256[name]:
            raise DataError(f"{path} does not hold CIFAR-10's {name}. Replace or remove it.")
    # A record is a label, then 1,024 bytes each of red, green and blue.
    records = np.frombuffer(b"".join(batches[name] for name in names), np.uint8).reshape(-1, 3073)
    pixels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(pixels), records[:, 0].astype(np.int64)
