"""Train a probe on each of several data sets, and test it on each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from probebook.auditing.features.layers import choose_layers
from probebook.auditing.probe import by_name
from probebook.auditing.ranking import mean_auroc
from probebook.auditing.splits.folds import Plan, make_plan
from probebook.auditing.splits.repair import repair_plan
from probebook.auditing.transfer import near_copy_warnings, plan_test
from probebook.inputs.examples import Examples, check_examples
from probebook.inputs.places import InputError, Place, listed, shown
from probebook.scanning.fitting import Fitter
from probebook.scanning.settings import ScanSettings
from probebook.scanning.wording import merged


@dataclass(frozen=True, repr=False, eq=False)
class Generalisation:
    """``table`` has a row for each pair: ``train``, ``test``, ``auroc``, ``low``, ``high``, and the
    number of ``examples`` that were scored.

    ``directions`` has a unit vector for each data set, which points to the later of the two classes
    in sorted order. It is ``None`` for a probe without ``coef_``.
    """

    table: pd.DataFrame
    directions: pd.DataFrame | None
    notes: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        return "\n".join([str(self.aurocs.round(2)), *(f"Warning. {w}" for w in self.warnings)])

    @property
    def aurocs(self) -> pd.DataFrame:
        """Trained on a row's data set, and tested on a column's."""
        names = self.table["train"].unique()
        return self.table.pivot(index="train", columns="test", values="auroc").loc[names, names]

    @property
    def cosines(self) -> pd.DataFrame | None:
        """Between the ``directions``."""
        if self.directions is None:
            return None
        return (self.directions @ self.directions.T).clip(-1, 1)

    def figure(self) -> Figure:
        """The AUROCs beside the cosines."""
        # seaborn takes a second to import.
        from probebook.scanning.figures import generalisation_figure

        return generalisation_figure(self.aurocs, self.cosines)


def generalisation(
    datasets: Mapping[str, tuple[Any, ...]],
    probe: Any = None,
    *,
    layer: int | None = None,
    seed: int = 0,
) -> Generalisation:
    """Train a probe on each data set, and measure its AUROC on each.

    A data set is split into five folds, as an audit splits it, and the diagonal is held out. In
    another set, an example that repeats a training input is not scored, and one that shares a group
    with the training set is scored by the fold that never saw that group.

    Parameters
    ----------
    datasets : dict of name to (Z, y) or (Z, y, groups)
        Features (n, d) or (n, layers, d) of one model, and the same two classes in every set. A
        group's name means the same in all sets.
    probe : estimator, optional
        A scikit-learn classifier such as ``MeanDifferenceProbe()``, which is fitted as it is. By
        default it is the linear probe of :func:`scan`, which chooses its own penalty.
    layer : int, optional
        Needed if the features have several.
    seed : int
        For the folds.

    Returns
    -------
    Generalisation
        ``aurocs`` and ``cosines`` as matrices, a ``table`` with the 95% intervals, the
        ``directions``, ``notes``, ``warnings`` and a ``figure()``.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import generalisation
    >>> A, B = np.random.default_rng(0).normal(size=(2, 200, 8))
    >>> found = generalisation({"plain": (A, A[:, 0] > 0), "negated": (B, B[:, 0] < 0)})
    >>> found.aurocs.round(1).to_numpy().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    gives_scores = hasattr(probe, "decision_function") or hasattr(probe, "predict_proba")
    if probe is not None and not gives_scores:
        raise InputError(
            "probe must be a classifier with decision_function or predict_proba, such as "
            f"MeanDifferenceProbe(), and not {probe!r}."
        )
    seed = ScanSettings.parse({"seed": seed}).seed
    sets = _checked(datasets, layer)
    rows, directions = [], {}
    notes: dict[str, list[str]] = {}
    warnings: dict[str, list[str]] = {}
    for name, examples in sets.items():
        try:
            plan = repair_plan(examples, make_plan(examples, seed), examples.Z, seed)
            scores, directions[name] = _scores(examples, plan, probe, sets, seed)
            held_out = _area(scores[name], plan, 0, plan.widening)
        except InputError as error:
            raise InputError(f"data set {shown(name)} cannot be split: {error}") from None
        notes[name] = [*examples.notes, *plan.notes]
        warnings[name] = [*plan.flaws, *examples.warnings]
        for other, test in sets.items():
            found = held_out
            if other != name:
                found, noted, warned = _transfer(examples, plan, test, scores[other], seed)
                notes[name] += [f"Tested on {shown(other)}: {each}" for each in noted]
                warnings[name] += [f"Tested on {shown(other)}: {each}" for each in warned]
            rows.append({"train": name, "test": other} | found)
    known = all(each is not None for each in directions.values())
    vectors = pd.DataFrame(directions).T if known else None
    return Generalisation(pd.DataFrame(rows), vectors, merged(notes), merged(warnings))


