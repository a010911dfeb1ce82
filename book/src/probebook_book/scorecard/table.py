"""Assemble the three sources' rows into the table that ``data/scorecard.csv`` holds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from probebook.metrics.intervals import Estimate
from probebook.storage.atomic import write_file
from probebook_book.chapters.nonlinear import claims as nonlinear
from probebook_book.chapters.readability import claims as readability
from probebook_book.chapters.sentiment import claims as sentiment
from probebook_book.runner.checking.findings import Finding, attempt
from probebook_book.runner.checking.tables import Tolerance, as_stored, differences
from probebook_book.runner.locations import book_root
from probebook_book.scoring.rows import UNCOUNTED, Row, as_number

_FIVE_DECIMALS = Tolerance(1.1e-5)
FIGURES = ["published", "ours", "low", "high"]
VERDICTS = ["reproduces", "claim_holds", "carries_over"]
COLUMNS = ["source", "claim", *FIGURES, *VERDICTS, "shown_in", "evidence", "where", "link"]


def all_rows(data: Path | None = None) -> dict[str, list[Row]]:
    """Each source's rows, from the runs in ``data``: by default, the committed ones."""
    data = data or book_root() / "data"
    return {
        "nonlinear-probing": list(nonlinear.rows(data)),
        "linear-readability": list(readability.rows(data)),
        "distilbert-sentiment": list(sentiment.rows(data)),
    }


def tabulate(rows: Mapping[str, Sequence[Row]]) -> pd.DataFrame:
    """The ``COLUMNS``. A verdict is empty where its question does not apply.

    A row with a published number gives ours and the tolerance; any other row gives our measure for
    its claim, with a 95% interval if it has one. ``claim_holds`` is the verdict as written.
    """
    records = [{"source": source} | _record(row) for source, part in rows.items() for row in part]
    table = pd.DataFrame(records, columns=COLUMNS).fillna(
        dict.fromkeys([*VERDICTS, "shown_in"], "")
    )
    table[FIGURES] = table[FIGURES].astype(float).round(5) + 0.0  # Adding zero unsigns −0.
    return table


def write_scorecard(data: Path) -> Path:
    """Write ``scorecard.csv`` from the runs in ``data``."""
    text = tabulate(all_rows(data)).to_csv(index=False, float_format="%.6g", lineterminator="\n")
    write_file(data / "scorecard.csv", text.encode())
    return data / "scorecard.csv"


def check_scorecard(data: Path) -> Finding:
    """Whether ``scorecard.csv`` is what the runs and the published figures give."""
    name = f"{data.name}/scorecard.csv"

    def mismatches() -> Iterator[str]:
        committed = pd.read_csv(data / "scorecard.csv")
        tolerances = dict.fromkeys(("ours", "low", "high"), _FIVE_DECIMALS)
        return differences(name, committed, as_stored(tabulate(all_rows(data))), tolerances)

    return attempt(name, "every row follows from the runs and the published figures", mismatches)


def tally(verdicts: pd.Series) -> str:
    """``"N of M"``: the rows that say yes, of those that count for or against their source."""
    counted = ~verdicts.fillna("").isin(["", *UNCOUNTED])
    return f"{(verdicts == 'yes').sum()} of {counted.sum()}"


def within_tolerance(table: pd.DataFrame) -> str:
    """``"N of M"``: the numbers that agree with ours, of all, whether comparable or not."""
    numbers = table.dropna(subset="published")
    return (
        f"{numbers['published'].between(numbers['low'], numbers['high']).sum()} of {len(numbers)}"
    )


def _record(row: Row) -> dict[str, object]:
    record: dict[str, object] = {"where": row.where, "link": row.address}
    if number := row.number:
        record |= {"claim": number.name, "published": as_number(number.printed)}
        record |= {"reproduces": number.reproduces, "evidence": number.remark}
        record |= _figures(number.ours)
    if claim := row.claim:
        written, carried = claim.as_written, claim.carries_over
        ours = carried or written
        evidence = [written.evidence, carried.evidence if carried else "", claim.margin]
        record |= {"claim": claim.sentence, "evidence": " ".join(filter(None, evidence))}
        record |= {"claim_holds": written.verdict, "shown_in": str(ours.count or "")}
        record |= {"carries_over": carried.verdict if carried else ""} | _figures(ours.value)
    return record


def _figures(value: Estimate | float | None) -> dict[str, float | None]:
    if isinstance(value, Estimate):
        return {"ours": value.value, "low": value.low, "high": value.high}
    return {"ours": value}
