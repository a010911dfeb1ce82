"""What each audit shows, once their number is allowed for and a `nonlinear` has been repeated."""

import numpy as np
import pandas as pd
from scipy import stats

from probebook import paired_test, ruling
from probebook.auditing.fitting.crossfit import KINDS
from probebook.auditing.verdicts import ALPHA
from probebook.storage.runs import Run
from probebook_book.chapters.atlas import records
from probebook_book.chapters.atlas.records import KEYS

STANDINGS = {
    "enough": "a line is enough",
    "more": "needs more than a line",
    "open": "readable, but open",
    "unread": "not shown to be readable",
}
_KEPT = ["pooling", "layer", "verdict", "reach", "linear", "linear_low", "linear_high"]
_KEPT += ["nonlinear", "gap", "gap_low", "gap_high", "linear_auroc"]


def verdicts(run: Run) -> pd.DataFrame:
    """A row for each concept and model. The ``verdict`` is its audit's own."""
    audits, margin = records.table(run, records.AUDITS), run.config["settings"]["margin"]
    concepts = records.table(run, records.CONCEPTS)[["concept", "family", "kind"]]
    table = audits[KEYS].merge(concepts).join(audits[_KEPT]).astype({"reach": "Int64"})
    table = table.join(standings(audits, records.table(run, records.REPEATS), margin))
    table = table.join(_against_tfidf(run, audits))

    cells = records.table(run, records.SCANS).groupby(KEYS)
    table = table.join(cells.agg(last=("layer", "max"), by_test=("score", "max")), on=KEYS)
    table = table.assign(by_validation=audits["scan_score"], depth=table["layer"] / table["last"])
    splits = records.table(run, records.SPLITS).dropna().groupby(KEYS)
    return table.drop(columns="last").join(
        splits[["random", "together", "random_seen"]].mean(), on=KEYS
    )


def standings(audits: pd.DataFrame, repeats: pd.DataFrame, margin: float) -> pd.DataFrame:
    """Each audit's ``standing``, and the hurdles that a verdict of ``nonlinear`` has passed.

    Each of the three claims is tested in every audit, and kept at a false discovery rate that
    equals the audit's own one-sided level. So the correction can only withdraw a claim.
    """
    heads = [
        np.maximum(audits[f"{head}_p"], _p_above(audits, head, audits["chance"])) for head in KINDS
    ]
    readable = _discovered(np.minimum(*heads)) & ~audits["flawed"]
    said = audits["verdict"]
    within = stats.norm.sf(_z(margin - audits["gap"], audits["gap_high"] - audits["gap"]))
    enough = readable & (said == "linear") & _discovered(within)

    again = audits[KEYS].merge(repeats, how="left")
    hurdles = pd.DataFrame(
        {
            "corrected": _discovered(_p_above(audits, "gap", 0.0)),
            "other_seed": again["verdict"] == "nonlinear",
            "unused_texts": (again["unused"] == 0) | (again["gain_low"] > 0),
        }
    ).where(said == "nonlinear", False)
    more = readable & hurdles.all(axis=1)
    standing = np.select([enough, more, readable], ["enough", "more", "open"], "unread")
    return pd.DataFrame({"standing": standing}).join(hurdles)


def _p_above(audits: pd.DataFrame, name: str, origin: pd.Series | float) -> np.ndarray:
    """The one-sided p-value that goes with the audit's interval."""
    return stats.norm.sf(_z(audits[name] - origin, audits[name] - audits[f"{name}_low"]))


def _z(distance: pd.Series, half_width: pd.Series) -> pd.Series:
    return distance / half_width.clip(lower=1e-9) * stats.norm.isf(0.025)


def _discovered(p_values: np.ndarray) -> np.ndarray:
    """By Benjamini and Hochberg (1995)."""
    return stats.false_discovery_control(p_values) <= ALPHA


def _against_tfidf(run: Run, audits: pd.DataFrame) -> pd.DataFrame:
    """The linear probe's ``lead`` on the scored texts, ruled at a false discovery rate of 5%."""
    arrays, tests = run.arrays(records.ANSWERS), []
    for concept, model in audits[KEYS].to_numpy():
        said = records.answers(arrays, concept, model)
        said = said[said["scored"]]
        y = said["label"]
        ours, theirs = said["linear"] == y, said["tfidf"] == y
        tests.append(paired_test(ours, theirs, said["unit"], labels=y, cross_fitted=True))
    adjusted = stats.false_discovery_control([test.p_value for test in tests])
    table = pd.DataFrame(
        {"lead": test.delta, "lead_low": test.low, "lead_high": test.high}
        | {"against_tfidf": ruling(test, p_value=p_value)}
        for test, p_value in zip(tests, adjusted, strict=True)
    )
    table.loc[audits["flawed"], "against_tfidf"] = "inconclusive"
    return table.assign(tfidf=audits["linear"] - table["lead"])
