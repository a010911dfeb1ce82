"""Reading a user's file, by its extension, or a folder of images."""

import traceback
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probebook.inputs import images, vectors
from probebook.inputs.columns import find_in_table
from probebook.inputs.delimited import read_delimited
from probebook.inputs.digests import Digest
from probebook.inputs.encoding import TextFile
from probebook.inputs.examples import Examples, Found, Rows, assemble
from probebook.inputs.json_document import read_json
from probebook.inputs.jsonl import read_jsonl
from probebook.inputs.labels import folded, sortable
from probebook.inputs.named_arrays import find_in_arrays
from probebook.inputs.npy import find_in_npy
from probebook.inputs.npz import NumpyArchive
from probebook.inputs.parquet import read_parquet
from probebook.inputs.places import Place, shown
from probebook.inputs.roles import Purpose, Request
from probebook.inputs.stacks import Stack
from probebook.inputs.table import Table
from probebook.inputs.tensor_file import TensorFile
from probebook.inputs.words import find_in_treebank

_TEXT_TABLES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_SAVEZ = "save the arrays with numpy.savez(file, Z=Z, y=y)"
_REFUSALS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "workbooks are not read; save the sheet as CSV."),
    **dict.fromkeys(
        (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
        f"pickles can run code, so they are never opened; {_SAVEZ}.",
    ),
    **dict.fromkeys(
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".gz"),
        "unpack it first; only a text file that is packed with gzip or zstd is read as it is.",
    ),
    **dict.fromkeys(images.SUFFIXES, "name the folder of the images, or a table of their paths."),
}
_UNKNOWN = (
    "the name must end in .npz, .csv, .tsv, .json, .jsonl, .parquet, .safetensors, .npy or .conllu."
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
    span: str | None = None,
) -> Examples:
    """The examples in a file or a folder of images. ``label`` to ``control`` name its columns.

    The column of ``text`` holds strings or conversations, and that of ``span`` a start and an end
    in each string. ``continuous`` labels are targets for regression, and may be several:
    ``"lat,lon"``.
    Examples to ``"score"`` need labels, in any numbers, and have no split. Those to ``"predict"``
    have only inputs and ids. For both, pass the ``features`` (``feature_names``) and ``classes``
    of the examples that were learnt from: the same columns are then taken, and a label that is
    written as one of those classes was becomes that very value, whatever else its column holds.
    """
    named = {"label": label, "text": text, "image": image, "span": span}
    named |= {"group": group, "split": split, "control": control}
    request = Request.of(named, ignore, continuous, purpose, features, classes)
    (examples,) = _read(Path(path), request)
    return examples


def read_each(path: Path, labels: Sequence[str], request: Request) -> dict[str, Examples]:
    """The examples for each of several ``labels``, in one reading. The request names the rest.

    No label is a feature for another, and all share the very same inputs. In a treebank those are
    the sentences, and each label has its own ``positions``. Without ``labels``, the usual column
    is the only one.
    """
    if twice := [name for name in labels if labels.count(name) > 1]:
        raise Place(str(path)).error(f"--label names {shown(twice[0])} twice.")
    label = {"label": ",".join(labels)} if labels else {}
    each = _read(path, replace(request, named=label | request.named, separate=tuple(labels)))
    found = [examples.roles.get("label", "label") for examples in each]
    if labels:  # As they were given, but without the name of a file that holds them.
        pairs = zip(labels, found, strict=True)
        found = [given if folded(given) == folded(name) else name for given, name in pairs]
    return dict(zip(found, each, strict=True))


def read_pieces(path: Path, request: Request, notes: list[str]) -> Generator[Examples]:
    """The examples of a file of any length, to score or to predict, some at a time.

    A short table is one piece, and so is what is no table. The first piece settles which columns
    are the features and the ids. ``notes`` gets the notes on all pieces.
    """
    request = replace(request, streamed=True)
    _check_options(path, request)
    if not _is_table(path):
        (examples,) = _read(path, request)
        notes += examples.notes
        yield examples
        return
    digest, start, id_column = Digest([path.absolute()]), 0, None
    with _plain_errors(path), closing(_tables(path, request, notes)) as tables:
        for table in tables:
            found = find_in_table(table, path.parent, request, notes)
            examples = assemble(found, request, notes)
            if start:
                examples = _with_ids(examples, table, id_column, start)
            else:
                id_column = found.columns["id"].name if "id" in found.columns else None
                request = replace(request, features=examples.feature_names)
            yield replace(examples, digest=_digest(path, found) if found.images else digest)
            start += table.length or len(table.place.rows or ())


