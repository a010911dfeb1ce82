"""Rows that sum a table up, such as a spreadsheet's Total or Average.

A name alone proves nothing, since Total is a company and "mean" is a word that people rate. So a
row is left out only if its numbers are what its name says, more closely than chance would have it.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probebook.inputs.labels import folded
from probebook.inputs.leaks import counts_rows, named_as_id
from probebook.inputs.numerals import is_text, numbers
from probebook.inputs.places import listed, shown
from probebook.inputs.table import Table

Statistic = Callable[[np.ndarray], Any]

_SUMS = (
    "(grand |sub[ -]?)?totals?|sums?|total général|total general|totale|totaal|somme|suma|soma"
    "|summe|summa|gesamt(summe|ergebnis)?|ergebnis|razem|celkem|итого?|общий итог|всего|сумма"
    "|合计|总计|小计|合計|総計"
)
_MEANS = "means?|averages?|avg|mittelwert|durchschnitt|moyenne|media|promedio|среднее|平均值?"
_STATISTICS: dict[str, list[Statistic]] = {
    _SUMS: [np.sum, np.mean, len],  # A row of totals may average or count some of its columns.
    f"{_MEANS}|overall|all": [np.mean, np.sum, len],
    "median": [np.median],
    "min(imum)?": [np.min],
    "max(imum)?": [np.max],
    r"s[dt]|std|std?[. ]*dev|standard deviation": [
        np.std,
        lambda x: np.std(x, ddof=min(1, len(x) - 1)),
    ],
    "count|n": [len],
}
_NAME = "|".join(_STATISTICS)
# The name stands alone. A total's or a mean's may have company: "Total (EUR)", "East Total".
_CELL = (
    rf"^[^\pL\pN]*({_NAME})[^\pL\pN]*$"
    rf"|^({_SUMS}|{_MEANS})[^\pL\pN].{{0,30}}$|^.{{0,60}}\s({_SUMS}|{_MEANS}):?\s*$"
)
_SUBTOTAL = rf"\b({_SUMS}|{_MEANS})\W*$|^(sub)?total\b"
# How likely an example may be to match by chance: at an end of the table, or inside it.
_AT_AN_END, _INSIDE = 0.2, 1e-3
_FEWEST_ROWS, _MOST_AT_AN_END, _MOST_COLUMNS = 3, 12, 20


@dataclass(frozen=True)
class _Numbers:
    """A column of numbers. ``usual`` are the values of rows that are surely examples."""

    cells: pa.ChunkedArray
    values: np.ndarray
    usual: np.ndarray

    @cached_property
    def _unit(self) -> float:
        """The last digit to which the examples may have been rounded."""
        return 10.0 ** -next((n for n in range(9) if (self.usual.round(n) == self.usual).all()), 9)

    def is_far_out(self, row: int) -> bool:
        low, high = self.usual.min(), self.usual.max()
        return bool(abs(self.values[row] - (low + high) / 2) > 1.5 * (high - low))

    def chance(self, row: int, statistic: Statistic, base: np.ndarray) -> float:
        """How likely an example is to match a statistic as this row does; infinite if it fails."""
        value, others = self.values[row], self.values[base]
        if not len(others := others[np.isfinite(others)]):
            return np.inf
        digits = re.search(r"[.,](\d*?)0*(?:[eE]([+-]?\d\d?))?\s*$", str(self.cells[row]))
        printed = 10.0 ** (int(digits[2] or 0) - len(digits[1])) if digits else 1.0
        # A spreadsheet computes with all digits, and saves those that it shows.
        hidden = self._unit * len(others) ** (0.5 if statistic is np.sum else -0.5)
        slack = printed / 2 + hidden + 1e-6 * abs(value)
        if not abs(value - statistic(others)) <= slack:
            return np.inf
        return 0.0 if self.is_far_out(row) else min(2 * slack / self.usual.std(), 1.0)


def summary_rows(table: Table, labels: Sequence[str], notes: list[str]) -> list[int]:
    """The positions of the rows that sum up the others. ``labels`` name the label's columns."""
    rows, names = np.arange(len(table.place.rows or ())), _names(table)
    columns = _columns(table, labels, np.setdiff1d(rows[:-1], list(names)))
    if not columns:
        return []
    found = _subtotals(names, columns, len(rows))
    # A name that recurs, such as Average among Good and Poor, is a value like any other.
    recurs = Counter(folded(name) for row, name in names.items() if row not in found)
    names = {row: name for row, name in names.items() if row in found or recurs[folded(name)] <= 2}
    unnamed = np.setdiff1d(rows, list(names))
    first, last = min(unnamed[0], _MOST_AT_AN_END), max(unnamed[-1], rows[-1] - _MOST_AT_AN_END)
    body = rows[first : last + 1]
    chances, targets = {}, {name: columns[name] for name in labels if name in columns}
    for row in sorted(names.keys() - found):
        inside = first <= row <= last
        if inside and not _is_only(_NAME, names[row]):
            continue
        # It may sum up the rows above it, the table's body, or the rows without such a name.
        bases = [np.setdiff1d(base, [row, *found]) for base in (rows[:row], body, unnamed)]
        statistics = _statistics(names[row])
        chances[row] = min(_chance(row, statistics, columns, base) for base in bases)
        if chances[row] < (_INSIDE if inside else _AT_AN_END):
            found.add(row)
    for end in (rows[:first].tolist(), rows[last + 1 :].tolist()):
        # A median is a likely value for an example, but not in a block of sure summaries.
        if found.intersection(end):
            found.update(row for row in end if chances.get(row, 0) <= 1)
        for row in end:
            if row not in found and _is_only(_NAME, names[row]):
                _keep_or_refuse(table, row, names[row], targets, notes)
    if len(rows) - 1 not in names and _is_unnamed_sum(len(rows) - 1, columns):
        found.add(len(rows) - 1)
    if found:
        where = listed((table.place.rows or ())[row] for row in sorted(found))
        notes.append(f"What sums up the other rows is no example: {table.place.unit} {where}.")
    return sorted(found)


