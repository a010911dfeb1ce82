"""From labels and features to a scan. The functions and the command all go through here."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError
from probebook.scanning import wording
from probebook.scanning.labels import Label
from probebook.scanning.plans import shared_plans
from probebook.scanning.result import Scan
from probebook.scanning.search import Findings, Row, search
from probebook.scanning.settings import ScanSettings
from probebook.scanning.sources import Source
from probebook.storage.runs import new_run

_COLUMNS = [
    *("label", "model", "layer", "head", "score", "low", "high"),
    *("chance", "metric", "accuracy"),
]
_CONTINUOUS = "The label has fractions, so it is taken as continuous and scored by R²."


def run_scan(
    labels: Mapping[str, Label],
    features: Callable[[Examples], Sequence[Source]],
    audit_of: Callable[[Row], str],
    settings: ScanSettings,
    progress: bool = False,
) -> Scan:
    """``features`` gives those of some examples, and ``audit_of`` a best cell's next audit."""
    run = new_run(settings.chapter, settings.model_dump(mode="json"))
    problems = {name: str(each) for name, each in labels.items() if isinstance(each, InputError)}
    found: dict[str, Findings] = {}
    notes: dict[str, list[str]] = {}
    warnings: dict[str, list[str]] = {}
    leaks = False
    for alike in _by_rows(labels):
        first = next(iter(alike.values()))
        sources, run.config["data"] = features(first), {"sha256": first.digest}
        read = [note for source in sources for note in source.notes]
        for plans in shared_plans(alike, sources, settings.seed, problems):
            found |= search(plans, sources, settings.seed, len(labels), progress)
            for name, plan in plans.items():
                notes[name] = [*alike[name].notes, *plan.notes, *read]
                if plan.targets is not None and settings.task is None:
                    notes[name].append(_CONTINUOUS)
                warnings[name] = [*plan.flaws, *found[name].warnings, *alike[name].warnings]
                leaks = leaks or bool(plan.flaws)
    if not found:
        raise InputError(next(problems[name] for name in labels))
    run.config["models"] = {each.model: each.recipe for each in sources if each.recipe}

    def table(part: str, *extra: str) -> pd.DataFrame:
        rows = [row for name in labels for row in _rows(name, part, found, problems)]
        frame = pd.DataFrame(rows, columns=[*_COLUMNS, *extra, "problem"])
        return frame.astype({"layer": "Int64", "head": "Int64"})

    cells, best = table("cells", "validation_loss"), table("best", "detected")
    best["detected"] = best["detected"].eq(True)
    best["audit"] = [audit_of(r) if r["label"] in found else None for r in best.to_dict("records")]
    skipped = [f"Not scanned: {problems[name]}" for name in labels if name in problems]
    return Scan(
        table=cells,
        by_layer=table("by_layer"),
        by_model=table("by_model"),
        best=best,
        sentence=wording.sentence(best, len(cells) // len(labels), leaks),
        next_audit=wording.clearest(best)["audit"],
        notes=wording.merged(notes),
        warnings=[*wording.merged(warnings), *skipped],
        _probes={name: each.probes for name, each in found.items()},
        _layer_counts={each.model: each.layer_count for each in sources},
        _run=run,
        _inputs=[settings.file],
    )


def _by_rows(labels: Mapping[str, Label]) -> list[dict[str, Examples]]:
    """The sound labels, by their rows and groups. In a treebank, not every word has every label."""
    found: dict[tuple[bytes, str | None], dict[str, Examples]] = {}
    for name, each in labels.items():
        if isinstance(each, Examples):
            rows = b"" if each.positions is None else each.positions.tobytes()
            found.setdefault((rows, each.roles.get("group")), {})[name] = each
    return list(found.values())


def _rows(
    label: str, part: str, found: Mapping[str, Findings], problems: Mapping[str, str]
) -> list[Row]:
    """A label's rows. One that was not scanned has as many as the others, with its problem."""
    rows = getattr(found.get(label) or next(iter(found.values())), part)
    if label not in found:
        keys = {"cells": ("model", "layer", "head"), "by_layer": ("model", "layer")}
        kept = (keys | {"by_model": ("model",), "best": ()})[part]
        rows = [{key: row[key] for key in kept} | {"problem": problems[label]} for row in rows]
    return [row | {"label": label} for row in rows]
