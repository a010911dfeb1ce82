"""Compare the linear probes of two audits of the same examples."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.auditing import predictions, wording
from probebook.auditing.fitting.crossfit import OVERALL, Layer
from probebook.auditing.kept.probe_files import audit_config
from probebook.auditing.report import figures
from probebook.auditing.result import Audit
from probebook.auditing.scores import new_scorer
from probebook.auditing.settings import AuditSettings
from probebook.auditing.splits.near_copies import joined
from probebook.auditing.verdicts import lead, with_error
from probebook.inputs.places import InputError, shown
from probebook.metrics.intervals import as_columns
from probebook.metrics.rulings import Ruling, ruling
from probebook.plotting.style import pdf, png
from probebook.storage.runs import (
    Run,
    check_destination,
    check_replaceable,
    load_run,
    new_run,
    save_run,
)

_OUTCOMES = {
    "better": "A is better than B.",
    "worse": "B is better than A.",
    "equivalent": "A and B are equivalent, to within {margin}.",
    "inconclusive": "These data cannot tell A from B, nor show them to be within {margin}.",
}

_NO_JACKKNIFE = (
    "Narrow interval: this audit did not measure how much its probe owes to tuning and fitting, "
    "which matters if the training part is small. Run it again."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The paired lead ``delta`` of A over B, with its 95% interval from ``low`` to ``high``.

    ``ruling`` is ``"better"``, ``"worse"``, ``"equivalent"`` or ``"inconclusive"``, of A. ``table``
    has the overall row, then both scores for each layer, and their difference where both have it.
    ``warnings`` are those of the two audits, which ``names`` tells apart.
    """

    delta: float
    low: float
    high: float
    ruling: Ruling
    sentence: str
    warnings: list[str]
    names: tuple[str, str]
    margin: float
    table: pd.DataFrame = field(repr=False)

    def figure(self) -> Figure:
        """Both layer curves, and their paired difference."""
        return figures.comparison(self.table, self.names, self.margin)

    def files(self) -> dict[str, bytes]:
        """The result, the table and the figure, by the names of their files."""
        about = {name: value for name, value in vars(self).items() if name != "table"}
        run, figure = Run({}), self.figure()
        run.put_table("comparison.csv", self.table)
        return run.files | {
            "comparison.json": (json.dumps(about, indent=2) + "\n").encode(),
            "figures/comparison.png": png(figure, 200),
            "figures/comparison.pdf": pdf(figure),
        }

    def save(self, folder: str | Path) -> None:
        """Write the ``files`` to a new folder, or over an earlier comparison."""
        folder = Path(folder).expanduser()
        check_replaceable(folder, "comparison")
        check_destination(folder)
        run = new_run("comparison", {"margin": self.margin})
        run.files |= self.files()
        save_run(run, folder)


@dataclass(frozen=True)
class _Side:
    """One audit, with its predictions as text, by id. It is ``flawed`` if its split leaks.

    With a user's split, ``errors`` say by layer how much its score owes to tuning and fitting.
    """

    name: str
    config: dict[str, Any]
    table: pd.DataFrame
    warnings: list[str]
    flawed: bool
    errors: dict[Layer, float]

    @property
    def layers(self) -> list[int]:
        found = (re.fullmatch(r"layer(\d+)\.linear(\..*)?", name) for name in self.table)
        return sorted({int(match[1]) for match in found if match})

    def values(self, name: str) -> np.ndarray:
        """Labels as text, or targets (n, k)."""
        if not (targets := self.config["data"].get("targets")):
            return self.table[name].to_numpy()
        return self.table[predictions.column_names(name, targets)].to_numpy(float)


