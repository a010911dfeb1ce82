"""A .json file, as a table: a list of records, or any form of pandas' that names the columns."""

import json
from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import Any

from probebook.inputs.encoding import TextFile
from probebook.inputs.jsonl import check_commas, check_escapes, read_jsonl, records_table
from probebook.inputs.labels import folded
from probebook.inputs.limits import MAX_JSON_OBJECTS, check_table
from probebook.inputs.places import InputError, Place, shown
from probebook.inputs.table import Table

_INDEX = "(index)"
_FORMS = 'it must be a list of objects, such as [{"text": "...", "label": 1}], or as pandas writes.'


def read_json(path: Path, expected: Collection[str], notes: list[str]) -> Table:
    """The table in a file, whose records count from 1. ``expected`` are likely folded columns."""
    check_commas(file := TextFile(path, notes))
    text, place = file.read(), file.place
    objects = count(1)

    def counted(found: dict[str, Any]) -> dict[str, Any]:
        if next(objects) > MAX_JSON_OBJECTS:
            raise place.error(f"it has more objects than the limit of {MAX_JSON_OBJECTS:,}.")
        return found

    try:
        document = json.loads(text, object_hook=counted)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        # Many programs give JSON Lines this extension.
        if error.msg == "Extra data" and "\n" not in text[: error.pos].strip():
            (table,) = read_jsonl(file)
            return table
        problem = f"this is not JSON ({error.msg.removesuffix(' at')})."
        raise place.error(problem, error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise place.error("this is not JSON (too large a value).") from error
    place = Place(str(path), "record")
    check_escapes(text, document, place)
    records = _records(document, expected, place) if isinstance(document, dict) else document
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise place.error(_FORMS)
    return records_table(enumerate(records, 1), place, index=_INDEX)


def _records(document: dict[str, Any], expected: Collection[str], place: Place) -> Any:
    data, names = document.get("data"), document.get("columns")
    if isinstance(data, list) and isinstance(names, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in data):
            raise place.error("each row of its data must have a value for each of its columns.")
        columns = {str(name): [row[j] for row in data] for j, name in enumerate(names)}
        if len(columns) < len(names):
            raise place.error("two columns have the same name.")
        index = document.get("index")
        return _from_columns(columns | ({_INDEX: index} if isinstance(index, list) else {}), place)
    named = any(folded(key) in expected for key in document)
    values = list(document.values())
    lists = [each for each in values if isinstance(each, list)]
    if not named and len(lists) == 1 and all(isinstance(each, dict) for each in lists[0]):
        return lists[0]
    if values and all(isinstance(each, dict) for each in values):
        by_row = any(folded(key) in expected for key in values[0]) or all(
            map(str.isdigit, document)
        )
        if by_row and not named:
            return [{_INDEX: key} | record for key, record in document.items()]
        keys = dict.fromkeys(key for cells in values for key in cells)
        check_table(len(keys), len(document), place)
        return [
            {_INDEX: key} | {n: cells.get(key) for n, cells in document.items()} for key in keys
        ]
    return _from_columns(document, place) if len(lists) == len(values) else [document]


def _from_columns(columns: dict[str, list[Any]], place: Place) -> list[dict[str, Any]]:
    first = next(iter(columns), "")
    for name, cells in columns.items():
        if len(cells) != len(columns[first]):
            raise place.part("column", name).error(
                f"it has {len(cells):,} entries, but {shown(first)} has {len(columns[first]):,}."
            )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
