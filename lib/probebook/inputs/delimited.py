"""CSV and TSV files, as tables of words."""

import csv
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probebook.inputs.encoding import open_text
from probebook.inputs.header import Header, find_header, rows
from probebook.inputs.limits import MAX_TEXT_BYTES, check_table
from probebook.inputs.places import InputError, Place
from probebook.inputs.table import Table, tidy_names

_BATCH_CELLS = 1_000_000


def read_delimited(path: Path, labels: Collection[str], notes: list[str]) -> Table:
    """The table in a file. ``labels`` are the folded names that its label column may have."""
    stream, place = open_text(path, notes), Place(str(path), "row")
    usual_limit = csv.field_size_limit(MAX_TEXT_BYTES)
    try:
        header = find_header(stream, labels, place)
        if header.row > 1:
            notes.append(f"The header is row {header.row}; the rows above it are left out.")
        try:
            return _body(stream, header, place, strict=True)
        except InputError as error:
            # Many programs write TSV without quoting, and then a quote is a letter like any other.
            if header.separator == "\t" and isinstance(error.__cause__, csv.Error):
                with suppress(InputError):
                    table = _body(stream, header, place, quoting=csv.QUOTE_NONE)
                    notes.append("The file does not quote its cells, so quotes are part of them.")
                    return table
            raise
    finally:
        csv.field_size_limit(usual_limit)


def _body(stream: TextIO, header: Header, place: Place, **dialect: Any) -> Table:
    width, numbers, batches = len(header.names), [], []
    batch: list[str] = []
    dialect |= {"delimiter": header.separator, "skipinitialspace": header.padded}
    for number, cells in rows(stream, place, **dialect):
        if number <= header.row:
            continue
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise place.error(
                f"the header names {width} columns, but this row has {len(cells)}; "
                "look for a missing cell or name, or a separator outside quotes.",
                number,
            )
        if (cells := cells[:width]) == header.names:
            raise place.error("the header is repeated here; remove this row.", number)
        numbers.append(number)
        check_table(len(numbers), width, place)
        batch += cells
        if len(batch) >= _BATCH_CELLS:
            batches.append(_columns(batch, width))
            batch = []
    batches.append(_columns(batch, width))
    columns = [pa.chunked_array(pieces) for pieces in zip(*batches, strict=True)]
    return _named(columns, header, Place(place.name, "row", numbers))


def _columns(cells: list[str], width: int) -> list[pa.Array]:
    """Arrow holds a cell in a fifth of the memory that Python needs."""
    array = pa.array(cells, pa.string())
    return [array.take(np.arange(j, len(cells), width)) for j in range(width)]


def _named(columns: list[pa.ChunkedArray], header: Header, place: Place) -> Table:
    leading = len(list(takewhile(lambda name: not name.strip(), header.names)))
    names, kept, index = [], [], []
    for j, (name, column) in enumerate(zip(header.names, columns, strict=True)):
        if not name.strip():
            if not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py():
                continue
            if j >= leading:
                problem = f"column {j + 1} has values but no name."
                raise Place(place.name, "row").error(problem, header.row)
            index.append(name := f"(unnamed {j + 1})")
        names.append(name)
        kept.append(column)
    names = tidy_names(names, Place(f"{place.name}, row {header.row}"))
    return Table(dict(zip(names, kept, strict=True)), place, header.separator, tuple(index))
