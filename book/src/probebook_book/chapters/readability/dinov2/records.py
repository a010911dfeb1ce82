"""Open the DINOv2 run, and keep what the page's step finds at one block."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import Selection
from probebook.storage.runs import load_run, new_run
from probebook_book.chapters.readability.dinov2 import design as names
from probebook_book.chapters.readability.dinov2.design import LINEAR_HEAD, Design, probe_name
from probebook_book.chapters.readability.records import PREDICTIONS, WEIGHTS, tuned_candidates
from probebook_book.datasets.images import Images
from probebook_book.runner.locations import book_root
from probebook_book.runner.records import Record
from probebook_book.runner.settings import StudySettings
from probebook_book.runner.steps import ChapterRun


def open_run(settings: StudySettings, design: Design) -> ChapterRun | None:
    """A new run if ``settings.redo`` names it. Otherwise the committed one, if there is one."""
    if settings.redo != names.NAME:
        folder = book_root() / "data" / names.NAME
        return settings.with_steps(load_run(folder)) if folder.exists() else None

    from probebook.backbones.precision import usable_precision
    from probebook.backbones.sources import find_source

    run = new_run(names.KIND, asdict(design))
    revision = find_source(design.model, design.revision).revision
    run.config["model"] = {"revision": revision, "precision": usable_precision(design.precision)}
    run.config["data"] = {part: each.digest() for part, each in design.images.items()}
    return settings.with_steps(run)


def block_record(
    layer: int, selection: Selection, test: Images, Z_test: np.ndarray, exact: np.ndarray
) -> Record:
    """Every candidate's score, each tuned head's answers, and the linear head's weights.

    ``exact`` holds the first rows of ``Z_test``, computed in float32.
    """
    tuned = tuned_candidates(selection.scores)
    tuning = [
        (layer, head, setting, score, tuned[head] == (head, setting))
        for (head, setting), score in selection.scores.items()
    ]
    predictions = {"id": test.ids, "label": test.labels}
    for head, candidate in tuned.items():
        predictions[probe_name(layer, head)] = selection.probes[candidate].predict(Z_test)
    linear, name = selection.probes[tuned[LINEAR_HEAD]], probe_name(layer, LINEAR_HEAD)
    columns = ["layer", "head", "setting", "validation_accuracy", "tuned"]
    return {
        "tuning.csv": pd.DataFrame(tuning, columns=columns),
        PREDICTIONS: predictions,
        WEIGHTS: {f"{name}.coef": linear.coef_, f"{name}.intercept": linear.intercept_},
        names.ROUNDING: pd.DataFrame([{"layer": layer} | _rounding(linear, Z_test, exact)]),
    }


def _rounding(probe: LinearProbe, Z: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """How many answers float32 features change, and the most that they move one logit's lead."""
    ours, theirs = probe.logits(Z[: len(exact)]), probe.logits(exact)
    changed = int((ours.argmax(axis=1) != theirs.argmax(axis=1)).sum())
    return {"images": len(exact), "changed": changed, "drift": np.ptp(ours - theirs, axis=1).max()}
