"""An audit's tables formatted for display. The report, the chapter and the LaTeX share these."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from probebook.auditing.fitting.crossfit import OVERALL
from probebook.auditing.scores import metric_of
from probebook.auditing.verdicts import lead
from probebook.auditing.wording import BASELINES, area, interval
from probebook.metrics.rulings import ruling

_STANDINGS = {"better": "ahead", "worse": "behind", "inconclusive": "not shown to differ"}
_PROBES = {
    "logistic": "logistic regression",
    "ridge": "ridge regression",
    "l1": "L1 probe",
    "mlp": "a network's mean gradient",
    "mean-difference": "difference of means",
    "mean-difference-covariance": "difference of means, with covariance",
}


def verdict_table(verdicts: pd.DataFrame, margin: float, auroc: bool = False) -> pd.DataFrame:
    """The main table. A single layer is the overall row, and is not repeated."""
    areas = {"linear": "AUROC, linear", "nonlinear": "AUROC, nonlinear"} if auroc else {}
    return pd.DataFrame(
        {
            "Layer": str(row["layer"]),
            "Verdict": row["verdict"].replace("_", " "),
            "Linear": interval(row, "linear"),
            "Nonlinear": interval(row, "nonlinear"),
            f"Gain{_unit(row)}": interval(row, "gap", signed=True, margin=margin),
            "p, linear": f"{row['linear_p']:.3f}",
            "p, nonlinear": f"{row['nonlinear_p']:.3f}",
        }
        | _areas(row, areas)
        for row in _distinct_rows(verdicts)
    )


def evidence_table(code_lengths: pd.DataFrame, set_sizes: pd.DataFrame) -> pd.DataFrame:
    """Code length, geometry and set sizes, by layer."""
    sizes = {
        (row.layer, row.kind): f"{row.size:.2f} [{row.low:.2f}, {row.high:.2f}]"
        for row in set_sizes.itertuples()
    }
    return pd.DataFrame(
        {
            "Layer": str(row["layer"]),
            "Bits": f"{lead(row, 'bits'):,.0f}",
            "Compression": f"{lead(row, 'compression'):.2f}",
            "Within / between": f"{row['within_between']:,.2f}",
            "Set size, linear": sizes[row["layer"], "linear"],
            "Set size, nonlinear": sizes[row["layer"], "nonlinear"],
        }
        for row in code_lengths.to_dict("records")
    )


def selectivity_table(selectivity: pd.DataFrame | None) -> pd.DataFrame | None:
    """Real against control tasks."""
    if selectivity is None:
        return None
    return pd.DataFrame(
        {
            "Layer": str(row["layer"]),
            "Head": row["kind"],
            "Real labels": f"{row['real']:.1%}",
            "Control labels": f"{row['control']:.1%}",
            "Selectivity (points)": interval(row, "selectivity", signed=True),
        }
        for row in selectivity.to_dict("records")
    )


def baseline_table(baselines: pd.DataFrame | None) -> pd.DataFrame | None:
    """The baselines that need no trained model, beside the linear probe on the same examples."""
    if baselines is None:
        return None
    return pd.DataFrame(
        {
            "Baseline": BASELINES[row["baseline"]],
            "Examples": f"{row['examples']:,}",
            f"Its {metric_of(row).name}": interval(row, metric_of(row).column),
            "Linear probe": interval(row, "probe"),
            f"Linear probe minus baseline{_unit(row)}": interval(row, "gain", signed=True),
            "The probe is": _STANDINGS[ruling(lead(row, "gain"))],
        }
        for row in baselines.to_dict("records")
    )


def transfer_table(transfer: pd.DataFrame) -> pd.DataFrame:
    """Held-out scores against those on one test set."""
    return pd.DataFrame(
        {
            "Layer": str(row["layer"]),
            "Head": row["kind"] + (", inverts" if row["below_chance"] else ""),
            "Held out": interval(row, "held_out"),
            "Test set": interval(row, "test"),
            f"Drop{_unit(row)}": interval(row, "drop", signed=True),
        }
        | _areas(row, {"held_out": "AUROC, held out", "test": "AUROC, test set"})
        for row in _distinct_rows(transfer)
    )


def monitor_table(monitor: pd.DataFrame | None) -> pd.DataFrame | None:
    """Each head's AUROC, and its recall at the false-positive rate."""
    if monitor is None:
        return None
    return pd.DataFrame(
        {"Layer": str(row["layer"]), "Head": row["kind"]}
        | ({"AUROC": f"{lead(row, 'auroc'):.3f}"} if "auroc" in row else {})
        | {f"Recall at {100 * row['fpr']:g}% false positives": interval(row, "recall")}
        for row in _distinct_rows(monitor)
    )


def kept_table(kept: pd.DataFrame) -> pd.DataFrame:
    """Each kept probe's kind and setting, and if there are several folds, how well they agree."""
    rows = []
    for row in kept.to_dict("records"):
        setting = [f"{name} {row[name]:.3g}" for name in ("penalty", "sparsity") if row[name]]
        setting += [f"{row['features']} features"] + ["tuned thresholds"] * row["tuned_thresholds"]
        shown = {
            "Layer": str(row["layer"]),
            "Probe": _PROBES[row["head"]],
            "Setting": ", ".join(setting),
            "Fitted on": f"{row['examples']:,}",
        }
        if "held_out" in row:  # A difference of means has no setting, and a score of its own.
            del shown["Setting"]
            shown["Held out"] = interval(row, "held_out")
            shown |= _areas(row, {"held_out": "AUROC, held out"})
        if pd.notna(row["cosine"]):
            cosines = "{cosine:.2f} ({cosine_min:.2f} to {cosine_max:.2f})".format_map(row)
            shown["Cosine between folds"] = cosines.replace("-", "−")
        rows.append(shown)
    return pd.DataFrame(rows)


def _distinct_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A single layer is the overall row, and is not repeated."""
    rows = table.to_dict("records")
    return rows if table["layer"].nunique() > 2 else [r for r in rows if r["layer"] == OVERALL]


def _areas(row: Mapping[Any, Any], titles: Mapping[str, str]) -> dict[str, str]:
    return {title: area(row, name) for name, title in titles.items() if f"{name}_auroc" in row}


def _unit(row: Mapping[Any, Any]) -> str:
    unit = metric_of(row).unit
    return f" ({unit})" if unit else ""
