"""Steps that bring the other chapters' instruments to the text model's features."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from probebook.chapters.readability.heads import fit_heads
from probebook.chapters.sentiment.backbone import PREDICTIONS
from probebook.chapters.sentiment.pipeline import Sentiment
from probebook.metrics.codelength import online_code_length
from probebook.probes.solver import fit_logistic

LANDMARKS = 2000
GAMMAS = (0.1, 0.5)  # in units of 1 / width
KERNEL_C = (1, 10, 100, 1000)


def code_lengths(study: Sentiment) -> pd.DataFrame:
    """The calibrated code of the training labels at each layer, sent in several random orders.

    A film's reviews go in one block: a probe that had met the film could guess from its name.
    """
    s = study.settings
    for backbone in study.fresh("code_length"):
        cases = list(product(backbone.layers, range(s.code_orders)))
        y, films = study.reviews.y, study.reviews.parts["train"].get("film")
        tasks = ((backbone.layer("train", n), y, films, (s.seed + k) % 2**32) for n, k in cases)
        codes = backbone.fit_each("Coding", _bits, tasks, len(cases))
        rows = [(*case, *bits) for case, bits in zip(cases, codes, strict=True)]
        columns = ["layer", "order", "bits", "baseline_bits"]
        backbone.run.put_table("code_length.csv", pd.DataFrame(rows, columns=columns))
    return study.joined("code_length.csv")


def nonlinear_heads(study: Sentiment) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three heads at the first and last layer: every setting's validation score, and predictions.

    The column ``layerN.HEAD`` holds the best setting of ``logistic``, ``rbf`` or ``mlp``. None is
    refitted with the validation reviews, so all three have learnt from the same examples.
    """
    for backbone in study.fresh("heads"):
        rows, predictions = [], {}
        given = (study.reviews.y, study.reviews.held, study.settings.c_grid, study.settings.seed)
        tasks = (
            (backbone.layer("train", n), backbone.layer("test", n), *given) for n in backbone.ends
        )
        fitted = backbone.fit_each("Heads on", _candidates, tasks, len(backbone.ends))
        for layer, candidates in zip(backbone.ends, fitted, strict=True):
            best: dict[str, float] = {}
            for head, setting, score, guesses in candidates:
                rows.append((layer, head, setting, score))
                if score > best.get(head, -1):
                    best[head], predictions[f"layer{layer}.{head}"] = score, guesses
        columns = ["layer", "head", "setting", "validation_accuracy"]
        backbone.run.put_table("heads.csv", pd.DataFrame(rows, columns=columns))
        backbone.add_predictions(predictions)
    return study.joined("heads.csv"), study.joined(PREDICTIONS)


def _bits(Z: np.ndarray, y: np.ndarray, films: pd.Series | None, seed: int) -> tuple[float, float]:
    code = online_code_length(Z.astype(np.float64), y, seed=seed, groups=films)
    return code.bits, code.baseline_bits


def _candidates(
    Z: np.ndarray,
    Z_test: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    c_grid: Sequence[float],
    seed: int,
) -> list[tuple[str, str, float, np.ndarray]]:
    """Each head's settings, the smoothest first, with validation accuracy and test predictions."""
    parts, found = [each.astype(np.float64) for each in (Z[~held], Z[held], Z_test)], []
    parts = list(map(StandardScaler().fit(parts[0]).transform, parts))
    for gamma in (None, *GAMMAS):
        head, prefix, grid, (fit, validation, test) = "logistic", "", c_grid, parts
        if gamma:
            # An exact kernel machine grows with the square of the reviews; this one is linear.
            size = min(LANDMARKS, len(fit))
            kernel = Nystroem(gamma=gamma / Z.shape[1], n_components=size, random_state=seed)
            fit, validation, test = map(kernel.fit(fit).transform, parts)
            head, prefix, grid = "rbf", f"gamma={gamma:g} ", KERNEL_C
        fits = fit_logistic(fit, y[~held], grid)
        scores = (fits.predict(validation) == y[held]).mean(axis=1)
        for C, score, guesses in zip(grid, scores, fits.predict(test), strict=True):
            found.append((head, f"{prefix}C={C:g}", score, guesses))
    for mlp in fit_heads(parts[0], y[~held], parts[1], y[held], ["mlp"], seed=seed):
        setting = f"alpha={mlp.setting['alpha']:g}"
        found.append(("mlp", setting, mlp.validation_accuracy, mlp.predict(parts[2])))
    return found
