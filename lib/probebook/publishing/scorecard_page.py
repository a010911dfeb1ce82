"""The scorecard's rows as Markdown tables, narrow enough for a phone."""

import re
from collections.abc import Sequence
from dataclasses import astuple

import pandas as pd

from probebook.chapters.scoring.rows import Claim, Number, Row, Verdict, decimals
from probebook.metrics.intervals import Estimate


def claims_table(rows: Sequence[Row]) -> pd.DataFrame:
    """Each claim with its evidence, and the verdicts on it and on the number behind it."""
    cells = [
        (
            f"{link(row.claim.text, row)}<br>{evidence(row.claim)}{_footing(row.number)}",
            _verdict(row.claim.holds),
        )
        for row in rows
        if row.claim
    ]
    return pd.DataFrame(cells, columns=["Claim, and our evidence", "Holds?"])


def folded_numbers(rows: Sequence[Row]) -> str:
    """A table of the numbers, in a block that opens on a click."""
    numbered = [(row, row.number) for row in rows if row.number]
    cells = [
        (
            f"{link(number.name, row)}<br>*{number.remark or number.kind}*",
            number.printed,
            _ours(number),
            _verdict(number.reproduces),
        )
        for row, number in sorted(numbered, key=lambda pair: _in_order(pair[1].name))
    ]
    table = pd.DataFrame(cells, columns=["Number, and its rule", "Source", "Ours", "Agree?"])
    markdown = table.to_markdown(index=False, disable_numparse=True)
    return f"<details><summary>All {len(cells)} numbers</summary>\n\n{markdown}\n\n</details>"


def link(text: str, row: Row) -> str:
    """``text``, linked from a page of ``book/`` to the row's evidence."""
    chapter, _, anchor = row.link.partition("#")
    label = re.sub(r"([\[\]])", r"\\\1", text)
    return f"[{label}](../notebooks/{chapter}.ipynb#{anchor})"


def evidence(claim: Claim) -> str:
    """The measure that decides a claim, or the reason why there is none."""
    value = claim.value
    if value is None:
        return claim.remark
    if claim.spec == "points" and isinstance(value, Estimate):
        shown = f"{Estimate(*(100 * each for each in astuple(value))):+.2f} points"
    else:
        shown = format(value, claim.spec)
    return f"{claim.measure}: {shown}. {claim.remark}".strip()


def _footing(number: Number | None) -> str:
    if number is None:
        return ""
    outcome = {"yes": "reproduces", "no": "does not reproduce"}.get(
        number.reproduces, "is untested"
    )
    return f"<br>*{number.name}: {number.printed} in the source, which {outcome}.*"


def _ours(number: Number) -> str:
    ours, digits = number.ours, decimals(number.printed)
    if ours is None:
        return "—"
    if number.printed.isalpha():
        return str(bool(ours.value))
    if number.kind == "exact":
        return f"{ours.value:{'+' * (number.printed[0] in '+-')}.{digits}f}"
    spec = f".{max(digits, 2)}f"
    if number.kind == "p-value":
        return f"{ours.value:{spec}} ({ours.low:{spec}} to {ours.high:{spec}})"
    return f"{ours.value:{spec}} ±{ours.high - ours.value:{spec}}"


def _verdict(verdict: Verdict) -> str:
    return {"yes": "yes", "no": "**no**"}.get(verdict, f"*{verdict}*")


def _in_order(name: str) -> str:
    """A key under which epoch 5 comes before epoch 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(4), name)
