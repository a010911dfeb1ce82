"""The numbers of "When Linear Readability Is the Bottleneck", beside those of our backbones."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from probebook_book.scoring.quoted import printed
from probebook_book.scoring.rows import Number, decimals
from probebook_book.scoring.rules import compare_backbones

# The share of negative margins is left out: it is one minus the accuracy of logistic regression.
TITLES = {
    "logistic": "Accuracy of logistic regression",
    "linear_svm": "Accuracy of the linear SVM",
    "best_nonlinear": "Accuracy of the best nonlinear head",
    "rho_test": "ρ on the test images",
    "margin_median": "Median margin",
    "avg_set_size": "Mean set size",
    "singleton_rate": "Singleton rate",
}
_SETS = ("avg_set_size", "singleton_rate")
# A column of published/readability.csv, and an epoch.
Key = tuple[str, int]


def numbers(data: Path, ours: pd.DataFrame) -> dict[Key, Number]:
    """The note's figures, against ``ours``, which has a row for each epoch of each backbone.

    Figures that rest on the same unknown of the note's stand or fall together: if one is outside
    its tolerance, the recipes measurably differ, and none of them is comparable.
    """
    table = printed(data, "readability").astype({"epoch": int}).set_index("epoch")
    last, found = table.index.max(), dict[Key, Number]()
    for column, title in TITLES.items():
        for epoch, text in table.loc[table[column] != "", column].items():
            # That the sets end up with one label is one result: the last epoch's mean size.
            if column in _SETS and float(text) == 1 and (column, epoch) != ("avg_set_size", last):
                continue
            values = ours.loc[[epoch], column].tolist()
            found[column, epoch] = compare_backbones(f"{title}, epoch {epoch}", text, values)

    groups = defaultdict[str, list[Key]](list)
    for key in found:
        if unknown := _unknown(*key, last):
            groups[unknown].append(key)
    for unknown, keys in groups.items():
        if outside := [found[key] for key in keys if not found[key].within_tolerance]:
            remark = _reason(unknown, outside[0])
            found |= {key: replace(found[key], comparable=False, remark=remark) for key in keys}
    return found


def _unknown(column: str, epoch: int, last: int) -> str | None:
    """What a figure depends on that neither the note nor its public settings give."""
    if column == "margin_median":
        return "how it scales its features and stops its solver, which set the size of a raw margin"
    if column in _SETS and epoch < last:
        return "the head behind its early sets"
    if epoch == 0:
        return "its initialisation"
    if epoch < last:
        return f"its initialisation and schedule, which set its progress at epoch {epoch}"
    return "its optimiser, which shapes the final features" if column == "rho_test" else None


def _reason(unknown: str, outside: Number) -> str:
    ours = f"{outside.ours.value:.{decimals(outside.printed)}f}"
    return (
        f"The note does not give {unknown}. Ours measurably differs "
        f"({outside.name}: {ours} against its {outside.printed})."
    )
