"""What one call of a step saw, and how the calls' records join into the files of a run."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from probebook.storage.runs import CONFIG, Run

# By file. To a table, a data frame adds rows and a dict adds columns. To a safetensors file a dict
# adds arrays, and to ``config.json`` it adds entries.
Record = Mapping[str, Any]
_ROWS, _NAMED = "rows", "named"


def packed(record: Record, seconds: float) -> bytes:
    """A record as it waits in the cache: an archive with its share of each file."""
    archive, run = io.BytesIO(), Run({})
    with zipfile.ZipFile(archive, "w") as members:
        members.comment = repr(seconds).encode()
        for file, part in record.items():
            if file == CONFIG:
                run.files[file] = json.dumps(part).encode()
            elif file.endswith(".safetensors"):
                run.put_arrays(file, part)
            else:
                run.put_table(file, pd.DataFrame(part))
            kind = _ROWS if isinstance(part, pd.DataFrame) else _NAMED
            members.writestr(f"{kind}/{file}", run.files[file])
    return archive.getvalue()


def seconds_of(record: bytes) -> float:
    """How long a ``packed`` record took to compute."""
    return float(zipfile.ZipFile(io.BytesIO(record)).comment)


def files_of(records: Iterable[bytes]) -> set[str]:
    """The files to which ``packed`` records add."""
    return {name.partition("/")[2] for name in _members(records)}


def with_rows(records: Iterable[bytes]) -> set[str]:
    """The tables to which they add rows."""
    return {name for name in _members(records) if name.startswith(f"{_ROWS}/")}


def join(records: Iterable[bytes], files: set[str], run: Run) -> None:
    """Give the run each of ``files`` anew, from the ``packed`` records in their order."""
    parts: dict[tuple[str, str], list[Run]] = {}
    for record in records:
        members = zipfile.ZipFile(io.BytesIO(record))
        for name in members.namelist():
            kind, _, file = name.partition("/")
            if file in files:
                parts.setdefault((kind, file), []).append(Run({}, {file: members.read(name)}))
    for (kind, file), shares in parts.items():
        if file == CONFIG:
            for share in shares:
                _add_entries(run.config, json.loads(share.files[file]))
        elif file.endswith(".safetensors"):
            run.put_arrays(file, {k: v for share in shares for k, v in share.arrays(file).items()})
        else:  # As text, so that no number is rounded twice and no label becomes a number.
            tables = [share.table(file, as_text=True) for share in shares]
            columns = {name: table[name] for table in tables for name in table}
            run.put_table(file, pd.concat(tables) if kind == _ROWS else pd.DataFrame(columns))


def _members(records: Iterable[bytes]) -> set[str]:
    return {name for each in records for name in zipfile.ZipFile(io.BytesIO(each)).namelist()}


def _add_entries(config: dict[str, Any], entries: Mapping[str, Any]) -> None:
    for name, entry in entries.items():
        config[name] = config.get(name, {}) | entry if isinstance(entry, dict) else entry
