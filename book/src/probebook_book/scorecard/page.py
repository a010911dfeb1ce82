"""The scorecard's rows as Markdown: a source's lead, and tables narrow enough for a phone."""

import html
import re
from collections.abc import Sequence

import pandas as pd

from probebook_book.reporting.templates import render
from probebook_book.scoring.rows import (
    UNCOUNTED,
    Claim,
    Judgement,
    Number,
    Row,
    Verdict,
    decimals,
)

_LEAD = """
{% if main and not (doubted or refuted or own) %}
**What it concludes stands: {{ main | join("; ") }}.**
{% elif main %}
**Among its conclusions, it stands {{ main | join("; ") }}.**
{% endif %}
{% if own %}
**It is true of its own run {{ own | join("; ") }}.**
{% endif %}
{% if refuted %}
**It is not so {{ refuted | join("; ") }}.**
{% endif %}
{% if doubted %}
**It is not established {{ doubted | join("; ") }}.**
{% endif %}

Of its {{ claims }} testable claims, {{ written.yes | length }} are true as written.

{% for text in written.no %}
- It is not so {{ text }}.
{% endfor %}
{% for text in written.partly %}
- It holds only in part {{ text }}.
{% endfor %}
{% for text in written.inconclusive %}
- We cannot settle its claim {{ text }}.
{% endfor %}

{% if reports %}
Of the {{ reports }} that report on its own run, {{ carried.yes | length }} carry over to ours.
{% endif %}

{% for text in carried.no %}
- In ours it is not so {{ text }}.
{% endfor %}
{% for text in carried.partly %}
- Only some of our runs show {{ text }}.
{% endfor %}
{% for text in carried.inconclusive %}
- Ours neither show nor refute {{ text }}.
{% endfor %}

Of its {{ compared }} comparable numbers, {{ reproduced }} reproduce
{%- if apart %}; {{ apart }} more are not comparable{% endif %}.
"""
_COUNTED: tuple[Verdict, ...] = ("yes", "partly", "no", "inconclusive")


def lead(rows: Sequence[Row]) -> list[str]:
    """The paragraphs that say what stands of a source, and what does not."""
    claims = [row.claim for row in rows if row.claim]
    claims = [claim for claim in claims if claim.as_written.verdict not in UNCOUNTED]
    written: dict[Verdict, list[str]] = {verdict: [] for verdict in _COUNTED}
    carried: dict[Verdict, list[str]] = {verdict: [] for verdict in _COUNTED}
    for claim in claims:
        written[claim.as_written.verdict].append(f"that {claim.text}")
        if claim.carries_over:
            carried[claim.carries_over.verdict].append(f"that {claim.text}")
    main = [claim for claim in claims if claim.main]
    numbers = [row.number.reproduces for row in rows if row.number]
    apart = numbers.count("not comparable")
    values = {
        "main": [f"that {claim.text}" for claim in main if _stands(claim)],
        "own": [
            f"that {claim.text} ({_in_our_runs(claim.carries_over)})"
            for claim in main
            if claim.as_written.verdict == "yes" and claim.carries_over and not _stands(claim)
        ],
        "refuted": [f"that {claim.text}" for claim in main if claim.as_written.verdict == "no"],
        "doubted": [
            f"that {claim.text}" for claim in main if claim.as_written.verdict not in ("yes", "no")
        ],
        "claims": len(claims),
        "written": written,
        "reports": sum(map(len, carried.values())),
        "carried": carried,
        "compared": len(numbers) - apart,
        "reproduced": numbers.count("yes"),
        "apart": apart,
    }
    return render(_LEAD, values)


def claims_table(rows: Sequence[Row]) -> pd.DataFrame:
    """Each claim with its place in the source, its evidence and its two verdicts."""
    cells = []
    for row, claim in ((row, row.claim) for row in rows if row.claim):
        lines = [link(claim.sentence, row), f"*{row.where}.*", claim.as_written.evidence]
        if claim.carries_over:
            lines.append(f"**Our runs.** {claim.carries_over.evidence}")
        cells.append(("<br>".join(lines), _judged(claim.as_written), _judged(claim.carries_over)))
    return pd.DataFrame(cells, columns=["Claim, and the evidence", "As written", "Carries over"])


def folded_numbers(rows: Sequence[Row]) -> str:
    """A table of the numbers, and why some are not comparable, in a block that opens on a click."""
    numbered = [(row, row.number) for row in rows if row.number]
    numbered.sort(key=lambda pair: _in_order(pair[1].name))
    reasons = list(dict.fromkeys(number.remark for _, number in numbered if number.remark))
    cells = [
        (
            f"{link(number.name, row)}<br>*{row.where}. Rule: {number.kind}.*",
            number.printed,
            _ours(number),
            _verdict(number.reproduces)
            + (f" ({reasons.index(number.remark) + 1})" if number.remark else ""),
        )
        for row, number in numbered
    ]
    table = pd.DataFrame(cells, columns=["Number", "Source", "Ours", "Agree?"])
    parts = [
        f"<details><summary>All {len(cells)} numbers</summary>",
        table.to_markdown(index=False, disable_numparse=True),
        "\n".join(f"{place}. {reason}" for place, reason in enumerate(reasons, start=1)),
        "</details>",
    ]
    return "\n\n".join(filter(None, parts))


def link(text: str, row: Row) -> str:
    """``text``, linked from a page of ``book/`` to the figure or table that decides the row."""
    # MyST can only link to the headings of another page, and these anchors are cells' output.
    return f'<a href="../{row.address}">{html.escape(text, quote=False)}</a>'


def _stands(claim: Claim) -> bool:
    return all(each.verdict == "yes" for each in (claim.as_written, claim.carries_over) if each)


def _in_our_runs(judgement: Judgement) -> str:
    return f"in ours: {judgement.count or judgement.verdict}"


def _judged(judgement: Judgement | None) -> str:
    if judgement is None:
        return "—"
    return _verdict(judgement.verdict) + (f"<br>{judgement.count}" if judgement.count else "")


def _ours(number: Number) -> str:
    ours, digits = number.ours, decimals(number.printed)
    if number.printed.isalpha():
        return str(bool(ours.value))
    if number.kind == "exact":
        return f"{ours.value:.{digits}f}"
    spec = f".{max(digits, 2)}f"
    return f"{ours.value:{spec}} ±{ours.high - ours.value:{spec}}"


def _verdict(verdict: Verdict) -> str:
    return {"yes": "yes", "no": "**no**"}.get(verdict, f"*{verdict}*")


def _in_order(name: str) -> str:
    """A key under which epoch 5 comes before epoch 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(4), name)
