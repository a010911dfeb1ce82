"""What a row of the scorecard holds: a published number, a claim, or both."""

from dataclasses import dataclass
from typing import Literal

from probebook.metrics.intervals import Estimate

Verdict = Literal["yes", "no", "inconclusive", "untested"]
Kind = Literal["exact", "share", "gain", "statistic", "conformal", "random model", "p-value"]


def as_number(printed: str) -> float:
    """The value of a printed figure; ``True`` is 1 and ``False`` is 0."""
    return float({"True": "1", "False": "0"}.get(printed, printed))


def decimals(printed: str) -> int:
    """How many digits a figure has after its point."""
    return len(printed.partition(".")[2])


@dataclass(frozen=True)
class Number:
    """A published figure. ``ours`` spans the figures that the rule for its ``kind`` accepts.

    Without ``ours`` it is untested, and ``remark`` says why.
    """

    name: str
    printed: str
    kind: Kind
    ours: Estimate | None
    remark: str = ""

    @property
    def reproduces(self) -> Verdict:
        """Whether the published figure lies within the tolerance."""
        if self.ours is None:
            return "untested"
        return "yes" if self.ours.low <= as_number(self.printed) <= self.ours.high else "no"


@dataclass(frozen=True)
class Claim:
    """A statement, and the ``measure`` that decides it. ``spec`` is a format, or ``"points"``."""

    text: str
    holds: Verdict
    measure: str = ""
    value: Estimate | float | None = None
    spec: str = "g"
    remark: str = ""


@dataclass(frozen=True)
class Row:
    """``link`` is a chapter's stem and a heading's anchor, as in ``"sentiment#summary"``."""

    link: str
    number: Number | None = None
    claim: Claim | None = None
