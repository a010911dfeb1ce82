"""Tune and fit a linear and a nonlinear head for every layer and fold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from probebook.auditing.fitting.heads import Head, fit_heads
from probebook.auditing.fitting.resumption import remembered
from probebook.auditing.fitting.selection import Choice
from probebook.auditing.fitting.tuning import Tuning, class_count, plan_tuning, task_size, tune
from probebook.auditing.fitting.workers import LOCAL, SERIAL, Workers
from probebook.auditing.splits.folds import Plan

KINDS = ("linear", "nonlinear")
OVERALL = "overall"
Layer = int | str
Key = tuple[Layer, str]


@dataclass(frozen=True)
class LayerHead:
    """The head of one kind that did best on a fold's validation data, at ``layer``."""

    layer: int
    head: Head

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        """Class probabilities or predicted targets, from features of shape (n, layers, d)."""
        return self.head.outputs(Z[:, self.layer])


@dataclass(frozen=True)
class CrossFit:
    """By layer and kind: each fold's head, and held-out ``outputs`` (NaN outside the tests).

    Under the layer ``OVERALL``, each fold reads the layer that was best on its validation data.

    A user's split has one fold, so its test rows cannot show how much the heads owe to the luck of
    their training rows. The ``jackknife`` then holds the answers to the scored rows of heads that
    were tuned and fitted again, each without a part of those rows.
    """

    heads: dict[Key, list[LayerHead]]
    outputs: dict[Key, np.ndarray]
    jackknife: dict[Key, list[np.ndarray]]
    seed: int

    def answers(self, plan: Plan, layer: Layer, kind: str) -> np.ndarray:
        """The class codes or the predicted targets of the plan's scored rows."""
        return plan.answers(self.outputs[layer, kind][plan.scored])

    def layers(self) -> list[Layer]:
        """``OVERALL``, then the layers."""
        return list(dict.fromkeys(layer for layer, _ in self.heads))

    def best_layer(self, kind: str, among: Sequence[int] = ()) -> int:
        """The layer, of all or ``among`` some, with the lowest validation loss over all folds."""

        def loss(layer: Layer) -> float:
            return sum(each.head.choice.validation_loss for each in self.heads[layer, kind])

        return int(min(among or self.layers()[1:], key=loss))

    def choices(self) -> pd.DataFrame:
        """What was chosen for each layer, kind and fold."""
        return pd.DataFrame(
            {"layer": layer, "kind": kind, "fold": fold} | _described(choice)
            for (layer, kind), heads in self.heads.items()
            for fold, choice in enumerate(each.head.choice for each in heads)
            if layer != OVERALL
        )


def _described(choice: Choice) -> dict[str, Any]:
    """A nonlinear head is described by its correction, which has a ``weight``, or else it is the
    linear probe and the weight is 0. ``sharpness`` is the factor of the linear probe's scores."""
    own = choice.correction or choice.line
    first = {"head": own.head, "penalty": own.penalty, "validation_loss": choice.validation_loss}
    first |= {"gamma": own.gamma, "sharpness": np.mean(choice.scale), "sparsity": own.sparsity}
    return first | asdict(own) | {"weight": np.mean(choice.weight)}


def cross_fit(
    Z: np.ndarray,
    plan: Plan,
    seed: int,
    kinds: Sequence[str] = KINDS,
    workers: Workers = LOCAL,
    folds: int | None = None,
) -> CrossFit:
    """Fit the heads, and have each predict the test rows of its fold.

    A check on the audit may ask for only the first so many ``folds``. They are then tuned on fewer
    validation rows, and there is no jackknife.
    """
    layers, tunings = range(Z.shape[1]), plan_tuning(plan, seed, folds is None)[:folds]
    fitted = _fit_layers(Z, plan, tunings, kinds, seed, workers)
    overall = [_overall(each) for each in zip(*fitted, strict=True)]
    every: dict[Key, list[LayerHead]] = {}
    for kind in kinds:
        every[OVERALL, kind] = [each[kind] for each in overall]
    for layer, kind in product(layers, kinds):
        every[layer, kind] = [LayerHead(layer, each[kind]) for each in fitted[layer]]
    tests = [fold.test for fold in plan.folds[:folds]]
    heads = {key: each[: len(tests)] for key, each in every.items()}
    scored = Z[plan.scored] if len(tunings) > len(tests) else Z[:0]
    jackknife = {
        key: [plan.answers(head.outputs(scored)) for head in each[len(tests) :]]
        for key, each in every.items()
    }
    return CrossFit(heads, held_out_outputs(heads, Z, tests), jackknife, seed)


def _fit_layers(
    Z: np.ndarray,
    plan: Plan,
    tunings: Sequence[Tuning],
    kinds: Sequence[str],
    seed: int,
    workers: Workers,
) -> list[list[dict[str, Head]]]:
    """The workers share out the layers, and the folds of a layer that is left over."""
    given, count, size = (plan, tunings, kinds, seed), Z.shape[1], task_size(Z[:, 0], plan)
    if count == 1:
        return [_fit_layer(Z[:, 0], *given, workers)]
    shared = count - 1 if workers.leaves_one_over(count, size) else count
    tasks = ((Z[:, layer], *given, SERIAL) for layer in range(shared))
    fitted = workers.map("Fitting heads", _fit_layer, tasks, shared, size)
    if shared < count:
        with threadpool_limits(1):  # As for the others, so that it rounds alike on any machine.
            fitted.append(_fit_layer(Z[:, shared], *given, workers))
    return fitted


def _fit_layer(
    Z: np.ndarray,
    plan: Plan,
    tunings: Sequence[Tuning],
    kinds: Sequence[str],
    seed: int,
    workers: Workers,
) -> list[dict[str, Head]]:
    given = (Z, plan, tunings, "nonlinear" in kinds, seed)
    choices = remembered(lambda: tune(*given, workers), *given)
    tasks = (
        (Z[each.train], plan.truth[each.train], class_count(plan), chosen, seed)
        for each, chosen in zip(tunings, choices, strict=True)
    )
    return workers.map("Fitting heads", fit_heads, tasks, len(tunings), task_size(Z, plan))


def _overall(layers: Sequence[Mapping[str, Head]]) -> dict[str, LayerHead]:
    """Probes of two layers disagree often, even if neither is better. So the nonlinear head stays
    at the linear probe's layer, unless it does clearly better at another."""
    linear, nonlinear = (
        int(np.argmin([heads[kind].choice.validation_loss for heads in layers])) for kind in KINDS
    )
    if not layers[nonlinear]["nonlinear"].choice.beats(layers[linear]["nonlinear"].choice):
        nonlinear = linear
    best = {"linear": linear, "nonlinear": nonlinear}
    return {kind: LayerHead(layer, layers[layer][kind]) for kind, layer in best.items()}


def held_out_outputs(
    heads: Mapping[Key, list[LayerHead]], Z: np.ndarray, tests: Sequence[np.ndarray]
) -> dict[Key, np.ndarray]:
    """What each fold's heads say of that fold's rows of ``Z``. Other rows are NaN."""
    outputs: dict[Key, np.ndarray] = {}
    for number, rows in enumerate(tests):
        if not len(rows):
            continue
        test, found = Z[rows], dict[Head, np.ndarray]()
        for key, each in heads.items():
            if (head := each[number].head) not in found:
                found[head] = each[number].outputs(test)
            if key not in outputs:
                outputs[key] = np.full((len(Z), found[head].shape[1]), np.nan, found[head].dtype)
            outputs[key][rows] = found[head]
    return outputs
