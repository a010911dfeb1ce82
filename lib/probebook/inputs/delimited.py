"""CSV and TSV files, as tables of words."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from probebook.inputs.encoding import read_text
from probebook.inputs.header import Header, find_header
from probebook.inputs.labels import folded
from probebook.inputs.limits import MIN_PER_CLASS, check_table
from probebook.inputs.places import InputError, Place
from probebook.inputs.rows import is_blank, is_well_quoted, split_rows, unpadded
from probebook.inputs.table import Table, tidy_names


def read_delimited(path: Path, labels: Collection[str], notes: list[str]) -> Table:
    """The table in a file. ``labels`` are the folded names that its label column may have."""
    text, place, separators = read_text(path, notes), Place(str(path), "row"), "\t;,|"
    if declared := re.match(r'"?sep=([^"\n\0\x80-\U0010ffff])"?[,;\t ]*\n', text, re.IGNORECASE):
        text, separators = text[declared.end() :], declared[1]
    header = find_header(text, separators, labels, place)
    if header.row > 1:
        notes.append(f"The header is row {header.row}; the rows above it are left out.")
    if header.padded:
        text = unpadded(text, header.separator)
    try:
        return _table(text, header, labels, place, quoted=True)
    except InputError:
        # Many programs write TSV without quoting, and then a quote is a letter like any other.
        if header.separator == "\t":
            with suppress(InputError):
                table = _table(text, header, labels, place, quoted=False)
                notes.append("The file does not quote its cells, so quotes are part of them.")
                return table
        raise


def _table(text: str, header: Header, labels: Collection[str], place: Place, quoted: bool) -> Table:
    rows, numbers = [], []
    header_text = header.separator.join(header.names)
    for number, row in split_rows(text, header.separator, quoted):
        if quoted and not is_well_quoted(row, header.separator):
            problem = 'a quote is not closed, or one inside a quoted text is not doubled ("").'
            raise place.error(problem, number)
        if number <= header.row:
            continue
        if row.replace('"', "").rstrip(header.separator) == header_text:
            raise place.error("the header is repeated here; remove this row.", number)
        rows.append(row)
        numbers.append(number)
        check_table(len(rows), len(header.names), place)
    place = Place(place.name, "row", numbers)
    columns = _parse(rows, header, place, quoted)
    for j, name in enumerate(header.names):
        if folded(name) in labels:
            classes = set(columns[j].to_pylist()) - {""}
            _check_no_rows_merged(rows, header, j, classes, place)
    return _named(columns, header, place)


def _parse(rows: list[str], header: Header, place: Place, quoted: bool) -> list[pa.ChunkedArray]:
    """The columns, as text. Empty cells beyond the header's last name are cut off the rows."""
    width, uneven = len(header.names), []

    def set_aside(row: csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    # The empty first line lets pyarrow read a table without rows.
    content = "\n".join(["", *rows, ""]).encode()
    names = [str(j) for j in range(width)]
    table = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False),
        csv.ParseOptions(
            delimiter=header.separator,
            quote_char='"' if quoted else False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    for row in uneven:
        kept, *surplus = row.text.rsplit(header.separator, max(0, row.actual_columns - width))
        if not surplus or not is_blank(header.separator.join(surplus), header.separator):
            raise place.error(
                f"the header names {width} columns, but this row has {row.actual_columns}; "
                "look for a missing cell or name, or a separator outside quotes.",
                row.number - 1,
            )
        rows[row.number - 1] = kept
    return _parse(rows, header, place, quoted) if uneven else table.columns


def _check_no_rows_merged(
    rows: list[str], header: Header, label_column: int, classes: set[str], place: Place
) -> None:
    """Refuse a text of several lines that is really the examples between two stray quotes."""

    def label(line: str) -> str:
        cells = line.split(header.separator)
        if len(cells) < len(header.names) or "".join(cells[len(header.names) :]).strip():
            return ""
        return cells[label_column].lstrip(" " if header.padded else "")

    merged = {}
    for at, row in enumerate(rows):
        if "\n" in row:
            found = [label(line) for line in row.split("\n")]
            counts = Counter(found)
            # In a sorted file, a whole class may lie between the quotes.
            hidden = {each for each in counts if counts[each] >= MIN_PER_CLASS and not counts[""]}
            examples = [each in classes or each in hidden for each in found]
            merged[at] = sum(examples) if examples[0] and examples[-1] else 0
    # Among real texts of several lines, two lines may look like examples by chance.
    enough = 2 if all(merged.values()) else 3
    for at, count in merged.items():
        if count >= enough:
            raise place.error(
                f"a quote opens here and makes one text of {count:,} examples; put each text "
                'that holds a quote in quotes, and double those inside it ("").',
                at,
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
