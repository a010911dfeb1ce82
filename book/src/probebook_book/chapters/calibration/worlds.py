"""Seeded data sets whose right verdict is known."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import signal, stats
from scipy.special import expit, logit

from probebook.inputs.examples import Examples, check_examples
from probebook_book.chapters.calibration import rules, sources

FRESH = 5000  # new examples, to find what the fitted heads really score


@dataclass(frozen=True)
class Draw:
    """One data set. ``fresh`` are further such rows, with their ``chances`` of each class."""

    examples: Examples
    fresh: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True)
class World:
    """Features from a ``source``, and a ``rule`` that plants a label in them.

    Without a rule, labels are drawn with the chances ``shares``. With one, the features are then
    ``rotated`` at random, so that no head can find the signal along an axis. Before that, a useless
    coordinate is multiplied by ``massive``, and the share ``huge`` of the rows by 1,000.

    With ``components``, the features are those of a real ``model`` instead, and the rule reads
    random directions within so many of their principal components. Of several ``layers``, the rule
    reads the first; the second may hold a weaker linear signal, with the ``hint`` as its strength.
    The first ``train`` rows, if there are any, are a user's training part.

    Rows come in clusters of ``group_size`` with one label, ``clusters`` of them to a group. A
    ``flaw`` spoils the audit's splits, and is not told to it: ``"copies"``, ``"pairs"`` or
    ``"drift"``. Data without one is clean, unless it has ``heavy`` tails, which merit a warning.
    With ``families``, rows differ freely but lie in named groups of these shares, one after the
    other. Each group has an offset in its features, and leans towards one label.

    An ``invented`` kind was written to break the audit, and not to guide its design.
    """

    title: str = field(compare=False)  # No trial depends on it.
    truth: str
    n: int
    width: int
    rule: rules.Rule | None = None
    shares: tuple[float, ...] = (0.5, 0.5)
    layers: int = 1
    group_size: int = 1
    clusters: int = 1
    rotated: bool = True
    duplicates: float = 0.0
    massive: float = 1.0
    huge: float = 0.0
    components: int = 0
    by_label: bool = False
    flaw: str | None = None
    costly: bool = False
    heavy: bool = False
    source: sources.Source = sources.normal
    model: str = "vit"
    hint: float = 0.0
    train: int = 0
    families: tuple[float, ...] = ()
    invented: bool = False

    @property
    def depth(self) -> int:
        """Within how many principal components the label is planted."""
        return self.components or self.width

    def draw(self, rng: np.random.Generator) -> Draw:
        """One data set."""
        distinct = round(self.n * (1 - self.duplicates)) // self.group_size
        Z, chances = self._sample(distinct + (FRESH if self.rule else 0), rng)
        groups = None
        if self.families:  # Each fresh row is from a group of its own.
            groups = np.searchsorted(
                np.cumsum(self.families), (np.arange(distinct) + 0.5) / distinct
            )
            family = np.append(groups, groups.max() + 1 + np.arange(len(Z) - distinct))
            Z += 0.7 * rng.normal(size=(family.max() + 1, *Z.shape[1:]))[family]
            second = expit(logit(chances[:, 1]) + rng.normal(size=family.max() + 1)[family])
            chances = np.column_stack([1 - second, second])
        y = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(Z), 1))).sum(axis=1)
        if self.hint:  # The features tell of each row's own label, so no chances stand in for it.
            Z[:, 1, 0] += self.hint * y
            chances = np.eye(2)[y]
        examples = self._arranged(Z[:distinct], y[:distinct], rng)
        if self.families or self.train:
            examples = check_examples(Z[:distinct], y[:distinct], groups, self.split)
        return Draw(examples, Z[distinct:], chances[distinct:])

    @property
    def split(self) -> np.ndarray | None:
        """The user's own split, if there is one."""
        return np.where(np.arange(self.n) < self.train, "train", "test") if self.train else None

    def _sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rotation = np.eye(self.depth)
        if self.rule and self.rotated:
            rotation = stats.ortho_group.rvs(self.depth, random_state=rng)
        if self.components:
            features, components = sources.real_features(self.model)
            rows = rng.permutation(len(features))[:n]
            Z, X = features[rows, None], components[rows, : self.depth] @ rotation
        else:
            Z = self.source(n * self.layers, self.width, rng).reshape(n, self.layers, -1)
            X = Z[:, 0].copy()
            Z[..., -1] *= self.massive
            Z[rng.random(n) < self.huge] *= 1000
            Z = (Z.reshape(-1, self.width) @ rotation).reshape(Z.shape)
        chances = self.rule(X) if self.rule else np.tile(self.shares, (len(Z), 1))
        return Z, np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def _arranged(self, Z: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Examples:
        rows = np.argsort(y, kind="stable") if self.by_label else np.arange(len(y))
        if self.flaw == "drift":
            paths = wander((len(y), self.width + 1), rng)
            level = paths[:, -1] + rng.normal(size=len(y)) / 2
            return check_examples(Z + paths[:, None, :-1], level > np.median(level))
        if self.group_size == 1:
            rows = np.append(rows, rng.choice(rows, self.n - len(y), replace=False))
            return check_examples(Z[rows], y[rows])
        rows = rows.repeat(self.group_size)
        Z, y = Z[rows] + (0.05 if self.flaw else 0.3) * rng.normal(size=Z[rows].shape), y[rows]
        if self.flaw is None:
            return check_examples(Z, y, rows // self.clusters)
        if self.flaw == "pairs":
            y = np.arange(len(y)) % 2
            Z = Z + 0.5 * y[:, None, None] * stats.uniform_direction.rvs(self.width, None, rng)
        order = rng.permutation(len(y))
        return check_examples(Z[order], y[order])


def wander(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Independent columns of variance about 1, which forget their past over a hundred rows."""
    return signal.lfilter([np.sqrt(1 - 0.99**2)], [1, -0.99], rng.normal(size=shape), axis=0)


def _invented(
    title: str,
    truth: str,
    n: int,
    width: int,
    rule: rules.Rule,
    source: sources.Source = sources.normal,
    costly: bool = False,
) -> World:
    """Features that are not normal stay along their axes, where they are skewed or sparse."""
    how: dict[str, Any] = {"rotated": source is sources.normal, "costly": costly, "invented": True}
    return World(title, truth, n, width, rule, source=source, **how)


_NONE, _LINE, _MORE = "not_detected", "linear", "nonlinear"
_STRONG = rules.linear(0.95)
_TEXT: dict[str, Any] = {"model": "text", "components": 8, "costly": True}
_SPARSE: dict[str, Any] = {"source": sources.sparse, "rotated": False}
_ONE_LARGE = (0.3, *(0.7 / 70,) * 70)
WORLDS = {
    "noise": World("No signal, balanced", _NONE, 2000, 16),
    "imbalanced": World("No signal, 90/10", _NONE, 600, 8, shares=(0.9, 0.1)),
    "wide": World("No signal, d = 768", _NONE, 200, 768, costly=True),
    "layers": World("No signal, 12 layers", _NONE, 200, 8, layers=12, costly=True),
    "groups": World("Labels random per group", _NONE, 600, 16, group_size=10),
    "clusters": World("Clusters within groups", _NONE, 600, 16, group_size=10, clusters=4),
    "duplicates": World("No signal, 20% duplicates", _NONE, 300, 16, duplicates=0.2),
    "noise-20": World("No signal, 20 classes", _NONE, 1000, 16, shares=(0.05,) * 20, costly=True),
    "vit-noise": World("No signal, ViT features", _NONE, 1000, 64, components=8, costly=True),
    "sparse-noise": World("No signal, sparse rows", _NONE, 800, 32, source=sources.sparse),
    "big-group": World("No signal, one large group", _NONE, 1500, 16, families=_ONE_LARGE),
    "split-noise": World("No signal, own split", _NONE, 1500, 16, train=300),
    "strong": World("Linear, Bayes 0.95", _LINE, 2000, 32, _STRONG),
    "weak": World("Linear, Bayes 0.70", _LINE, 1000, 32, rules.linear(0.70)),
    "sorted": World(
        "Linear, sorted by label", _LINE, 2000, 32, _STRONG, by_label=True, costly=True
    ),
    "rare": World(
        "Linear, rare class, 5% flipped", _LINE, 4000, 16, rules.threshold(0.1, 0.05), costly=True
    ),
    "sparse": World(
        "Linear, in 1 of 100 features", _LINE, 500, 100, _STRONG, rotated=False, costly=True
    ),
    "sign": World(
        "The sign of 1 of 768 features",
        _LINE,
        2000,
        768,
        rules.threshold(0.5, 0),
        rotated=False,
        costly=True,
    ),
    "linear-5": World("Linear, 5 classes", _LINE, 2000, 16, rules.linear_classes(5)),
    "linear-20": World(
        "Linear, 20 classes", _LINE, 2000, 24, rules.linear_classes(20), costly=True
    ),
    "vit-linear": World(
        "Linear, ViT features", _LINE, 2000, 64, _STRONG, components=8, costly=True
    ),
    "text-linear": World("Linear, text features", _LINE, 1000, 768, _STRONG, **_TEXT),
    "split": World("Linear, own split", _LINE, 2500, 32, rules.linear(0.84), train=500),
    "within": World("Linear, within groups", _LINE, 1600, 16, _STRONG, families=(1 / 80,) * 80),
    "in-a-layer": World("Linear, in 1 of 3 layers", _LINE, 1500, 8, _STRONG, layers=3, costly=True),
    "zeros": World("Any of four fires, 43% zero rows", _LINE, 800, 8, rules.any_fires, **_SPARSE),
    "xor": World("XOR", _MORE, 800, 6, rules.xor),
    "rings": World("Rings", _MORE, 800, 6, rules.rings),
    "mixed": World("Linear, plus 5 points", _MORE, 2000, 32, rules.mixed),
    "massive": World(
        "Stepped, a massive direction", _MORE, 3000, 32, rules.stepped, massive=100, costly=True
    ),
    "huge": World("Stepped, 1% huge rows", _MORE, 3000, 32, rules.stepped, huge=0.01, costly=True),
    "hidden": World("Stepped, d = 256", _MORE, 3000, 256, rules.stepped, costly=True),
    "mirrored-5": World("Mirrored, 5 classes", _MORE, 1000, 16, rules.mirrored_classes(5)),
    "mirrored-20": World(
        "Mirrored, 20 classes", _MORE, 2000, 24, rules.mirrored_classes(20), costly=True
    ),
    "vit-xor": World("XOR, ViT features", _MORE, 1000, 64, rules.xor, components=32),
    "text-stepped": World("Stepped, text features", _MORE, 1000, 768, rules.stepped, **_TEXT),
    "wider": World(
        "Shifted, and 15% wider",
        _MORE,
        3000,
        64,
        rules.wider,
        source=sources.two_clouds,
        costly=True,
    ),
    "long": World("Length of the row", _MORE, 3000, 128, rules.long_rows, costly=True),
    "split-mixed": World("Plus 5 points, own split", _MORE, 3500, 16, rules.mixed, train=1500),
    "two-layers": World("XOR in one layer of two", _MORE, 800, 6, rules.xor, layers=2, hint=1.5),
    "skewed": _invented(
        "Linear, log-normal, 10% flipped", _LINE, 1500, 16, rules.larger_of_two, sources.log_normal
    ),
    "counts": _invented(
        "Linear, word counts", _LINE, 1500, 101, rules.word_weights, sources.word_counts, True
    ),
    "uneven": _invented("Linear, uneven noise", _LINE, 1500, 8, rules.uneven_noise),
    "three-way": _invented("Stepped by a parity of three", _MORE, 2000, 16, rules.three_way),
    "pocket": _invented("Reversed in one corner", _MORE, 2000, 16, rules.pocket),
    "pocket-axes": World(
        "Reversed corner, along the axes", _MORE, 2000, 16, rules.pocket, rotated=False
    ),
    "pairs": World("Contrast pairs, not named", _LINE, 600, 128, group_size=2, flaw="pairs"),
    "copies": World("Near copies, not named", _NONE, 1200, 16, group_size=3, flaw="copies"),
    "drift": World("Drift along the rows", _NONE, 1000, 16, flaw="drift"),
}
