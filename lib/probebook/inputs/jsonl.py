"""JSON Lines files, as tables.

The readers of pandas and pyarrow give every row every key, and retype big numbers or dates.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from probebook.inputs.encoding import TextFile
from probebook.inputs.limits import MAX_EXAMPLES, MAX_JSON_COMMAS, at_most, check_table
from probebook.inputs.places import Place
from probebook.inputs.table import Table, tidy_names

_MAX_NESTED_KEYS = 100


def check_commas(file: TextFile) -> None:
    """Refuse a file that has more values than can be parsed within memory."""
    at_most(file.commas, MAX_JSON_COMMAS, "commas in JSON", Place(str(file.path)))


def read_jsonl(file: TextFile) -> Iterator[Table]:
    """The table in a file with one object a line, or its pieces."""
    if not file.streamed:
        check_commas(file)
    if not file.streamed and file.line_count > MAX_EXAMPLES:
        with file.open() as stream:
            check_table(sum(map(bool, map(str.strip, stream))), 1, file.place)

    def piece(lines: Iterator[tuple[int, str]], first: int) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in lines:
            if line.strip():
                yield number, _record(line, number, file.place)
                if file.ends_piece(first, number):
                    return

    with file.open() as stream:
        lines, last = enumerate(stream, 1), 0
        while (table := records_table(piece(lines, last), file.place)).place.rows or not last:
            yield replace(table, is_piece=file.pieces > 1)
            last = int((table.place.rows or [1])[-1])


def records_table(
    records: Iterable[tuple[int, dict[str, Any]]], place: Place, index: str | None = None
) -> Table:
    """A column for each key of the numbered records. A missing key is a gap, and takes no room."""
    rows: list[int] = []
    by_key: dict[str, dict[int, Any]] = defaultdict(dict)
    for number, record in records:
        for key, value in record.items():
            by_key[key][len(rows)] = value
        rows.append(number)
        check_table(len(rows), len(by_key), place)
    by_name = dict(zip(tidy_names(list(by_key), place), by_key.values(), strict=True))
    return Table(
        {name: as_column(list(cells.values())) for name, cells in by_name.items()},
        Place(place.name, place.unit, rows),
        index=tuple(name for name in by_name if name == index),
        sparse={name: list(cells) for name, cells in by_name.items() if len(cells) < len(rows)},
        with_lists=tuple(n for n, cells in by_name.items() if list in map(type, cells.values())),
    )


def check_escapes(text: str, parsed: Any, place: Place, at: int | None = None) -> None:
    """Refuse JSON whose strings are not Unicode."""
    if re.search(r"\\u[dD]", text):
        try:
            json.dumps(parsed, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise place.error("a \\u escape is only half of a character.", at) from error


def _record(line: str, number: int, place: Place) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too large a value").removesuffix(" at")
        problem = f"this is not JSON ({reason}); each line must be one whole object."
        raise place.error(problem, number) from error
    check_escapes(line, record, place, number)
    if not isinstance(record, dict):
        raise place.error('each line must be one object, such as {"text": "..."}.', number)
    return record


def as_column(values: list[Any]) -> pa.ChunkedArray:
    """Plain Python values as a table's column."""
    values = [None if isinstance(each, float) and math.isnan(each) else each for each in values]
    with suppress(pa.ArrowException, OverflowError, RecursionError):
        # Arrow gives each nested object room for the keys of all the others.
        if _count_keys(pa.infer_type(values)) <= _MAX_NESTED_KEYS:
            return pa.chunked_array([pa.array(values)])
    # Values of several types are read as a CSV file's would be.
    words = [
        each if isinstance(each, str | None) else json.dumps(each, default=str) for each in values
    ]
    return pa.chunked_array([words], pa.string())


def _count_keys(kind: pa.DataType) -> int:
    return sum(1 + _count_keys(kind.field(i).type) for i in range(kind.num_fields))
