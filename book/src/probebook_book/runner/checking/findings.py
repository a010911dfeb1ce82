"""What a check found, and how the findings are listed."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from safetensors import SafetensorError

Status = Literal["ok", "FAILED", "skipped", "limit"]
SHOWN = 5
# What a missing, truncated or misshapen file raises in the code that reads it.
_DAMAGE = (
    *(OSError, EOFError, LookupError, ValueError, TypeError),
    *(ArithmeticError, AttributeError, RuntimeError, SafetensorError, zlib.error),
)


class Unavailable(Exception):
    """A check needs something that this machine lacks. The message says how to supply it."""


@dataclass(frozen=True)
class Finding:
    """One check of one ``subject``. A ``limit`` is something that no machine can check cheaply."""

    status: Status
    subject: str
    claim: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = list(self.details[:SHOWN])
        if len(self.details) > SHOWN:
            details.append(f"and {len(self.details) - SHOWN:,} more")
        lines = [f"{self.status:8}{self.subject}: {self.claim}", *details]
        return f"\n{'':10}".join(" ".join(line.splitlines()) for line in lines)


def attempt(subject: str, claim: str, mismatches: Callable[[], Iterable[str]]) -> Finding:
    """Run one check. A file that cannot be used fails it, and the other checks go on."""
    try:
        found = tuple(mismatches())
    except Unavailable as reason:
        return Finding("skipped", subject, claim, (str(reason),))
    except _DAMAGE as error:
        found = (f"The check stopped at {type(error).__name__}: {error}",)
    return Finding("FAILED" if found else "ok", subject, claim, found)


def passed(findings: Sequence[Finding], strict: bool) -> bool:
    """Whether nothing failed and, if ``strict``, nothing was skipped."""
    statuses = {finding.status for finding in findings}
    return "FAILED" not in statuses and not (strict and "skipped" in statuses)


def listing(findings: Sequence[Finding], strict: bool) -> str:
    """Every finding under its heading, with the mismatches last, and a line that sums them up."""
    headings = {
        "ok": "Checked",
        "limit": "Too costly to check; `make reproduce` does it",
        "skipped": "Could not be checked here",
        "FAILED": "Mismatches",
    }
    blocks = []
    for status, heading in headings.items():
        if lines := [str(each) for each in dict.fromkeys(findings) if each.status == status]:
            blocks.append("\n".join([f"{heading}:", *lines]))
    counts = Counter(finding.status for finding in findings)
    tally = f"{counts['ok']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped."
    if strict and counts["skipped"]:
        tally += " With --strict, a skipped check fails."
    return "\n\n".join([*blocks, tally])