def _names(table: Table) -> dict[int, str]:
    """The rows that have a summary's name in one of their first cells, and that cell."""
    names: dict[int, str] = {}
    for column in list(table.columns)[:_MOST_COLUMNS]:
        if is_text(cells := table.dense(column)):
            named = pc.match_substring_regex(cells, _CELL, ignore_case=True).fill_null(False)
            for row in np.flatnonzero(named.to_numpy()).tolist():
                names.setdefault(row, cells[row].as_py())
    return names


def _is_only(words: str, name: str) -> bool:
    return re.fullmatch(rf"\W*({words})\W*", folded(name)) is not None


def _statistics(name: str) -> list[Statistic]:
    said = [words for words in _STATISTICS if re.search(rf"\b({words})\b", folded(name))]
    return [statistic for words in said for statistic in _STATISTICS[words]]


def _columns(table: Table, labels: Sequence[str], examples: np.ndarray) -> dict[str, _Numbers]:
    """The label's columns and the first others, if they hold numbers that vary and are no ids."""
    found = {}
    for name in dict.fromkeys([*labels, *list(table.columns)[:_MOST_COLUMNS]]):
        values = numbers(cells := table.dense(name)).astype(float)
        usual = values[examples][np.isfinite(values[examples])]
        is_id = name in table.index or named_as_id(name) or counts_rows(values)
        enough = len(usual) >= max(_FEWEST_ROWS, len(examples) / 2)
        if enough and np.ptp(usual) and (name in labels or not is_id):
            found[name] = _Numbers(cells, values, usual)
    return found


def _chance(
    row: int, statistics: list[Statistic], columns: dict[str, _Numbers], base: np.ndarray
) -> float:
    """As ``_Numbers.chance``, for a row of which half the numbers must match."""
    chances = [
        min((column.chance(row, statistic, base) for statistic in statistics), default=np.inf)
        for column in columns.values()
        if np.isfinite(column.values[row])
    ]
    matches = [chance for chance in chances if chance <= 1]
    return float(np.prod(matches)) if matches and len(matches) >= len(chances) / 2 else np.inf


def _is_unnamed_sum(row: int, columns: dict[str, _Numbers]) -> bool:
    """Whether each number in a row is the sum of many above it, and one lies far beyond them."""
    filled = (column for column in columns.values() if np.isfinite(column.values[row]))
    chances = [column.chance(row, np.sum, np.arange(row)) for column in filled]
    return row >= 10 and 0 in chances and np.inf not in chances


def _subtotals(names: dict[int, str], columns: dict[str, _Numbers], count: int) -> set[int]:
    """Rows that each sum up those since the one before, if they leave no example at the end."""
    rows = [row for row in sorted(names) if re.search(_SUBTOTAL, folded(names[row]))]
    if len(rows) < 2 or any(row not in names for row in range(rows[-1], count)):
        return set()
    chances, start = {}, 0
    for row in rows:
        chance = _chance(row, _statistics(names[row])[:1], columns, np.arange(start, row))
        if chance <= 1:
            chances[row], start = chance, row + 1
    sure = len(chances) > 1 and np.prod(list(chances.values())) < _INSIDE
    return set(chances) if sure and all(row in names for row in range(start, count)) else set()


def _keep_or_refuse(
    table: Table, row: int, name: str, targets: dict[str, _Numbers], notes: list[str]
) -> None:
    """A total that does not add up, as after rows were deleted, would swamp every example."""
    for heading, column in targets.items():
        if _is_only(_SUMS, name) and column.is_far_out(row):
            raise table.at(heading).error(
                f"this row is called {shown(name)} and lies far beyond the others, but is not "
                "their sum; remove it, or move it among them if it is an example.",
                row,
            )
    notes.append(
        f"In {table.place.entry(row)}, {shown(name)} is kept as an example: its numbers are not "
        "shown to sum up the others."
    )
