"""Questions for the constructed networks, each with a known answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probebook_book.chapters.interventions.networks import (
    RARE,
    TYPICAL,
    as_texts,
    draw_words,
    traits_of,
)

TEXTS = 2000
NOISE = 0.3  # on each trait, as the labels see it
_POOL = 3 * TEXTS  # drawn, so that some can be passed over
_GROUP = 4
# From the traits, a row for each, and from noise of that shape, to a value for each text.
Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _first(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return t[0] + NOISE * e[0] > 0


def _second(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return t[1] > 0


def _product(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return t[0] * t[1] > 0


def _rare(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return t[0] > RARE


def _largest(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return (t + NOISE * e)[:4].argmax(axis=0)


def _coin(t: np.ndarray, e: np.ndarray) -> np.ndarray:
    return e[1] > 0


@dataclass(frozen=True)
class Kind:
    """The network's ``rule`` reads the concept if it is ``used``. Only texts to ``keep`` are asked.

    The ``main`` kinds are drawn more often than the others.
    """

    title: str = field(compare=False)  # No trial depends on it.
    used: bool
    rule: str
    concept: Formula
    labels: Formula
    keep: Formula | None = None
    layers: tuple[int, ...] | None = None
    grouped: bool = False
    main: bool = False


# Of the product, only the layers before the rule are asked: after it, the code is linear.
KINDS = {
    "used": Kind("Used", True, "first", _first, _first, main=True),
    "unused": Kind("Readable, unused", False, "first", _second, _first, main=True),
    "nonlinear": Kind(
        "Used in a nonlinear code", True, "product", _product, _product, layers=(0, 1), main=True
    ),
    "copied": Kind(
        "The same, with an unused linear copy",
        *(True, "product", _product, _product),
        keep=lambda t, e: _product(t, e) == (t[2] > 0),
        layers=(0, 1),
        main=True,
    ),
    "absent": Kind("Absent", False, "first", _coin, _first, main=True),
    "correlated": Kind(
        "Unused, correlated with a used one",
        *(False, "first", _second, _first),
        keep=lambda t, e: _product(t, e) | (e[2] > 0.25),
        main=True,
    ),
    "rare_used": Kind("Used, 5% positive", True, "rare", _rare, _rare),
    "rare_unused": Kind("Unused, 5% positive", False, "first", lambda t, e: t[1] > RARE, _first),
    "many_used": Kind("Used, four classes", True, "largest", _largest, _largest),
    "many_unused": Kind(
        "Unused, six classes", False, "first", lambda t, e: t[2:].argmax(axis=0), _first
    ),
    "faint": Kind("Unused, barely readable", False, "first", lambda t, e: t[1] > 2 * e[1], _first),
    "grouped": Kind(
        "Unused, in groups of near copies", False, "first", _second, _first, grouped=True
    ),
    "sign": Kind(
        "Unused sign of a trait whose size is used",
        *(False, "size", _first),
        labels=lambda t, e: abs(t[0]) > TYPICAL,
    ),
    "indirect": Kind("Used, independent of the labels", True, "product", _second, _product),
    "harmful": Kind("Used, to the model's harm", True, "sum", _second, _first),
    "chance": Kind("Used, behaviour at chance", True, "first", _first, _coin),
}


def draw_question(kind: Kind, rng: np.random.Generator) -> dict[str, Any]:
    """The arguments of ``intervene``, less the model."""
    words, groups = draw_words(_POOL, rng), np.arange(_POOL) // _GROUP
    if kind.grouped:  # A group's texts differ only in their last word.
        words[:, :-1] = words[groups * _GROUP, :-1]
    traits = traits_of(words).T
    given = traits, rng.normal(size=traits.shape)
    rows = np.flatnonzero(kind.keep(*given))[:TEXTS] if kind.keep else np.arange(TEXTS)
    return {
        "texts": as_texts(words[rows]),
        "concept": kind.concept(*given)[rows],
        "labels": kind.labels(*given)[rows],
        "groups": groups[rows] if kind.grouped else None,
        "layers": kind.layers,
    }