def _with_ids(examples: Examples, table: Table, name: str | None, start: int) -> Examples:
    """A later piece, with the ids in the column of that ``name``, or numbered from ``start``."""
    count, rows = table.length or len(table.place.rows or ()), examples.rows
    ids = start + np.arange(count)
    if name is not None:
        ids = np.full(count, "", object)
        if name in table.columns:
            cells = ["" if cell is None else cell for cell in table.typed(name).values]
            ids[table.positions or slice(None)] = sortable(cells)
    if rows is None:
        return replace(examples, ids=ids)
    return replace(examples, ids=ids[rows.positions], rows=Rows(rows.positions, ids))


def _read(path: Path, request: Request) -> list[Examples]:
    """The examples for each of the request's separate labels, or for its only one."""
    _check_options(path, request)
    with _plain_errors(path):
        each = [(assemble(found, request, notes), found) for found, notes in _each(path, request)]
        digest = _digest(path, each[0][1])
        unread = isinstance(each[0][1].Z, Stack)
        return [
            replace(examples, digest=digest if unread else digest.value) for examples, _ in each
        ]


def _check_options(path: Path, request: Request) -> None:
    if request.named.keys() >= {"text", "image"}:
        raise Place(str(path)).error("give --text or --image, not both.")
    if "span" in request.named and "text" not in request.named:
        raise Place(str(path)).error("--span marks characters of a text, so it needs --text.")


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = Place(str(error.filename or path))
        raise place.error(f"it cannot be read ({error.strerror or error}).") from error
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # They hold all that was read.
        problem = "it does not fit into this machine's memory; use a subset."
        raise Place(str(path)).error(problem) from None


def _each(path: Path, request: Request) -> Iterator[tuple[Found, list[str]]]:
    """What is found for each label, and the notes on it."""
    notes: list[str] = []
    if path.is_dir():
        found = images.find_in_folder(path, request, notes)
    elif _kind(path) == ".conllu":
        _check_file(path)
        yield from find_in_treebank(path, request, notes)
        return
    else:
        found = _find(path, request, notes)
    if not request.separate or not found.roles:
        yield found, notes
        return
    for name, label in found.labels.items():
        yield replace(found, labels={name: label}, roles=found.roles | {"label": name}), [*notes]


def _find(path: Path, request: Request, notes: list[str]) -> Found:
    _check_file(path)
    match _kind(path):
        case ".npz":
            return find_in_arrays(NumpyArchive(path), request, notes)
        case ".safetensors":
            return find_in_arrays(TensorFile(path), request, notes)
        case ".npy":
            return find_in_npy(path, request, partial(_describing, notes=notes), notes)
    (table,) = _tables(path, request, notes)
    return find_in_table(table, path.parent, request, notes)


def _describing(path: Path, request: Request, notes: list[str]) -> Table:
    """The whole table that describes the examples of an array."""
    (table,) = _tables(path, replace(request, streamed=False), notes, narrow=True)
    return table


def _tables(
    path: Path, request: Request, notes: list[str], narrow: bool = False
) -> Generator[Table]:
    """The table in a file, or its pieces if the request is streamed."""
    _check_file(path)
    match _kind(path):
        case ".csv" | ".tsv" | ".txt":
            narrow = narrow or not request.reads("label")
            yield from read_delimited(path, _expected(request), narrow, request, notes)
        case ".jsonl" | ".ndjson":
            yield from read_jsonl(TextFile(path, notes, request.streamed))
        case ".json":
            yield read_json(path, _expected(request), notes)
        case ".parquet" | ".pq":
            yield from read_parquet(path, request.streamed)
        case other:
            raise Place(str(path)).error(_REFUSALS.get(other, _UNKNOWN))


def _kind(path: Path) -> str:
    """A file's extension, or that of the text which it holds if it is packed."""
    suffix, inner = path.suffix.lower(), Path(path.stem).suffix.lower()
    return inner if suffix in (".gz", ".zst") and inner in (*_TEXT_TABLES, ".conllu") else suffix


def _is_table(path: Path) -> bool:
    return not path.is_dir() and _kind(path) in (*_TEXT_TABLES, ".parquet", ".pq")


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise Place(str(path)).error("there is no such file.")
    if not path.stat().st_size:
        raise Place(str(path)).error("the file is empty.")


def _expected(request: Request) -> set[str]:
    """Folded names by which a table's header is known: the label's, or else the inputs'."""
    names = [*request.label_names]
    if not request.reads("label"):
        names += [request.named[role] for role in ("text", "image") if role in request.named]
        if request.features:
            names += [request.features[0], vectors.column_of(request.features) or ""]
    return set(map(folded, names)) - {""}


def _digest(path: Path, found: Found) -> Digest:
    """Of the file and of those that it needs; of a folder, of each image's name and content."""
    if path.is_dir():
        return Digest(found.images or (), found.columns["id"].values)
    return Digest([file.absolute() for file in (path, *found.sources, *(found.images or ()))])
