"""Fit candidates on one set of training rows, sharing whatever work they have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from probebook.auditing.fitting.candidates import (
    GATED,
    LEADING,
    SPARSE,
    Candidate,
    base,
    grid,
    landmark_count,
    robust,
)
from probebook.auditing.fitting.models import Gate, Kernels, Lines, Model, Perceptrons, Rows, View
from probebook.auditing.fitting.quadratics import fit_quadratics
from probebook.auditing.fitting.thresholds import best_offsets
from probebook.probes.flips import fit_with_flips
from probebook.probes.kernel import kernel_ridge
from probebook.probes.lasso import fit_lasso
from probebook.probes.losses import LogLoss, loss_for
from probebook.probes.network import NARROW, fit_networks
from probebook.probes.paths import Components, principal_components
from probebook.probes.scaling import Scaling, common_scale, standardising, whitening

# The L1 probe chooses among twice this many features at most: those that go most with the labels
# by themselves, and those that a dense probe weighs most.
SCREENED = 96
Family = tuple[list[Candidate], Model]


class Training:
    """Rows ``Z`` with their ``truth``: codes of so many ``classes``, or else continuous targets.

    In a ``final`` fit the kernel has more landmarks than while it is tuned.
    """

    def __init__(
        self, Z: np.ndarray, truth: np.ndarray, classes: int, seed: int, final: bool = False
    ) -> None:
        self.rows = Rows(Z.astype(np.promote_types(Z.dtype, np.float32), copy=False))
        self.truth, self.classes, self.seed, self.final = truth, classes, seed, final
        self.loss = loss_for(truth, classes)
        self.targets = self.loss.targets(truth)
        self._scalings: dict[str, Scaling | None] = {"standardised": standardising(self.rows.Z)}
        self._components: dict[str, Components] = {}
        self._lines: dict[Candidate, np.ndarray] = {}

    def grid(self, nonlinear: bool) -> list[Candidate]:
        """The candidates that are worth trying on these rows."""
        names = ("standardised", "whitened", "unscaled")
        scalings = [name for name in names if self._resolved(name) == name]
        return grid(scalings, self.rows.Z.shape, self.classes, nonlinear)

    def weights(self, Z: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Huge rows count for less, since shrinking them would bend a linear probe."""
        scaling = self.scaling("standardised")
        counts = scaling.shrinkage(scaling.affine(Z)).astype(np.float64) ** 2
        return self.loss.weights(truth, counts.clip(min=1e-30))

    def scaling(self, features: str) -> Scaling:
        """The standardising, if these rows have no need of the one that is asked for."""
        scaling = self._scalings[self._resolved(features)]
        assert scaling is not None
        return scaling

    def fit(self, candidates: Sequence[Candidate]) -> list[Family]:
        """The candidates by family, each with its model. The linear ones come first, if any."""
        plain = [replace(each, tuned_thresholds=False) for each in candidates]
        dense = [each for each in plain if each.head in ("logistic", "ridge")]
        self._fit_paths([each for each in dense if not each.flips])
        for each in dense:
            if each.flips:
                self._fit_with_flips(each)
        self._fit_lassos([each for each in plain if each.head == "l1"])
        families = [
            *self._fit_quadratics([each for each in plain if each.head == "quadratic"]),
            *self._fit_kernels([each for each in plain if each.head == "rbf"]),
            *self._fit_networks([each for each in plain if each.head == "mlp"]),
        ]
        if linear := [each for each in candidates if each.linear]:
            families.insert(0, (linear, Lines(np.array([self._line(each) for each in linear]))))
        return families

    def as_fitted(self, candidate: Candidate) -> Candidate:
        """With the name of the features that it gets from these rows."""
        if candidate.features == "leading":
            return candidate
        return replace(candidate, features=self._resolved(candidate.features))

    def _resolved(self, features: str) -> str:
        if features not in self._scalings:
            make = whitening if features == "whitened" else common_scale
            self._scalings[features] = make(self.rows.Z, self.scaling("standardised"))
        return "standardised" if self._scalings[features] is None else features

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.weights(self.rows.Z, self.truth)

    def _components_of(self, features: str) -> Components:
        if (name := self._resolved(features)) not in self._components:
            X = self.scaling(name).affine(self.rows.Z)
            self._components[name] = principal_components(X, self._weights)
        return self._components[name]

    def _line(self, candidate: Candidate) -> np.ndarray:
        weights = self._lines[replace(candidate, tuned_thresholds=False)]
        if candidate.tuned_thresholds and isinstance(self.loss, LogLoss):
            logits = self.loss.logits(Lines(weights[None]).scores(self.rows)[0])
            worth = np.eye(self.classes)[self.truth] * self.loss.weights(self.truth)[:, None]
            weights = weights.copy()
            weights[:, -1] += best_offsets(logits, worth)[-len(weights) :]
        return weights

    def _keep(self, candidates: Sequence[Candidate], view: View, solved: np.ndarray) -> None:
        self._lines |= dict(zip(candidates, view.fold_in(solved), strict=True))

    def _base(self) -> np.ndarray:
        """The weights of the linear probe whose residuals are learnt."""
        candidate = base(self.rows.Z.shape, self.classes)
        self._fit_paths([candidate])
        return self._lines[candidate]

    def _gate(self, family: Sequence[Candidate]) -> Gate | None:
        """A sparse network leans on a sparse probe."""
        if not (gated := np.array([each.gated for each in family])).any():
            return None
        if SPARSE not in self._lines and any(each.gated and each.sparsity for each in family):
            self._fit_lassos([SPARSE])
        sparse = replace(SPARSE, tuned_thresholds=True)
        lines = [self._line(sparse) if c.gated and c.sparsity else self._leaning for c in family]
        return Gate(Lines(np.array(lines)), gated)

    @cached_property
    def _leaning(self) -> np.ndarray:
        """The dense probe that gates a network. To it, a reversed region is wrong labels.

        They still pull it aside. So a first network finds that region, and the probe is fitted
        again with the labels there expected to be reversed.
        """
        if not (candidate := robust(self.rows.Z.shape, self.classes)):
            return self._base()
        gate = Gate(Lines(self._fit_with_flips(candidate)[None]), np.array([True]))
        X, factors = self.rows.seen_in(View(self.scaling(GATED.features))), gate.factors(self.rows)
        given = self.targets, self._weights, self.loss, [(GATED.penalty, 0.0)], 16, self.seed
        trust = fit_networks(X, *given, factors=factors).scores(X)[0, 0].astype(np.float64)
        return self._with_flips(candidate, (trust - np.median(trust)).clip(-10, 10))

    def _residuals(self) -> np.ndarray:
        return self.targets - self.loss.expected(Lines(self._base()[None]).scores(self.rows)[0])

    def _offsets(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """The scores (candidates, k, rows) that each starts from."""
        on = np.array([each.on_residuals for each in candidates])[:, None, None]
        scores = Lines(self._base()[None]).scores(self.rows) if on.any() else self.targets
        return (on * scores).astype(np.float32)

    def _fit_paths(self, candidates: Sequence[Candidate]) -> None:
        new = [each for each in candidates if each not in self._lines]
        for (head, features), path in _grouped(new, "head", "features"):
            components = self._components_of(features)
            solve = components.logistic if head == "logistic" else components.ridge
            solved = solve(self.targets, [each.penalty * len(self.truth) for each in path])
            if head == "ridge" and self.classes == 2:  # A mean label of a half must score zero.
                solved[..., -1] -= 0.5
            self._keep(path, View(self.scaling(features)), solved)

    def _fit_with_flips(self, candidate: Candidate) -> np.ndarray:
        if candidate not in self._lines:
            self._lines[candidate] = self._with_flips(candidate)
        return self._lines[candidate]

    def _with_flips(self, candidate: Candidate, trust: np.ndarray | float = 0.0) -> np.ndarray:
        features, scaling = candidate.features, self.scaling(candidate.features)
        start = self._components_of(features).logistic(self.targets, [len(self.truth) / 100])
        X = scaling.affine(self.rows.Z)
        solved = fit_with_flips(X, self.truth, start[0, 0], candidate.penalty, trust)
        return View(scaling).fold_in(solved[None])

    def _fit_lassos(self, candidates: Sequence[Candidate]) -> None:
        for (features,), path in _grouped(candidates, "features"):
            scaling, weights = self.scaling(features), self._weights
            X = scaling.affine(self.rows.Z).astype(np.float32, copy=False)
            centred = self.targets - np.average(self.targets, axis=1, weights=weights)[:, None]
            kept = np.arange(X.shape[1])
            if X.shape[1] > 2 * SCREENED:
                alone = (centred * weights).astype(np.float32) @ X
                dense = self._base()[:, :-1] * np.nan_to_num(scaling.scale, posinf=0)
                ranks = [np.argsort(-np.abs(each).max(axis=0)) for each in (alone, dense)]
                kept = np.unique([each[:SCREENED] for each in ranks])
            # At a sparsity of 1, noise alone rarely earns a feature a weight.
            noise = np.sqrt((centred**2 @ weights).mean() * 2 * np.log(2 * X.shape[1])) / len(X)
            strengths = [each.sparsity * noise for each in path]
            solved = np.zeros((len(path), len(self.targets), X.shape[1] + 1))
            given = X[:, kept], self.targets, weights, self.loss, strengths
            solved[..., np.append(kept, -1)] = fit_lasso(*given)
            self._keep(path, View(scaling), solved)

    def _fit_quadratics(self, family: list[Candidate]) -> Iterator[Family]:
        if family:
            settings = [(each.components or LEADING, each.penalty) for each in family]
            given = self._leading(), self._components_of("standardised"), self._residuals()
            yield family, fit_quadratics(self.rows, *given, settings)

    def _fit_kernels(self, candidates: Sequence[Candidate]) -> Iterator[Family]:
        count, rng = landmark_count(len(self.truth), self.final), np.random.default_rng(self.seed)
        chosen, k = rng.choice(len(self.truth), count, replace=False), len(self.targets)
        for (features, gamma), family in _grouped(candidates, "features", "gamma"):
            view = self._leading() if features == "leading" else View(self.scaling(features))
            X, targets = self.rows.seen_in(view), [self.targets]
            if any(each.on_residuals for each in family):
                targets.append(self._residuals())
            penalties = list(dict.fromkeys(each.penalty for each in family))
            given = np.concatenate(targets), self._weights / len(X), X[chosen], gamma, penalties
            solved = kernel_ridge(X, *given).reshape(len(penalties), len(targets), k, -1)
            places = [(penalties.index(each.penalty), int(each.on_residuals)) for each in family]
            weights = np.array([solved[place] for place in places])
            if self.classes == 2:  # A mean label of a half must score zero.
                weights[..., -1] -= [[0 if each.on_residuals else 0.5] for each in family]
            yield family, Kernels(view, X[chosen], gamma, weights)

    def _leading(self) -> View:
        """The leading components, each with a variance of 1."""
        components = self._components_of("standardised")
        spreads = np.sqrt(components.squares[:LEADING] / len(self.truth))
        axes = components.axes[:, :LEADING] / spreads
        if not len(spreads):  # The features are constant.
            axes = np.zeros((len(axes), 1))
        return View(self.scaling("standardised"), axes.astype(np.float32))

    def _fit_networks(self, candidates: Sequence[Candidate]) -> Iterator[Family]:
        """A dense network cannot learn from more directions than a quarter of the rows, so it reads
        only that many principal components. A sparse one must see the features themselves."""
        n, d = self.rows.Z.shape
        directions, wanted = max(n // 4, 128), set(candidates)
        networks = [replace(each, linearised=False) for each in candidates]
        parts = [networks]
        if d > directions:
            parts = [[each for each in networks if (each.sparsity > 0) == s] for s in (False, True)]
        for (features,), family in (each for part in parts for each in _grouped(part, "features")):
            view, units = View(self.scaling(features)), min(d // 4, n // 64)
            if d > directions and family[0].sparsity:
                units = 0
            elif d > directions and (axes := self._components_of(features).axes).size:
                view = View(view.scaling, axes[:, :directions].astype(np.float32))
            fewest = 32 if d <= NARROW and n >= 500 else 16
            width = int(np.clip(max(units, 4 * len(self.targets)), fewest, 128))
            X, offsets = self.rows.seen_in(view), self._offsets(family)
            penalties = [(each.penalty, each.sparsity) for each in family]
            given = self.targets, self._weights, self.loss, penalties, width, self.seed, offsets
            gate = self._gate(family)
            nets = fit_networks(X, *given, gate.factors(self.rows) if gate else None)
            linearised = [replace(each, linearised=True) for each in family]
            self._keep(linearised, view, nets.linearised(X, self._weights, self.loss))
            if wanted.intersection(family):
                yield family, Perceptrons(view, nets, gate)


def _grouped(candidates: Sequence[Candidate], *names: str) -> list[tuple[tuple, list[Candidate]]]:
    """The distinct candidates, by their values of the named fields."""
    groups: dict[tuple, list[Candidate]] = {}
    for each in dict.fromkeys(candidates):
        groups.setdefault(tuple(getattr(each, name) for name in names), []).append(each)
    return list(groups.items())
