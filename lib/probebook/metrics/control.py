"""Control tasks and selectivity (Hewitt and Liang, 2019)."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

from probebook import checks
from probebook.metrics.intervals import Estimate, balanced_mean, bootstrap_mean, mean_interval
from probebook.metrics.jackknife import jackknife_error


@dataclass(frozen=True)
class Selectivity:
    """Held-out accuracy on the real labels, and on each draw of control labels.

    ``accuracy_interval`` allows for which rows were scored, with the types as units. ``correct``
    is (tasks, scored rows), with the real task first: whether the probe got each row right.
    ``scoring_margin`` is how far selectivity may be off for which types and rows were scored.
    """

    accuracy: float
    control_accuracies: tuple[float, ...]
    accuracy_interval: Estimate | None = None
    correct: np.ndarray | None = field(default=None, compare=False, repr=False)
    scoring_margin: float = 0.0

    @property
    def selectivity(self) -> Estimate:
        """Real minus control accuracy, with a 95% interval over the types and the control draws."""
        controls = np.array(self.control_accuracies)
        drawn = mean_interval(self.accuracy - controls)
        # The real task is one labelling too. It may be as lucky as a single control task, or less
        # so where its accuracy leaves less room.
        real, control = (share * (1 - share) for share in (self.accuracy, controls.mean()))
        room = real / control if real < control else 1
        luck = (drawn.high - drawn.value) * np.sqrt(len(controls) * room)
        half = float(np.hypot(drawn.high - drawn.value, max(luck, self.scoring_margin)))
        return Estimate(drawn.value, max(drawn.value - half, -1.0), min(drawn.value + half, 1.0))


def selectivity_interval(
    correct: np.ndarray, groups: ArrayLike, level: float = 0.95, seed: int = 0
) -> Estimate:
    """Selectivity, allowing both for which groups were scored and for the draws of control tasks.

    ``correct`` is that of a ``Selectivity``, or the difference of two on the same rows and tasks.
    The bootstrap over groups and Student's interval over draws add in quadrature.
    """
    gaps = correct[0].astype(float) - correct[1:]
    rows = bootstrap_mean(gaps.mean(axis=0), groups, level=level, draws=2000, seed=seed)
    drawn = mean_interval(gaps.mean(axis=1), level)
    down, up = np.hypot([rows.value - rows.low, rows.high - rows.value], drawn.high - drawn.value)
    return Estimate(rows.value, float(rows.value - down), float(rows.value + up))


def control_labels(types: ArrayLike, y: ArrayLike, draws: int = 1, seed: int = 0) -> np.ndarray:
    """Give each type one label, drawn with the frequencies of ``y``; shape (draws, examples).

    A draw that gives every type the same label is no task, and is drawn again.
    """
    kinds, kind_of = checks.encode(types, "types")
    classes, codes = checks.encode(y, "y")
    checks.same_length(types=kind_of, y=codes)
    rng, kept = np.random.default_rng(seed), list[np.ndarray]()
    while len(kept) < draws:
        if np.ptp(drawn := rng.choice(codes, len(kinds))):
            kept.append(classes[drawn[kind_of]])
    return np.array(kept)


def selectivity(
    probe: BaseEstimator,
    Z: ArrayLike,
    y: ArrayLike,
    types: ArrayLike,
    *,
    draws: int = 20,
    test: ArrayLike | None = None,
    balanced: bool = False,
    seed: int = 0,
) -> Selectivity:
    """A probe's accuracy on the real labels minus that on control tasks (Hewitt and Liang, 2019).

    A control task gives each type a random label, so it can be solved only by memorising types.
    For that to be possible, types must occur on both sides of the split.

    Parameters
    ----------
    probe : classifier
        Any scikit-learn classifier. A copy is fitted for each task.
    Z, y : array (n, d) and (n,)
        Features and real labels.
    types : array (n,)
        The type of each example, such as its word form.
    draws : int
        The number of control tasks.
    test : bool array (n,), optional
        The rows that are scored; by default a random 30%. The others train.
    balanced : bool
        Whether to score by balanced accuracy.
    seed : int
        For the split and the control tasks.

    Returns
    -------
    Selectivity
        ``accuracy``, the ``control_accuracies``, and ``selectivity``: their mean difference as
        ``value``, with ``low`` and ``high`` of a 95% interval. It allows for the draws of the
        control tasks, and for which types and rows were there. ``accuracy_interval`` is that of
        ``accuracy`` alone. ``correct`` holds each answer.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import LinearProbe, selectivity
    >>> types = np.arange(100).repeat(5)
    >>> Z = np.random.default_rng(0).normal(size=(100, 4))[types]
    >>> selectivity(LinearProbe(), Z, Z[:, 0] > 0, types).selectivity.low > 0.3
    True
    """
    Z = checks.untensored(Z)
    classes, codes = checks.labelled(Z, y)[1:]
    features, kinds, rows = np.asarray(Z), checks.encode(types, "types")[1], np.arange(len(codes))
    checks.same_length(y=codes, types=kinds)
    if draws < 2:
        raise ValueError(f"draws must be at least 2 to give an interval, not {draws}.")
    if test is None:
        train, scored = train_test_split(rows, test_size=0.3, random_state=seed)
    else:
        marked = checks.flags(test, "test")
        checks.same_length(y=codes, test=marked)
        train, scored = rows[marked == 0], rows[marked == 1]
    if not np.isin(kinds[scored], kinds[train]).any():
        raise ValueError("No test row has the type of a training row, so none can be memorised.")
    scores, correct, residuals = list[float](), [], []
    interval, units = None, np.unique(kinds[scored], return_inverse=True)[1]
    for task in (classes[codes], *control_labels(types, y, draws, seed)):
        # A control task may leave the training rows with one class, which no probe accepts.
        model = clone(probe) if len(set(task[train])) > 1 else DummyClassifier()
        hits = model.fit(features[train], task[train]).predict(features[scored]) == task[scored]
        weights = compute_sample_weight("balanced" if balanced else None, task[scored])
        if not scores and units.any():
            interval = balanced_mean(hits.astype(float), codes[scored] * balanced, units)
        scores.append(float(np.average(hits, weights=weights)))
        correct.append(hits)
        strata = np.unique(task[scored], return_inverse=True)[1] * balanced
        residuals.append(
            weights * (hits - (np.bincount(strata, hits) / np.bincount(strata))[strata])
        )
    gaps = residuals[0] - np.mean(residuals[1:], axis=0)
    error, freedom = jackknife_error(gaps, np.zeros_like(units), units)
    # Two unseen errors keep perfect scores from passing for certain ones.
    margin = float(stats.t.isf(0.025, freedom) * np.sqrt(error**2 + 2 / len(scored) ** 2))
    return Selectivity(scores[0], tuple(scores[1:]), interval, np.array(correct), margin)
