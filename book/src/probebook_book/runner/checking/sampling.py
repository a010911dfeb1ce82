"""Choose the test examples at which a forged prediction is most likely to show."""

import numpy as np


def uniform(n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` of ``n`` rows, or all of them."""
    return np.sort(rng.permutation(n)[:count])


def doubtful(
    right: np.ndarray, witnesses: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """``count`` rows that a probe is said to get ``right`` although most ``witnesses`` err.

    ``witnesses`` is (rows, probes), true where another probe is right. An error that was turned
    into a success lies among such rows, because probes tend to fail on the same examples. They are
    drawn from the most doubtful thousandth, so that another seed looks at other rows.
    """
    rows = rng.permutation(np.flatnonzero(right))
    ranked = rows[np.argsort(witnesses[rows].sum(axis=1), kind="stable")]
    return rng.permutation(ranked[: max(len(right) // 1000, 2 * count)])[:count]