def _checked(datasets: Mapping[str, tuple[Any, ...]], layer: int | None) -> dict[str, Examples]:
    """Each set with its one layer."""
    if not isinstance(datasets, Mapping) or len(set(map(str, datasets))) < max(2, len(datasets)):
        raise InputError("datasets must be a dict of two or more data sets, by distinct names.")
    sets: dict[str, Examples] = {}
    first: Examples | None = None
    for name, given in datasets.items():
        place = Place(f"data set {shown(name)}")
        if not isinstance(given, Sequence) or len(given) not in (2, 3):
            raise place.error("it must be (Z, y) or (Z, y, groups).")
        names = next((each.feature_names for each in sets.values() if each.feature_names), None)
        try:
            examples = check_examples(by_name(given[0], names), *given[1:])
        except InputError as error:
            raise place.error(str(error)) from None
        first, Z = first or examples, examples.Z
        layers = next((each.layer_names for each in sets.values() if each.layer_names), ())
        if set(layers) & set(examples.layer_names or ()):
            Z = Z.named(layers)
        classes, usual = np.unique(examples.y).tolist(), np.unique(first.y).tolist()
        if len(classes) != 2:
            raise place.error(f"an AUROC needs two classes, but it has {listed(classes)}.")
        if classes != usual:
            raise place.error(f"its classes are {listed(classes)}, and not {listed(usual)}.")
        if Z.shape[1:] != (shape := first.Z.shape[1:]):
            raise place.error(f"its layers and width are {Z.shape[1:]}, and not {shape}.")
        if layer is None and Z.shape[1] > 1:
            raise place.error(f"it has {Z.shape[1]} layers; choose one with layer=.")
        one = Z[:, choose_layers([layer or 0], Z.shape[1])]
        one = one.astype(np.promote_types(one.dtype, np.float32), copy=False)
        sets[str(name)] = replace(examples, Z=one, y=(examples.y == classes[1]) * 1)
    return sets


def _scores(
    examples: Examples, plan: Plan, probe: Any, sets: Mapping[str, Examples], seed: int
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """The folds' scores (folds, n) for each of the ``sets``, and their mean direction."""
    Z, tested = examples.Z[:, 0], {name: each.Z[:, 0] for name, each in sets.items()}
    if probe is None:
        (fit,) = Fitter([plan], seed).fit(Z)
        coef, intercept = np.diff(fit.coef, axis=1)[:, 0], np.diff(fit.intercept, axis=1)
        scores = {name: coef @ each.T + intercept for name, each in tested.items()}
    else:
        fitted = [clone(probe).fit(Z[fold.train], plan.codes[fold.train]) for fold in plan.folds]
        scores = {
            name: np.array([_decisions(own, each) for own in fitted])
            for name, each in tested.items()
        }
        if np.size(getattr(fitted[0], "coef_", ())) != Z.shape[1]:
            return scores, None
        coef = np.array([np.ravel(own.coef_) for own in fitted])
    direction = coef.mean(axis=0)
    return scores, direction / (np.linalg.norm(direction) or np.nan)


def _decisions(probe: Any, Z: np.ndarray) -> np.ndarray:
    if hasattr(probe, "decision_function"):
        return probe.decision_function(Z)
    return probe.predict_proba(Z)[:, 1]


def _transfer(
    examples: Examples, plan: Plan, test: Examples, scores: np.ndarray, seed: int
) -> tuple[dict[str, float], list[str], list[str]]:
    """The row for another set, and the notes and warnings on its overlap with the training set."""
    try:
        test = replace(test, notes=(), warnings=())
        second = plan_test(examples, plan, test, Place("No AUROC"), seed)
        widening = plan.widening if second.shares_groups else 1.0
        found = _area(scores, second.plan, second.first, widening)
    except InputError as error:
        return {"auroc": np.nan, "low": np.nan, "high": np.nan, "examples": 0}, [], [str(error)]
    both = np.concatenate([examples.Z, test.Z])[:, 0]
    return found, second.notes, second.warnings + near_copy_warnings(second, both)


def _area(scores: np.ndarray, plan: Plan, first: int, widening: float) -> dict[str, float]:
    """Each scored row of the plan takes its own fold's ``scores``, which begin at row ``first``."""
    rows, folds = plan.scored, plan.fold_numbers()[plan.scored]
    own = scores[folds, rows - first]
    area = mean_auroc(np.c_[-own, own], plan.codes[rows], plan.units[rows], folds, widening)
    if area is None:
        raise InputError("no fold has examples of both classes to score.")
    return {"auroc": area.value, "low": area.low, "high": area.high, "examples": len(rows)}
