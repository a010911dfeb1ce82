"""Compare a committed table with one that was computed again, cell by cell."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

from probebook.storage.runs import Run


@dataclass(frozen=True)
class Tolerance:
    """Two numbers agree if they are within ``absolute + relative × |recomputed|``."""

    absolute: float = 1e-15
    relative: float = 2e-5  # Tables keep six digits, and the last may round either way.


ROUNDING = Tolerance()


def place(file: str, table: pd.DataFrame, row: int) -> str:
    """A row by its number, from 1 below the header, and by its ``id`` or its first two cells.

    ``row`` is a position in ``table``, which may be a selection from the file's rows.
    """
    keys = ["id"] if table.columns[0] == "id" else table.columns[:2]
    cells = ", ".join(f"{key}={table[key].iloc[row]}" for key in keys)
    return f"{file} row {table.index[row] + 1} ({cells})"


def differences(
    file: str,
    committed: pd.DataFrame,
    recomputed: pd.DataFrame,
    tolerances: Mapping[str, Tolerance] | None = None,
    following: Collection[str] = (),
) -> Iterator[str]:
    """Each cell that differs. Numbers get ``ROUNDING`` unless their column has a tolerance.

    The ``following`` columns, such as p-values, jump when a number moves within its tolerance.
    They are compared in the rows where none has.
    """
    if list(committed) != list(recomputed):
        pairs = zip_longest(committed, recomputed, fillvalue="nothing")
        given, expected = next(pair for pair in pairs if pair[0] != pair[1])
        yield f"{file} header: {given} stands where {expected} belongs"
        return
    if len(committed) != len(recomputed):
        yield f"{file} has {len(committed):,} rows, not {len(recomputed):,}"
    shared = min(len(committed), len(recomputed))
    found, wanted, tolerances = committed.iloc[:shared], recomputed.iloc[:shared], tolerances or {}
    moved = ~np.all([_agree(found[name], wanted[name], None) for name in tolerances], axis=0)
    agree = [
        _agree(found[name], wanted[name], tolerances.get(name)) | (moved & (name in following))
        for name in committed
    ]
    for row, column in np.argwhere(~np.column_stack(agree)):
        yield (
            f"{place(file, committed, row)}: {committed.columns[column]} is "
            f"{committed.iat[row, column]}, recomputed {recomputed.iat[row, column]}"
        )


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """``table`` rounded and typed as a run's CSV file would give it back."""
    return Run({}).put_table("table.csv", table)


def line_differences(file: str, committed: bytes, recomputed: bytes) -> Iterator[str]:
    """Each line of a text file that differs in more than its spacing."""
    lines = (text.decode().splitlines() for text in (committed, recomputed))
    for number, pair in enumerate(zip_longest(*lines, fillvalue=""), start=1):
        found, wanted = (" ".join(line.split()) for line in pair)
        if found != wanted:
            yield f"{file} line {number} is {found!r}, recomputed {wanted!r}"


def _agree(committed: pd.Series, recomputed: pd.Series, tolerance: Tolerance | None) -> np.ndarray:
    if recomputed.dtype.kind not in "iuf":
        found, wanted = (each.astype(str).fillna("").to_numpy() for each in (committed, recomputed))
        return found == wanted
    numbers = pd.to_numeric(committed, errors="coerce").to_numpy(float)
    whole = recomputed.dtype.kind != "f"
    allowed = tolerance or (Tolerance(0, 0) if whole else ROUNDING)
    return np.isclose(numbers, recomputed, allowed.relative, allowed.absolute, equal_nan=True)
