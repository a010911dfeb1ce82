"""Run the audit's verdict on data sets whose truth is known, and count how often it errs."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from probebook.auditing.crossfit import KINDS, OVERALL, CrossFit, cross_fit
from probebook.auditing.folds import Fold, Plan, make_plan, stratified_group_folds
from probebook.auditing.verdicts import judge
from probebook.chapters.calibration.settings import CalibrationSettings
from probebook.chapters.calibration.worlds import WORLDS, World
from probebook.inputs.examples import Examples
from probebook.metrics.intervals import CROSS_FITTED, proportion
from probebook.parallel import parallel_map
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook.storage.provenance import provenance
from probebook.storage.runs import Run

FRESH = 2000  # new examples for each fold's heads, to find what they really score
_FOUND = ("linear", "nonlinear")
# For each kind of data: the verdicts that are counted, and the share that they must keep to.
TARGETS = [
    *((name, _FOUND, "at most", 0.05) for name, w in WORLDS.items() if w.truth == "not_detected"),
    ("noise", ("not_detected",), "at least", 0.8),
    ("strong", ("nonlinear",), "at most", 0.05),
    ("weak", ("nonlinear",), "at most", 0.05),
    ("sparse", ("nonlinear",), "at most", 0.05),
    ("strong", ("linear",), "at least", 0.9),
    ("xor", ("nonlinear",), "at least", 0.9),
    ("rings", ("nonlinear",), "at least", 0.9),
    ("mixed", ("linear",), "at most", 0.05),
]


def run_trials(run: Run, settings: CalibrationSettings) -> pd.DataFrame:
    """A row for each data set: the overall verdict, its gap, the true gap and the usual rule."""
    if run.fresh:
        counts = {False: settings.cheap_draws, True: settings.costly_draws}
        draws = [(name, k) for name, world in WORLDS.items() for k in range(counts[world.costly])]
        folder = trial_cache(settings)
        paths = {(name, k): folder / name / f"{k}.json" for name, k in draws}
        found = {draw: sealed.find(path) for draw, path in paths.items()}
        missing = [draw for draw in draws if not found[draw]]
        tasks = ((*draw, settings.margin, settings.seed) for draw in missing)
        rows = parallel_map(timed_trial, tasks, settings.scheduler, settings.jobs or -1)
        for draw, row in zip(missing, tqdm(rows, "Auditing", len(missing)), strict=True):
            found[draw] = sealed.write(paths[draw], json.dumps(row).encode())
        table = pd.DataFrame([json.loads(file.read_bytes()) for file in found.values() if file])
        run.config["seconds"]["trials"] = round(table.pop("seconds").sum(), 1)
        run.put_table("trials.csv.gz", table)
    return run.table("trials.csv.gz")


def trial_cache(settings: CalibrationSettings) -> Path:
    """Where finished trials are kept. They test the code, so a change to it starts them afresh."""
    root = Path(__file__).parents[2]
    rooms = ("probes", "metrics", "auditing", "chapters/calibration")
    files = [file for room in rooms for file in sorted(root.glob(f"{room}/*.py"))]
    code = [sealed.file_digest(file) for file in files], provenance()["versions"]
    return (
        cache_folder()
        / "trials"
        / sealed.key(code=code, margin=settings.margin, seed=settings.seed)
    )


def timed_trial(name: str, draw: int, margin: float, seed: int) -> dict[str, Any]:
    """One ``trial``, with its processor seconds."""
    start = time.process_time()
    return trial(name, draw, margin, seed) | {"seconds": time.process_time() - start}


def trial(name: str, draw: int, margin: float, seed: int) -> dict[str, Any]:
    """Draw one data set and judge it."""
    world, rng = WORLDS[name], np.random.default_rng([seed, draw, *name.encode()])
    examples, rotation = world.draw(rng)
    assert examples.Z is not None
    plan = make_plan(examples, draw)
    fits = cross_fit(examples.Z, plan, draw)
    overall, *layers = judge(fits, plan, margin, draw).to_dict("records")
    del overall["layer"]
    return (
        {"world": name, "draw": draw}
        | overall
        | {"any_layer": any(row["verdict"] in _FOUND for row in layers)}
        | {"true_gap": np.mean(list(_true_gaps(world, rotation, fits, rng))) if world.rule else 0}
        | {"usual": _usual_rule(examples, plan, fits, rng)}
    )


def _true_gaps(
    world: World, rotation: np.ndarray, fits: CrossFit, rng: np.random.Generator
) -> Iterator[float]:
    """Each fold's gap in balanced accuracy on new data, with the labels' noise averaged out."""
    for pair in zip(*(fits.heads[OVERALL, kind] for kind in KINDS), strict=True):
        Z, chance = world.sample(FRESH, rotation, rng)
        linear, nonlinear = (fitted.predict_proba(Z).argmax(axis=1) for fitted in pair)
        worth = (chance / chance.sum() - (1 - chance) / (1 - chance).sum()) / 2
        yield worth @ (nonlinear - linear)


def _usual_rule(examples: Examples, plan: Plan, fits: CrossFit, rng: np.random.Generator) -> str:
    """Split by row, and take the head with the best test accuracy if it beats the majority label.

    It gets the audit's own tuned heads, so only the rule differs.
    """
    assert examples.Z is not None
    rows = np.arange(len(plan.codes))
    if len(set(plan.units)) < len(rows):
        part = stratified_group_folds(plan.codes, rows, rng)
        fold = Fold(rows[part > 1], rows[part == 1], rows[part > 0], rows[part == 0])
        plan = replace(plan, folds=(fold,))
        fits = cross_fit(examples.Z, plan, 0)
    test = plan.folds[0].test
    scores = {"not_detected": np.bincount(plan.codes[test]).max()}
    for kind in KINDS:
        guesses = [fits.probs[layer, kind][test].argmax(axis=1) for layer in fits.layers()]
        scores[kind] = max((each == plan.codes[test]).sum() for each in guesses)
    return max(scores, key=scores.__getitem__)


def error_rates(trials: pd.DataFrame) -> pd.DataFrame:
    """For each of ``TARGETS``, the audit's rate and the usual rule's, with Wilson intervals."""
    rows = []
    for name, verdicts, side, share in TARGETS:
        part = trials[trials["world"] == name]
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
        error, half = (part["gap"] - part["true_gap"]).abs(), part["gap_high"] - part["gap"]
        for interval, width in (("widened", half), ("plain", half / CROSS_FITTED)):
            rows.append({"world": name, "interval": interval} | asdict(proportion(error <= width)))
    return pd.DataFrame(rows)
