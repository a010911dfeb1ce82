"""Compute the DINOv2 run with the method that stands on the chapter's page."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import pandas as pd
from tqdm import tqdm

from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import Selection, first_best
from probebook.storage.runs import Run, new_run
from probebook_book.chapters.readability.dinov2 import design as names
from probebook_book.chapters.readability.dinov2.design import LINEAR_HEAD, Design, probe_name
from probebook_book.chapters.readability.dinov2.statistics import restated


def compute(
    design: Design, class_tokens: Callable[..., np.ndarray], fit_block: Callable[..., Selection]
) -> Run:
    """Extract every block's features, tune the heads on each, and keep their test predictions.

    ``class_tokens(pixels, model, revision, precision)`` gives (images, blocks, width), and
    ``fit_block(Z, y, Z_val, y_val)`` a selection among candidates named ``(head, setting)``.
    """
    from probebook.backbones.loading import locate
    from probebook.backbones.precision import usable_precision

    run, images = new_run(names.KIND, asdict(design)), design.images()
    source, precision = (design.model, design.revision), usable_precision(design.precision)
    run.config["model"] = {"revision": locate(*source)[1], "precision": precision}
    run.config["data"] = {part: each.digest() for part, each in images.items()}
    with run.timed("extract"):
        Z = {part: class_tokens(each.pixels, *source, precision) for part, each in images.items()}
        exact = class_tokens(images["test"].pixels[: design.n_float32], *source, "float32")

    y, y_val, test = images["fit"].labels, images["validation"].labels, images["test"]
    predictions, weights = {"id": test.ids, "label": test.labels}, dict[str, np.ndarray]()
    tuning, rounding = [], []
    with run.timed("heads"):
        for block in tqdm(range(exact.shape[1]), desc="Heads", unit="block"):
            layer, Z_test = block + 1, Z["test"][:, block]
            selection = fit_block(Z["fit"][:, block], y, Z["validation"][:, block], y_val)
            tuned = _tuned(selection)
            for (head, setting), score in selection.scores.items():
                tuning.append((layer, head, setting, score, tuned[head] == (head, setting)))
            for head, candidate in tuned.items():
                predictions[probe_name(layer, head)] = selection.probes[candidate].predict(Z_test)
            linear, name = selection.probes[tuned[LINEAR_HEAD]], probe_name(layer, LINEAR_HEAD)
            weights |= {f"{name}.coef": linear.coef_, f"{name}.intercept": linear.intercept_}
            rounding.append({"layer": layer} | _rounding(linear, Z_test, exact[:, block]))

    columns = ["layer", "head", "setting", "validation_accuracy", "tuned"]
    run.put_table("tuning.csv", pd.DataFrame(tuning, columns=columns))
    run.put_table(names.PREDICTIONS, pd.DataFrame(predictions))
    run.put_table(names.ROUNDING, pd.DataFrame(rounding))
    run.put_arrays(names.WEIGHTS, weights)
    return restated(run)


def _tuned(selection: Selection) -> dict[str, tuple[str, str]]:
    """Of each head, the candidate that is best on the validation images."""
    scores = selection.scores
    heads = dict.fromkeys(head for head, _ in scores)
    return {head: first_best({k: v for k, v in scores.items() if k[0] == head}) for head in heads}


def _rounding(probe: LinearProbe, Z: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    """How many answers float32 features change, and the most that they move one logit's lead."""
    ours, theirs = probe.logits(Z[: len(exact)]), probe.logits(exact)
    changed = int((ours.argmax(axis=1) != theirs.argmax(axis=1)).sum())
    return {"images": len(exact), "changed": changed, "drift": np.ptp(ours - theirs, axis=1).max()}