def compare(a: Audit | str | Path, b: Audit | str | Path, *, margin: float = 0.02) -> Comparison:
    """The paired difference between the linear probes of two audits of the same examples.

    Each probe reads the layer that was best for it on validation data, so the two may come from
    different models, poolings or checkpoints. Groups count as units. If the split of either audit
    leaks, the ruling is ``inconclusive``.

    Parameters
    ----------
    a, b : Audit, or the folder of one
        Their rows, labels and groups must be the same.
    margin : float
        The smallest difference in balanced accuracy, or in R², that matters.

    Returns
    -------
    Comparison
        ``delta``, ``low`` and ``high`` are the lead of ``a`` over ``b``.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import audit, compare
    >>> clean, noise = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> y = clean[:, 0] > 0
    >>> compare(audit(clean, y), audit(clean + noise, y)).ruling
    'better'
    """
    margin = AuditSettings.parse({"margin": margin}).margin
    first, second = _aligned(_open(a), _open(b))
    scored = (first.table["scored"] == "True") & (second.table["scored"] == "True")
    rows, labels = scored.to_numpy(), first.values("label")
    classes = None if labels.ndim == 2 else pd.Index(np.unique(labels))

    def coded(values: np.ndarray) -> np.ndarray:
        return values[rows] if classes is None else classes.get_indexer(pd.Index(values[rows]))

    cross_fitted = any(side.table["fold"].nunique() > 1 for side in (first, second))
    # Rows are one unit if they are in either audit, which may have formed other groups.
    units = joined(*(pd.factorize(side.table["unit"])[0] for side in (first, second)))[rows]
    if len(set(units)) < 2:
        raise InputError(
            "The two audits cannot be compared: they split the examples in such different ways "
            "that no two independent groups are scored in both. Audit both with the same groups."
        )
    scorer = new_scorer(coded(labels), units, cross_fitted)
    common, table = set(first.layers) & set(second.layers), []
    layers: list[Layer] = [OVERALL, *sorted({*first.layers, *second.layers})]
    for layer in layers:
        answers = {
            name: coded(side.values(predictions.probe_name(layer, "linear")))
            for name, side in {"a": first, "b": second}.items()
            if layer == OVERALL or layer in side.layers
        }
        row: dict[str, Any] = {"layer": layer}
        errors = {"a": first.errors.get(layer, 0), "b": second.errors.get(layer, 0)}
        for name, each in answers.items():
            row |= as_columns(name, scorer.bounded(with_error(scorer.score(each), errors[name])))
        if len(answers) == 2:  # The layers' intervals hold for all layers at once.
            level = 1 - 0.05 / (1 if layer == OVERALL else len(common))
            gain = scorer.gain(answers["a"], answers["b"], level)
            row |= as_columns("delta", with_error(gain, np.hypot(errors["a"], errors["b"]), level))
        table.append(row | dict(scorer.metric.tag))
    overall, delta = table[0], lead(table[0], "delta")
    found = ruling(delta, margin)
    if delta.low == delta.high == 0:  # The very same predictions of a continuous target.
        found = "equivalent"
    outcome = _OUTCOMES[found].format(margin=wording.amount(overall, margin))
    if flawed := [name for name, side in {"A": first, "B": second}.items() if side.flawed]:
        found = "inconclusive"
        outcome = f"The split leaks in {' and '.join(flawed)}, so these data cannot tell A from B."
    sentence = (
        f"{outcome} The linear probe of A has {wording.scored(overall, 'a')}, and that of B "
        f"{wording.interval(overall, 'b')}. On the same {rows.sum():,} examples, A minus B is "
        f"{wording.difference(overall, 'delta', margin)}."
    )
    warnings = [f"In A: {each}" for each in first.warnings]
    warnings += [f"In B: {each}" for each in second.warnings]
    numbers = float(delta.value), float(delta.low), float(delta.high)
    names = _names(first, second)
    return Comparison(*numbers, found, sentence, warnings, names, margin, pd.DataFrame(table))


def _open(audit: Audit | str | Path) -> _Side:
    if isinstance(audit, Audit):
        name, run = "", Run(audit.run.config)
        warnings, flawed = audit.warnings, bool(audit.plan.flaws)
        rows = audit.verdicts.to_dict("records")
        run.put_table(predictions.FILE, predictions.as_text(audit.predictions, exact=True))
    else:
        audit_config(folder := Path(audit).expanduser())
        name, run = folder.resolve().name, load_run(folder, only=(predictions.FILE, "verdict.json"))
        verdict = json.loads(run.files["verdict.json"])
        warnings, flawed = verdict.get("warnings", []), verdict.get("flawed", False)
        rows = [verdict | {"layer": OVERALL}, *verdict["layers"]]
    table, error = predictions.read_text(run, predictions.FILE), "linear_fitting_error"
    errors = {row["layer"]: row[error] for row in rows if error in row}
    if not errors and table["fold"].nunique() == 1:
        warnings = [*warnings, _NO_JACKKNIFE]
    return _Side(name, run.config, table, warnings, flawed, errors)


def _aligned(a: _Side, b: _Side) -> tuple[_Side, _Side]:
    """Both audits in the order of the first, if they are of the same examples."""

    def refusal(problem: str) -> InputError:
        return InputError(f"The two audits cannot be compared: {problem}.")

    ids, other = pd.Index(a.table["id"]), pd.Index(b.table["id"])
    if len(ids) != len(other):
        raise refusal(f"their rows differ, as one tested {len(ids):,} and the other {len(other):,}")
    if len(lacking := ids.difference(other)):
        raise refusal(f"their rows differ, as only the first has the id {shown(lacking[0])}")
    b = replace(b, table=b.table.iloc[other.get_indexer(ids)].reset_index())
    first, second = a.values("label"), b.values("label")
    if first.shape != second.shape:
        raise refusal("their labels differ in kind or in the number of targets")
    if (differing := (first != second).reshape(len(ids), -1).any(axis=1)).any():
        count, where = differing.sum(), shown(ids[differing.argmax()])
        raise refusal(f"their labels differ in {count:,} rows, first at the id {where}")
    inputs = [side.config["data"].get("inputs_sha256") for side in (a, b)]
    if all(inputs) and inputs[0] != inputs[1]:
        raise refusal("their rows differ, as their texts or images are not the same")
    groups = [pd.factorize(side.table.get("group", ids))[0] for side in (a, b)]
    if not np.array_equal(*groups):
        raise refusal("their groups differ. Audit both with the same groups")
    return a, b


def _names(a: _Side, b: _Side) -> tuple[str, str]:
    """The settings in which the audits differ, or else their folders."""
    keys = ["model", "revision", "pooling", "max_length", "truncation_side", "precision"]
    keys += ["site", "tokens", "span"]
    first, second = (AuditSettings.formerly | side.config["settings"] for side in (a, b))
    differing = [key for key in keys if key in first and first[key] != second.get(key, first[key])]
    if "model" in differing:  # Two models have other commits, whatever was asked for.
        differing = [key for key in differing if key != "revision"]

    def name(letter: str, side: _Side, settings: dict[str, Any]) -> str:
        values = (settings[key] for key in differing)
        text = ", ".join(Path(str(value)).name for value in values if value) or side.name
        return f"{letter}: {text}" if text else letter

    return name("A", a, first), name("B", b, second)
