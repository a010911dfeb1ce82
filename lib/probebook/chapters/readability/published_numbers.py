"""The numbers of "When Linear Readability Is the Bottleneck", beside ours."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from probebook.chapters.readability.evidence import AS_NOTED, GEOMETRY, HEADS, SETS, Evidence
from probebook.chapters.scoring.quoted import printed, stated
from probebook.chapters.scoring.rows import Number, Row
from probebook.chapters.scoring.rules import compare, compare_p_value, compare_share, standard_error

COLUMNS = {
    "logistic": (HEADS, "Accuracy of logistic regression"),
    "linear_svm": (HEADS, "Accuracy of the linear SVM"),
    "best_nonlinear": (HEADS, "Accuracy of the best nonlinear head"),
    "rho_test": (GEOMETRY, "ρ on the test images"),
    "negative_margins": (GEOMETRY, "Share of negative margins"),
    "margin_median": (GEOMETRY, "Median margin"),
    "avg_set_size": (SETS, "Mean set size"),
    "singleton_rate": (SETS, "Singleton rate"),
}


def numbers(data: Path, study: Evidence) -> dict[str, Row]:
    """Every figure, under ``COLUMN@EPOCH`` or its name in ``stated.csv``."""
    table, prose = printed(data, "readability").set_index("epoch"), stated(data, "readability")
    target, rows = float(prose["target coverage"]), {}
    for column, (link, title) in COLUMNS.items():
        for epoch, text in table.loc[table[column] != "", column].items():
            number = _cell(study, column, int(epoch), f"{title}, epoch {epoch}", text, target)
            rows[f"{column}@{epoch}"] = Row(link, number)
    counts = printed(data, "readability_tests").query("n01 != ''")[["epoch", "n", "n01", "n10"]]
    rows |= {key: Row(AS_NOTED, each) for key, each in _gains(study, prose, counts.astype(int))}

    final = study.coverage.query(
        "epoch == @study.last and head == 'logistic' and target == @target"
    )
    n, name = study.sets["id"].nunique(), f"Coverage reached, epoch {study.last}"
    coverage = compare_share(name, prose["final coverage"], final["coverage"].item(), n)
    return rows | {"final coverage": Row(SETS, coverage)}


def _cell(study: Evidence, column: str, epoch: int, name: str, text: str, target: float) -> Number:
    if column == "rho_test":
        rho = study.rho(epoch)
        return compare(name, text, "statistic", rho.value, standard_error(rho))
    if column == "margin_median":
        return compare(name, text, "statistic", *study.median(epoch, "margin"))
    if column == "negative_margins":
        return compare_share(name, text, study.geometry.loc[epoch, column], study.n)
    if column in ("avg_set_size", "singleton_rate"):
        return compare(name, text, "conformal", *_sets(study, column, epoch, target))
    head = study.as_noted(epoch, "logistic")["head"].iloc[-1] if "best" in column else column
    return compare_share(name, text, study.correct(epoch, head).mean(), study.n)


def _sets(study: Evidence, column: str, epoch: int, target: float) -> tuple[float, float]:
    """A mean over the sets, and its error. The note's figures come from the ``mass`` score."""
    higher = min(each for each in study.settings["coverage"] if each > target)
    sizes = np.array([study.sizes(epoch, "mass", each) for each in (target, higher)])
    here, there = sizes == 1 if column == "singleton_rate" else sizes
    slope = (there.mean() - here.mean()) / (higher - target)
    threshold = slope * np.sqrt(target * (1 - target) / (study.n - len(here)))
    return here.mean(), np.hypot(here.std() / np.sqrt(len(here)), threshold)


def _gains(
    study: Evidence, prose: dict[str, str], counts: pd.DataFrame
) -> Iterator[tuple[str, Number]]:
    def error(test: pd.Series) -> float:
        return np.sqrt(test["n01"] + test["n10"]) / test["n"]

    key, best = "gain over logistic", study.as_noted(study.last, "logistic").iloc[-1]
    name = "Final gain over logistic regression"
    yield key, compare(name, prose[key], "gain", best["delta"], error(best))

    counts = counts.eval("delta = (n01 - n10) / n").sort_values("delta", kind="stable")
    ours, theirs = study.as_noted(study.last, "best linear"), counts.query("epoch == @study.last")
    by_p = ours.sort_values("p_value", kind="stable")
    for end, at in (("smallest", 0), ("largest", -1)):
        key, errors = f"{end} gain over best linear", (error(ours.iloc[at]), error(theirs.iloc[at]))
        name = f"{end.capitalize()} final gain over the best linear head"
        yield key, compare(name, prose[key], "gain", ours["delta"].iloc[at], *errors)
        key, name = f"{end} p-value", f"{end.capitalize()} p-value against the best linear head"
        yield key, compare_p_value(name, prose[key], *by_p[["p_value", "delta"]].iloc[at])

    key, left = "best linear error", 1 - ours["baseline_accuracy"].iloc[0]
    yield key, compare_share("Final error of the best linear head", prose[key], left, study.n)
    errors = error(ours.iloc[-1]) / left, error(theirs.iloc[-1]) / float(prose[key])
    key, name = "gain as share of error", "Largest gain as a share of that error"
    yield key, compare(name, prose[key], "gain", ours["delta"].iloc[-1] / left, *errors)

    early = counts.query("epoch < @study.last").iloc[0]
    rbf = study.as_noted(int(early["epoch"]), "best linear").set_index("head").loc["rbf_svm"]
    name = f"Gain of the RBF-SVM over the best linear head, epoch {early['epoch']:.0f}"
    text = f"{early['delta']:.4f}"
    yield "early gain", compare(name, text, "gain", rbf["delta"], error(rbf), error(early))
