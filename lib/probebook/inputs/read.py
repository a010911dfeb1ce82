"""Reading a user's file, by its extension, or a folder of images."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from probebook.inputs import images, vectors
from probebook.inputs.arrays import column
from probebook.inputs.columns import find_in_table
from probebook.inputs.delimited import read_delimited
from probebook.inputs.examples import Examples, Found, assemble
from probebook.inputs.json_document import read_json
from probebook.inputs.jsonl import read_jsonl
from probebook.inputs.labels import folded
from probebook.inputs.named_arrays import find_in_arrays
from probebook.inputs.npz import NumpyArchive
from probebook.inputs.parquet import read_parquet
from probebook.inputs.places import Place
from probebook.inputs.roles import Purpose, Request
from probebook.inputs.tensor_file import TensorFile
from probebook.inputs.words import find_in_treebank
from probebook.storage.sealed import file_digest

_SAVEZ = "save the arrays with numpy.savez(file, Z=Z, y=y)"
_REFUSALS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "workbooks are not read; save the sheet as CSV."),
    **dict.fromkeys(
        (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
        f"pickles can run code, so they are never opened; {_SAVEZ}.",
    ),
    **dict.fromkeys(
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".gz"),
        "unpack it first; only a text file that is packed with gzip is read as it is.",
    ),
    **dict.fromkeys(images.SUFFIXES, "name the folder of the images, or a table of their paths."),
    ".npy": f"one array cannot hold both features and labels; {_SAVEZ}.",
}
_UNKNOWN = (
    "the name must end in .npz, .csv, .tsv, .json, .jsonl, .parquet, .safetensors or .conllu."
)


def read_examples(
    path: str | Path,
    label: str | None = None,
    text: str | None = None,
    group: str | None = None,
    split: str | None = None,
    ignore: Iterable[str] = (),
    *,
    image: str | None = None,
    control: str | None = None,
    continuous: bool = False,
    purpose: Purpose = "learn",
    features: Iterable[str] | None = None,
    classes: Iterable[Any] | None = None,
) -> Examples:
    """The examples in a file or a folder of images. ``label`` to ``control`` name its columns.

    ``continuous`` labels are targets for regression, and may be several: ``"lat,lon"``.
    Examples to ``"score"`` need labels, in any numbers, and have no split. Those to ``"predict"``
    have only inputs and ids. For both, pass the ``features`` (``feature_names``) and ``classes``
    of the examples that were learnt from: the same columns are then taken, and a label that is
    written as one of those classes was becomes that very value, whatever else its column holds.
    """
    if purpose not in get_args(Purpose):
        raise ValueError(f"purpose must be one of {get_args(Purpose)}, not {purpose!r}.")
    path = Path(path)
    place, notes = Place(str(path)), list[str]()
    named = {"label": label, "text": text, "image": image}
    named |= {"group": group, "split": split, "control": control}
    if text is not None and image is not None:
        raise place.error("give --text or --image, not both.")
    request = Request(
        {role: name for role, name in named.items() if name is not None},
        (ignore,) if isinstance(ignore, str) else tuple(ignore),
        continuous,
        purpose,
        None if features is None else tuple(features),
        None if classes is None else tuple(column(list(classes), place).values),
    )
    try:
        if path.is_dir():
            found = images.find_in_folder(path, request, notes)
        elif not path.is_file():
            raise place.error("there is no such file.")
        elif not path.stat().st_size:
            raise place.error("the file is empty.")
        else:
            found = _find(path, request, notes)
        return replace(assemble(found, request, notes), digest=_digest(path, found))
    except OSError as error:
        raise Place(str(error.filename or path)).error(
            f"it cannot be read ({error.strerror})."
        ) from error
    except MemoryError:
        pass  # Leaving this block frees what was read, which the error's traceback holds.
    raise place.error("it does not fit into this machine's memory; use a subset.")


def _find(path: Path, request: Request, notes: list[str]) -> Found:
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix == ".gz" else suffix
    match inner:
        case ".npz" if inner == suffix:
            return find_in_arrays(NumpyArchive(path), request, notes)
        case ".safetensors" if inner == suffix:
            return find_in_arrays(TensorFile(path), request, notes)
        case ".conllu":
            return find_in_treebank(path, request, notes)
        case ".csv" | ".tsv" | ".txt":
            table = read_delimited(path, _expected(request), request, notes)
        case ".jsonl" | ".ndjson":
            table = read_jsonl(path, notes)
        case ".json":
            table = read_json(path, _expected(request), notes)
        case ".parquet" | ".pq" if inner == suffix:
            table = read_parquet(path)
        case _:
            raise Place(str(path)).error(_REFUSALS.get(suffix, _UNKNOWN))
    return find_in_table(table, path.parent, request, notes)


def _expected(request: Request) -> set[str]:
    """Folded names by which a table's header is known: the label's, or else the inputs'."""
    names = [*request.label_names]
    if not request.reads("label"):
        names += [request.named[role] for role in ("text", "image") if role in request.named]
        if request.features:
            names += [request.features[0], vectors.column_of(request.features) or ""]
    return set(map(folded, names)) - {""}


def _digest(path: Path, found: Found) -> str:
    """Of the file; with images, of each one's name and content as well."""
    if found.images is None:
        return file_digest(path)
    names = found.columns["id"].values if path.is_dir() else [file_digest(path)]
    parts = [*names, *map(file_digest, found.images)]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
