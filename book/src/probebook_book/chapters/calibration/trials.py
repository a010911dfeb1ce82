"""Run the audit's verdict on data sets whose truth is known."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from tqdm import tqdm

from probebook.auditing.crossfit import KINDS, OVERALL, CrossFit, cross_fit
from probebook.auditing.folds import Fold, Plan, stratified_group_folds
from probebook.auditing.pipeline import Audit
from probebook.auditing.settings import AuditSettings
from probebook.inputs.examples import Examples
from probebook.parallel import parallel_map
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook.storage.provenance import provenance
from probebook.storage.runs import Run
from probebook_book.chapters.calibration.rates import FOUND, coverage, error_rates
from probebook_book.chapters.calibration.settings import CalibrationSettings
from probebook_book.chapters.calibration.target_worlds import BY_CHAPTER, KINDS_OF_DATA, TargetWorld
from probebook_book.chapters.calibration.worlds import Draw

# Released notebooks take the two tables of rates from this module.
__all__ = ["coverage", "error_rates", "run_trials", "trial"]


def run_trials(run: Run, settings: CalibrationSettings) -> pd.DataFrame:
    """A row for each data set: the audit's overall row, the true gap and the usual rule."""
    if run.fresh:
        counts = {False: settings.cheap_draws, True: settings.costly_draws}
        worlds = BY_CHAPTER[settings.chapter].items()
        draws = [(name, k) for name, world in worlds for k in range(counts[world.costly])]
        folder = trial_cache(settings)
        paths = {(name, k): folder / name / f"{k}.json" for name, k in draws}
        found = {draw: sealed.find(path) for draw, path in paths.items()}
        missing = sorted((draw for draw in draws if not found[draw]), key=lambda draw: draw[1])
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
    patterns = ("probes/*.py", "metrics/*.py", "auditing/*.py")
    files = [file for pattern in patterns for file in sorted(root.glob(pattern))]
    files += [
        Path(__file__).with_stem(stem) for stem in ("rules", "worlds", "target_worlds", "trials")
    ]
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
    """Draw one data set and audit it. Of each warning, the words before the colon are kept."""
    world, rng = KINDS_OF_DATA[name], np.random.default_rng([seed, draw, *name.encode()])
    drawn = world.draw(rng)
    task = "regression" if isinstance(world, TargetWorld) else "classification"
    settings = AuditSettings.parse({"margin": margin, "seed": draw, "task": task})
    audit = Audit(drawn.examples, settings)
    if isinstance(world, TargetWorld):
        true_gaps = list(_true_gaps_in_r2(drawn, audit.fits, world.sd))
    else:
        true_gaps = list(_true_gaps(drawn, audit.fits)) if world.rule else [0.0]
    overall, *layers = audit.verdicts.to_dict("records")
    del overall["layer"]
    warnings = "; ".join(warning.partition(":")[0] for warning in audit.warnings)
    return (
        {"world": name, "draw": draw}
        | overall
        | {"any_layer": any(row["verdict"] in FOUND for row in layers)}
        | {"true_gap": np.mean(true_gaps)}
        | {"usual": _usual_rule(drawn.examples, audit.plan, audit.fits, rng)}
        | {"reach": audit.reach, "warnings": warnings or "no warning"}
    )


def _true_gaps(drawn: Draw, fits: CrossFit) -> Iterator[float]:
    """Each fold's gap in balanced accuracy on new data, with the labels' noise averaged out."""
    worth, rows = drawn.chances / drawn.chances.sum(axis=0), np.arange(len(drawn.fresh))
    for pair in zip(*(fits.heads[OVERALL, kind] for kind in KINDS), strict=True):
        linear, nonlinear = (fitted.outputs(drawn.fresh).argmax(axis=1) for fitted in pair)
        yield (worth[rows, nonlinear] - worth[rows, linear]).sum() / worth.shape[1]


def _true_gaps_in_r2(drawn: Draw, fits: CrossFit, sd: float) -> Iterator[float]:
    """The same in R², for noise of size ``sd``."""
    variances = drawn.chances.var(axis=0) + sd**2
    for pair in zip(*(fits.heads[OVERALL, kind] for kind in KINDS), strict=True):
        linear, nonlinear = ((fitted.outputs(drawn.fresh) - drawn.chances) ** 2 for fitted in pair)
        yield ((linear - nonlinear) / variances).mean()


def _usual_rule(examples: Examples, plan: Plan, fits: CrossFit, rng: np.random.Generator) -> str:
    """Split by row, and take the head with the best test score if it beats the best constant.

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
    truth, score = plan.truth[test], accuracy_score if plan.targets is None else r2_score
    constant = np.bincount(truth).max() / len(truth) if plan.targets is None else 0
    scores = {"not_detected": constant}
    for kind in KINDS:
        answers = [plan.answers(fits.outputs[layer, kind][test]) for layer in fits.layers()]
        scores[kind] = max(score(truth, each) for each in answers)
    return max(scores, key=scores.__getitem__)
