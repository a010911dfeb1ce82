"""How many of a linear probe's test predictions stay the same in bfloat16, layer by layer.

Nothing is timed, so the features come through the usual cache, and only the first run is slow.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import inputs
from probebook import LinearProbe, extract, extract_images, select_probe
from probebook.backbones.precision import PRECISIONS, has_bfloat16
from probebook_book.datasets.images import load_images

CS = 0.0001, 0.001, 0.01, 0.1, 1


def predictions(exact: np.ndarray, rounded: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The answers of a probe in float32, of one refitted in bfloat16, and of the first on bfloat16.

    ``y`` labels the first rows. Their last fifth chooses C in float32, and the other rows are test.
    """
    known, cut, candidates = len(y), len(y) * 4 // 5, {C: LinearProbe(C) for C in CS}
    C = select_probe(candidates, exact[:cut], y[:cut], exact[cut:known], y[cut:]).best
    first, second = (LinearProbe(C).fit(Z[:known], y) for Z in (exact, rounded))
    pairs = (first, exact), (second, rounded), (first, rounded)
    return np.array([probe.predict(Z[known:]) for probe, Z in pairs])


def report(work: str, features: Callable[..., np.ndarray], y: np.ndarray, known: int) -> None:
    """Print each layer's agreement and accuracy, with the first ``known`` examples for fitting."""
    exact, rounded = (features(precision=name) for name in PRECISIONS)
    print(f"{work}: fitted on {known:,}, tested on {len(y) - known:,}")
    print("  layer  same if refitted  same if not  accuracy in float32  in bfloat16")
    for layer in np.flatnonzero(exact.std(axis=0).max(axis=1) > 1e-3):  # unlike a class token at 0
        answers = predictions(exact[:, layer], rounded[:, layer], y[:known])
        same, right = (answers[1:] == answers[0]).mean(1), (answers[:2] == y[known:]).mean(1)
        print(f"  {layer:5}{same[0]:18.2%}{same[1]:13.2%}{right[0]:21.2%}{right[1]:13.2%}")


def main() -> None:
    """Sentences in two poolings, reviews and images."""
    if not has_bfloat16("cpu"):
        print("Not measured: this processor has no bfloat16 instructions.")
        return
    sentences, reviews = inputs.sentences(4_000), inputs.reviews(1_500)
    for work, table, pooling, known in (
        ("SST sentences", sentences, "mean", 2_000),
        ("SST sentences", sentences, "first", 2_000),
        ("Reviews at 256 tokens", reviews, "mean", 500),
    ):
        features = partial(extract, table["text"], inputs.MODEL, 256, pooling, device="cpu")
        report(f"{work}, {pooling} pooling", features, table["label"].to_numpy(), known)
    images = load_images("cifar10", "train")[:1_000]
    features = partial(extract_images, images.pixels, inputs.IMAGE_MODEL, device="cpu")
    report("CIFAR-10, class token", features, images.labels, 500)
