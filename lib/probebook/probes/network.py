"""Train networks with one hidden layer, for several penalties at once.

An audit fits dozens of small networks and its calibration tens of thousands, where scikit-learn's
cost for each batch and each penalty would be most of the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from probebook.probes.losses import Loss

BATCH, EPOCHS, FEWEST_STEPS, MOST_STEPS = 192, 20, 160, 2000
# On this few features a step is cheap, and a network can learn more than products of two
# directions if it is given three times as long.
NARROW = 64
# Penalties set in over this share of the steps. At once, they would kill a network before it has
# found an interaction, of which its first gradients say nothing.
WARM = 0.25
# Adam updates so many weights at a time, which then stay in the processor's cache.
CACHED = 32_000


@dataclass(frozen=True)
class Networks:
    """``first`` is (networks · units, features + 1), ``second`` (networks, scores, units + 1)."""

    first: np.ndarray
    second: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Of shape (networks, scores, examples)."""
        return self.forward(_with_ones(X))[1]

    def forward(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hidden activations and scores, as (networks, units, examples), of rows that end in 1."""
        hidden = (self.first @ X.T).reshape(len(self.second), -1, len(X))
        np.maximum(hidden, np.zeros(len(X), np.float32), out=hidden)  # Faster than a scalar.
        return hidden, self.second[..., :-1] @ hidden + self.second[..., -1:]

    def linearised(self, X: np.ndarray, weights: np.ndarray, loss: Loss) -> np.ndarray:
        """Each network's mean gradient over ``X``, as weights (networks, scores, features + 1).

        If a network's scores depend on one direction alone, by whatever curve, this is that
        direction (Härdle and Stoker, 1989). Rows count by how unsure the network is of them, so
        that the gradient is that at the boundary between classes.
        """
        X = _with_ones(X)
        hidden, scores = self.forward(X)
        doubt = loss.doubt(scores) + 1e-9
        shares = (weights * doubt / (doubt @ weights)[:, None]).astype(np.float32)[..., None]
        active = ((hidden > 0) @ shares).transpose(0, 2, 1)
        solved = (self.second[..., :-1] * active) @ self.first.reshape(*hidden.shape[:2], -1)
        solved[..., -1:] += scores @ shares - solved @ (X.T @ shares)
        return solved.astype(np.float64)


def step_count(examples: int, features: int) -> int:
    """For how many batches a network is trained."""
    epochs = 3 * EPOCHS if features <= NARROW else EPOCHS
    return int(np.clip(epochs * examples / BATCH, FEWEST_STEPS, MOST_STEPS))


def fit_networks(
    X: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    loss: Loss,
    penalties: Sequence[tuple[float, float]],
    width: int,
    seed: int,
    offsets: np.ndarray | None = None,
    factors: np.ndarray | None = None,
) -> Networks:
    """For each pair (a, b), minimise ``mean(weight · loss) + σ (a ‖W‖² / 2 + b Σⱼ ‖Wⱼ‖) / √n``.

    ``Wⱼ`` are the weights that leave feature j, so ``b`` drops whole features. Noise in the
    gradient is ``σ / √n``, where ``σ`` is the spread of what there is to learn. That lets one grid
    of penalties serve every task and every size of data.

    ``X`` is standardised, and a squared error is halved. ``offsets`` (networks, scores, examples)
    are added to the scores, so that a network learns only what they leave. Before that, the scores
    are multiplied by any ``factors`` (networks, 1, examples).

    The optimiser is Adam on a cosine schedule. Every network starts from the same weights and sees
    the same batches, so it does not depend on the other penalties.
    """
    (n, d), count, outputs = X.shape, len(penalties), len(targets)
    steps, rng = step_count(n, d), np.random.default_rng(seed)
    speed = 0.5 if d <= NARROW else 0.3
    offsets = np.zeros((count, outputs, n), np.float32) if offsets is None else offsets
    factors = np.ones((count, 1, n), np.float32) if factors is None else factors
    shapes = (count, width, d + 1), (count, outputs, width + 1)
    # Both layers are views of one vector, and so are their gradients, rates and penalties.
    vectors = np.zeros((6, sum(map(prod, shapes))), np.float32)
    values, gradient, rates, decay = vectors[:4]
    pieces = [list(vectors[:, at : at + CACHED]) for at in range(0, len(values), CACHED)]

    def layers(vector: np.ndarray) -> list[np.ndarray]:
        return list(map(np.reshape, np.split(vector, [prod(shapes[0])]), shapes))

    left = ((loss.expected(offsets) - targets) ** 2 @ weights).mean(axis=1) / n
    l2, sparsity = (np.transpose(penalties) * np.sqrt(left / n))[..., None, None]
    for layer, rate, penalty in zip(layers(values), layers(rates), layers(decay), strict=True):
        scale = 1 / np.sqrt(layer.shape[2] - 1)
        layer[:], rate[:] = rng.normal(0, 0.5 * scale, layer.shape[1:]), speed * scale
        penalty[..., :-1] = l2
    (first, second), (inner, outer) = layers(values), layers(gradient)
    nets = Networks(first.reshape(-1, d + 1), second)
    sparsity = (sparsity * (np.arange(d + 1) < d)).astype(np.float32)

    X, size, time = _with_ones(X), min(BATCH, n), np.arange(1, steps + 1)
    shares, sparse = (weights / size).astype(np.float32), np.flatnonzero(sparsity[:, 0, 0])
    order = np.concatenate([rng.permutation(n) for _ in range(steps * size // n + 1)])
    paces = np.minimum(1, time / 10) * (1 + np.cos(np.pi * time / steps)) / 2
    paces *= np.sqrt(1 - 0.99**time) / (1 - 0.9**time)
    for step, pace in enumerate(paces.tolist()):
        rows = order[step * size : (step + 1) * size]
        batch = X.take(rows, axis=0)
        hidden, scores = nets.forward(batch)
        factor = factors.take(rows, axis=2)
        error = loss.expected(factor * scores + offsets.take(rows, axis=2))
        error -= targets.take(rows, axis=1)
        error *= factor * shares.take(rows)
        outer[..., :-1], outer[..., -1] = error @ hidden.transpose(0, 2, 1), error.sum(axis=2)
        if outputs == 1:  # The chain rule factors, which spares a pass over the activations.
            np.matmul(((hidden > 0) * error).reshape(-1, size), batch, out=inner.reshape(-1, d + 1))
            inner *= second[..., :-1].transpose(0, 2, 1)
        else:
            back = second[..., :-1].transpose(0, 2, 1) @ error
            back *= hidden > 0
            np.matmul(back.reshape(-1, size), batch, out=inner.reshape(-1, d + 1))
        ramp = min(1, (step / (WARM * steps)) ** 2)
        for net in sparse:
            norms = np.sqrt(np.einsum("hd,hd->d", first[net], first[net]))
            inner[net] += ramp * sparsity[net] / (norms + 0.01) * first[net]
        for piece in pieces:
            _adam_step(piece, ramp, pace)
    return nets


def _adam_step(vectors: list[np.ndarray], ramp: float, pace: float) -> None:
    """Add the penalty to the gradient, and move the values against it."""
    values, gradient, rates, decay, mean, square = vectors
    gradient += ramp * decay * values
    mean += 0.1 * (gradient - mean)
    square += 0.01 * (gradient * gradient - square)
    values -= pace * rates * mean / (np.sqrt(square) + 1e-8)
    # Dead weights would shrink into denormal numbers, on which processors are slow.
    values *= np.abs(values) > 1e-12


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([X.astype(np.float32, copy=False), np.ones(len(X), np.float32)])
