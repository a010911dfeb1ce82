"""JSON Lines files, as tables."""

import json
import math
from pathlib import Path
from typing import Any

import pyarrow as pa

from probebook.inputs.encoding import open_text
from probebook.inputs.limits import check_table
from probebook.inputs.places import Place
from probebook.inputs.table import Table, tidy_names


def read_jsonl(path: Path, notes: list[str]) -> Table:
    """A column for each key. A key that a line lacks is a missing value."""
    place, records, lines = Place(str(path), "line"), [], []
    keys: dict[str, Any] = {}
    for number, line in enumerate(open_text(path, notes), 1):
        if line.strip():
            records.append(_record(line, number, place))
            lines.append(number)
            keys |= records[-1]
            check_table(len(records), len(keys), place)
    columns = [_column([record.get(key) for record in records]) for key in keys]
    names = tidy_names(list(keys), place)
    return Table(dict(zip(names, columns, strict=True)), Place(str(path), "line", lines))


def _record(line: str, number: int, place: Place) -> dict[str, Any]:
    try:
        record = json.loads(line)
        if "\\ud" in line.lower():
            json.dumps(record, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise place.error("a \\u escape is only half of a character.", number) from error
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too large a value").removesuffix(" at")
        problem = f"this is not JSON ({reason}); each line must be one whole object."
        raise place.error(problem, number) from error
    if not isinstance(record, dict):
        raise place.error('each line must be one object, such as {"text": "..."}.', number)
    return record


def _column(values: list[Any]) -> pa.ChunkedArray:
    values = [None if isinstance(each, float) and math.isnan(each) else each for each in values]
    try:
        return pa.chunked_array([pa.array(values)])
    except (pa.ArrowException, OverflowError):
        # Values of several types are read as a CSV file's would be.
        words = [each if isinstance(each, str | None) else json.dumps(each) for each in values]
        return pa.chunked_array([words], pa.string())
