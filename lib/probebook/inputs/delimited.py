"""CSV and TSV files, as tables of words."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from probebook.inputs.encoding import read_text
from probebook.inputs.header import Header, find_header
from probebook.inputs.labels import folded
from probebook.inputs.limits import MAX_TEXT_BYTES, MIN_PER_CLASS, check_table
from probebook.inputs.places import InputError, Place
from probebook.inputs.rows import Row, read_rows
from probebook.inputs.table import Table, tidy_names


def read_delimited(path: Path, labels: Collection[str], notes: list[str]) -> Table:
    """The table in a file. ``labels`` are the folded names that its label column may have."""
    text, place, separators = read_text(path, notes), Place(str(path), "row"), "\t;,|"
    if declared := re.match(r'"?sep=([^"\n])"?[,;\t ]*\n', text, re.IGNORECASE):
        text, separators = text[declared.end() :], declared[1]
    usual_limit = csv.field_size_limit(MAX_TEXT_BYTES)
    try:
        header = find_header(text, separators, labels, place)
        if header.row > 1:
            notes.append(f"The header is row {header.row}; the rows above it are left out.")
        try:
            return _body(text, header, labels, place, strict=True)
        except InputError:
            # Many programs write TSV without quoting, and then a quote is a letter like any other.
            if header.separator == "\t":
                with suppress(InputError):
                    table = _body(text, header, labels, place, quoting=csv.QUOTE_NONE)
                    notes.append("The file does not quote its cells, so quotes are part of them.")
                    return table
            raise
    finally:
        csv.field_size_limit(usual_limit)


def _body(
    text: str, header: Header, labels: Collection[str], place: Place, **dialect: Any
) -> Table:
    width, numbers, arrays, several_lines = len(header.names), [], [], []
    dialect |= {"delimiter": header.separator, "skipinitialspace": header.padded}
    for row in read_rows(text, place, **dialect):
        if row.number <= header.row:
            continue
        if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
            raise place.error(
                f"the header names {width} columns, but this row has {len(row.cells)}; "
                "look for a missing cell or name, or a separator outside quotes.",
                row.number,
            )
        if row.cells[:width] == header.names:
            raise place.error("the header is repeated here; remove this row.", row.number)
        numbers.append(row.number)
        check_table(len(numbers), width, place)
        # Arrow holds a cell in a fifth of the memory that Python needs.
        arrays.append(pa.array([row.cells], pa.list_(pa.string())))
        if len(row.lines) > 1:
            several_lines.append(row)
    cells = pa.concat_arrays(arrays) if arrays else pa.array([], pa.list_(pa.string()))
    columns = [pa.chunked_array([pc.list_element(cells, j)]) for j in range(width)]
    for j, name in enumerate(header.names):
        if folded(name) in labels:
            classes = set(columns[j].to_pylist()) - {""}
            _refuse_merged_rows(several_lines, header, j, classes, place)
    return _named(columns, header, Place(place.name, "row", numbers))


def _refuse_merged_rows(
    rows: list[Row], header: Header, label_column: int, classes: set[str], place: Place
) -> None:
    """Refuse a text of several lines that is really the examples between two stray quotes."""

    def label(line: str) -> str:
        cells = line.rstrip("\n").split(header.separator)
        if len(cells) < len(header.names) or "".join(cells[len(header.names) :]).strip():
            return ""
        return cells[label_column].lstrip(" " if header.padded else "")

    merged = {}
    for row in rows:
        found = [label(line) for line in row.lines]
        counts = Counter(found)
        # In a sorted file, a whole class may lie between the quotes.
        hidden = {each for each in counts if counts[each] >= MIN_PER_CLASS and not counts[""]}
        examples = [each in classes or each in hidden for each in found]
        merged[row.number] = sum(examples) if examples[0] and examples[-1] else 0
    # Among real texts of several lines, two lines may look like examples by chance.
    enough = 2 if all(merged.values()) else 3
    for number, count in merged.items():
        if count >= enough:
            raise place.error(
                f"a quote opens here and makes one text of {count:,} examples; put each text "
                'that holds a quote in quotes, and double those inside it ("").',
                number,
            )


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
