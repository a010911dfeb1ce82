"""Count how often the trials went wrong."""

from dataclasses import asdict

import pandas as pd

from probebook.auditing.verdicts import ABSENT
from probebook.metrics.intervals import CROSS_FITTED, proportion
from probebook_book.chapters.calibration.target_worlds import KINDS_OF_DATA, TARGET_WORLDS

FOUND = ("linear", "nonlinear")
# In no kind of data may a wrong verdict without a warning, or a needless warning, be more common.
TOLERATED = 0.05
# For each kind of data: the verdicts that are counted, and the share that they must keep to.
TARGETS = [
    *(
        (name, FOUND, "at most", 0.05)
        for name, world in KINDS_OF_DATA.items()
        if world.truth == "not_detected" and not world.flaw
    ),
    ("noise", ("not_detected",), "at least", 0.8),
    ("strong", ("nonlinear",), "at most", 0.05),
    ("weak", ("nonlinear",), "at most", 0.05),
    ("sparse", ("nonlinear",), "at most", 0.05),
    ("strong", ("linear",), "at least", 0.9),
    ("xor", ("nonlinear",), "at least", 0.9),
    ("rings", ("nonlinear",), "at least", 0.9),
    ("mixed", ("linear",), "at most", 0.05),
    ("massive", ("nonlinear",), "at least", 0.9),
    ("sorted", ("linear",), "at least", 0.9),
    ("r2-noise", ("not_detected",), "at least", 0.8),
    *(
        (name, ("nonlinear",), "at most", 0.05)
        for name, world in TARGET_WORLDS.items()
        if world.truth == "linear"
    ),
    ("r2-strong", ("linear",), "at least", 0.9),
    ("r2-product", ("nonlinear",), "at least", 0.9),
    ("r2-massive", ("nonlinear",), "at least", 0.9),
    ("r2-mixed", ("linear",), "at most", 0.05),
    ("r2-mixed-t3", ("linear",), "at most", 0.05),
]


def outcomes(trials: pd.DataFrame) -> pd.DataFrame:
    """For each kind of data, the share of its trials with each outcome, with Wilson intervals.

    A claim of absence is ``out_of_reach``, and not wrong, if an interaction was planted deeper
    than the reach that it states.
    """
    rows = []
    for name, part in trials.groupby("world", sort=False):
        world, verdict, warned = (
            KINDS_OF_DATA[name],
            part["verdict"],
            part["warnings"] != "no warning",
        )
        deep = verdict.isin(ABSENT) & (part["reach"] < world.depth) & (world.truth == "nonlinear")
        wrong = ~verdict.isin([world.truth, "inconclusive"]) & ~deep
        counted = {
            "right": verdict == world.truth,
            "inconclusive": verdict == "inconclusive",
            "out_of_reach": deep,
            "wrong_with_warning": wrong & warned,
            "wrong_without_warning": wrong & ~warned,
            "warned": warned,
            "usual_wrong": part["usual"] != world.truth,
        }
        rows += [
            {"world": name, "draws": len(part), "outcome": outcome} | asdict(proportion(hits))
            for outcome, hits in counted.items()
        ]
    return pd.DataFrame(rows)


def error_rates(trials: pd.DataFrame) -> pd.DataFrame:
    """For each of ``TARGETS``, the audit's rate and the usual rule's, with Wilson intervals."""
    rows = []
    for name, verdicts, side, share in TARGETS:
        if (part := trials[trials["world"] == name]).empty:  # It is the other chapter's.
            continue
        ours, usual = (proportion(part[column].isin(verdicts)) for column in ("verdict", "usual"))
        met = ours.value <= share if side == "at most" else ours.value >= share
        rows.append(
            {"world": name, "draws": len(part), "verdicts": " or ".join(verdicts)}
            | {"side": side, "target": share, "met": met}
            | asdict(ours)
            | {f"usual_{key}": value for key, value in asdict(usual).items()}
        )
    return pd.DataFrame(rows)


def coverage(trials: pd.DataFrame) -> pd.DataFrame:
    """How often the gap's interval holds the true gap: as it is, and had it not been widened."""
    rows = []
    for name, part in trials.groupby("world", sort=False):
        # Where splits leak, the interval is not meant to hold. Cauchy noise has no true R².
        if (world := KINDS_OF_DATA[name]).flaw or getattr(world, "noise", None) == "cauchy":
            continue
        error = (part["gap"] - part["true_gap"]).abs()
        end = part["gap_high"].where(part["true_gap"] > part["gap"], part["gap_low"])
        half = (end - part["gap"]).abs()
        for interval, width in (("widened", half), ("plain", half / CROSS_FITTED)):
            rows.append({"world": name, "interval": interval} | asdict(proportion(error <= width)))
    return pd.DataFrame(rows)
