"""Find a raw file on this machine, or download it."""

import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import requests

from probebook.storage.atomic import check_writable
from probebook.storage.locations import cache_folder
from probebook.storage.sealed import file_digest


class DataError(OSError):
    """A data set is missing, or is not the data set that it claims to be."""


def data_folders() -> list[Path]:
    """The folders named in ``PROBEBOOK_DATA``, in order."""
    entries = os.environ.get("PROBEBOOK_DATA", "").split(os.pathsep)
    return [Path(entry).expanduser() for entry in entries if entry]


def fetch(
    folder: str, url: str, checksum: str, other_names: tuple[str, ...] = (), download: bool = True
) -> Path:
    """Look in ``folder`` under each ``PROBEBOOK_DATA`` entry, then in the cache, then at ``url``.

    A download must match ``checksum``. A local copy may have been repacked, so the caller checks
    it by its content.
    """
    name = url.rsplit("/", 1)[-1]
    places = [root / folder / each for root in data_folders() for each in (name, *other_names)]
    for place in places:
        if place.is_file():
            return place
    downloads = cache_folder() / "downloads" / folder
    if not download:
        if (downloads / name).is_file():
            return downloads / name
        raise DataError(f"{folder}/{name} is neither under PROBEBOOK_DATA nor in {downloads}.")
    import pooch  # Late, because in a notebook its import warns of missing widgets.

    check_writable(downloads)
    try:
        return Path(pooch.retrieve(url, checksum, fname=name, path=downloads, progressbar=True))
    except (requests.RequestException, ValueError) as error:
        looked = ", ".join(map(str, places)) or "nowhere, as PROBEBOOK_DATA is not set"
        raise DataError(
            f"Could not get {folder}/{name}.\n"
            f"  Looked in: {looked}\n"
            f"  Tried to download {url}: {error}\n"
            f"  Put the file at DIR/{folder}/{name} and set PROBEBOOK_DATA=DIR."
        ) from error


def exact_path(folder: str, url: str, sha256: str, download: bool = True) -> Path:
    """A file of which every copy must be the publisher's, byte for byte."""
    path = fetch(folder, url, f"sha256:{sha256}", download=download)
    if (found := file_digest(path)) != sha256:
        raise DataError(f"{path} has the SHA-256 {found}, not {sha256}. Replace or remove it.")
    return path


def archive_files(path: Path, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file in a ``.tar.gz`` whose name matches ``pattern``."""
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                wanted = member.isfile() and re.search(pattern, member.name)
                if wanted and (stream := archive.extractfile(member)):
                    yield member.name, stream.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be unpacked ({error}). Replace or remove it.") from error


def packaged_file(distribution: str, name: str) -> Path:
    """A data file inside an installed package, found without importing the package."""
    try:
        files = metadata.files(distribution) or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == name:
            return Path(str(file.locate()))
    raise DataError(
        f"The sample {name} comes with the package {distribution}: `pip install {distribution}`."
    )
