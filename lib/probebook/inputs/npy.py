"""A .npy file holds features alone. Its labels lie beside it, or the options name their file."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from probebook.inputs import arrays
from probebook.inputs.columns import find_in_table
from probebook.inputs.examples import Found
from probebook.inputs.jsonl import as_column
from probebook.inputs.limits import MAX_TARGETS, at_most
from probebook.inputs.places import Place, listed, shown
from probebook.inputs.roles import Request
from probebook.inputs.stacks import Stack, Stored
from probebook.inputs.table import Table

_TABLE = r"\.(?:(?:csv|tsv|txt|jsonl|ndjson|json)(?:\.gz|\.zst)?|parquet|pq)"
_TABLE_AND_COLUMN = re.compile(rf"(.+?{_TABLE})(?::(.+))?", re.IGNORECASE)
_FEATURES = r"(?<![a-z])(x|z|features|embeddings|activations|acts|hidden_states)(?![a-z])"


def find_in_npy(
    path: Path, request: Request, read_table: Callable[[Path, Request], Table], notes: list[str]
) -> Found:
    """The features in a file, with the columns of the files that describe them."""
    place, array = Place(str(path)), _mapped(path)
    request.refuse(("text", "image"), "an array", place)
    arrays.check_stored(array.shape, None, request.features, place, request.streamed, notes)
    Z = Stack(Stored.of(array), place)
    if not request.reads("label"):
        return Found(place, {}, {}, Z=Z, feature_names=request.features)
    request, table_file, array_files = _files(path, request, notes)
    tables = [] if table_file is None else [read_table(table_file, request)]
    tables += [_one_column(name, file) for name, file in array_files.items()]
    for table in tables:
        if (count := len(table.place.rows or ())) != len(Z):
            arrays.check_order(array.shape, count, place)
            header = ", below a header row" if table.separator else ""
            raise place.error(
                f"it has {len(Z):,} examples, but {table.place.name} has {count:,}; "
                f"that needs a row for each of them{header}."
            )
    columns = {name: cells for table in tables for name, cells in table.columns.items()}
    table = replace(tables[0], columns=columns, positions=None, length=None)
    found = find_in_table(table, path.parent, request, notes, stored=Z)
    return replace(found, sources=(*filter(None, [table_file]), *array_files.values()))


def column_in(name: str | None) -> str | None:
    """An option without the file that it names, which describes one .npy file and no other."""
    if name is None or name.lower().endswith(".npy"):
        return None
    match = _TABLE_AND_COLUMN.fullmatch(name)
    return match[2] if match else name


def _files(
    path: Path, request: Request, notes: list[str]
) -> tuple[Request, Path | None, dict[str, Path]]:
    """The request in terms of columns, the file of a table, and a file for each other column."""
    named = {role: name for role, name in request.named.items() if request.reads(role)}
    labels = request.separate or tuple(filter(None, [named.get("label")]))
    given = [*labels, *(name for role, name in named.items() if role != "label")]
    files = {name: Path(name).expanduser() for name in given if name.lower().endswith(".npy")}
    if labels and (match := _TABLE_AND_COLUMN.fullmatch(labels[0])):
        columns = tuple(filter(None, (match[2], *labels[1:])))
        if len(columns) < len(labels) > 1:
            raise Place(str(path)).error("name several labels as in --label labels.csv:a,b.")
        named = {role: name for role, name in request.named.items() if role != "label"}
        named |= {"label": ",".join(columns)} if columns else {}
        request = replace(request, named=named, separate=request.separate and columns)
        return request, Path(match[1]).expanduser(), files
    if labels and set(given) <= files.keys():
        return request, None, files
    beside = _beside(path)
    notes.append(f"The examples are described by {shown(beside.name)}, row by row.")
    if beside.suffix.lower() == ".npy":
        return request, None, {"label": beside} | files
    return request, beside, files


def _beside(path: Path) -> Path:
    """The file of the labels: ``acts.csv``, ``acts_labels.npy``, or ``y_dev`` for ``X_dev``."""
    stem = path.stem.lower()
    stems = {stem, *(f"{stem}{mark}labels" for mark in "._-")}
    stems |= {re.sub(_FEATURES, word, stem, count=1) for word in ("y", "labels")}
    pattern = rf"({'|'.join(map(re.escape, stems))})(\.npy|{_TABLE})"
    names = sorted(each.name for each in path.parent.iterdir() if each.name != path.name)
    found = [name for name in names if re.fullmatch(pattern, name.lower())]
    if len(found) == 1:
        return path.with_name(found[0])
    if found:
        problem = f"it is not clear which of {listed(found)} holds its labels"
    else:
        problem = f"it holds features alone, and no {path.stem}.csv beside it has their labels"
    raise Place(str(path)).error(
        f"{problem}; name their file, as in --label y.npy or --label table.csv:COLUMN."
    )


def _one_column(name: str, path: Path) -> Table:
    place, array = Place(str(path)), _mapped(path)
    if array.ndim not in (1, 2) or not array.size:
        raise place.error(f"there must be one entry an example, not the shape {array.shape}.")
    if array.shape[1:] in ((), (1,)):
        values = arrays.column(array, place).values
    else:
        at_most(array.shape[1], MAX_TARGETS, "targets", place)
        values = array.tolist()
    return Table({name: as_column(values)}, replace(place, rows=range(len(array))))


def _mapped(path: Path) -> np.memmap:
    if not path.is_file():
        raise Place(str(path)).error("there is no such file.")
    try:
        return npy.open_memmap(path, mode="r")
    except (ValueError, TokenError, EOFError, OverflowError) as error:
        problem = "it is cut short, damaged or not a NumPy array; save it with numpy.save."
        if "Python objects" in str(error):
            problem = (
                "it holds Python objects, which are never unpickled; save labels with dtype=str, "
                "and a dict of layers with numpy.savez(file, **layers, y=y)."
            )
        raise Place(str(path)).error(problem) from error
