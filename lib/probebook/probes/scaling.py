"""Put features on a scale at which neither a few huge rows nor a massive direction blind a head."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

# A row is huge if it is over HUGE times as long as nine rows in ten.
HUGE = 3.0
# Whitening evens out this many leading principal components. All of them would mostly amplify
# noise. It is tried only if the first one's spread is over UNEVEN times the last one's.
WHITENED, UNEVEN = 32, 3.0
# A common scale is tried if the widest tenth of the features spreads UNLIKE times the narrowest.
UNLIKE = 2.0


@dataclass(frozen=True)
class Scaling:
    """An affine map: centre, take the share ``cuts`` off each of the ``axes``, divide by ``scale``.

    A row that then is longer than ``limit`` counts as huge. Single precision stays single.
    """

    mean: np.ndarray
    axes: np.ndarray
    cuts: np.ndarray
    scale: np.ndarray
    limit: float = np.inf

    def affine(self, Z: np.ndarray) -> np.ndarray:
        """The scaled features. What is linear in them is linear in ``Z``."""
        X = Z - self.mean
        if len(self.axes):
            X -= (X @ self.axes.T * self.cuts) @ self.axes
        X /= self.scale
        return X

    def shrinkage(self, X: np.ndarray) -> np.ndarray:
        """For each scaled row, the factor that brings it within the limit: 1 unless it is huge."""
        return self.limit / np.maximum(_lengths(X), self.limit)

    def bounded(self, Z: np.ndarray) -> np.ndarray:
        """The scaled features, with huge rows drawn in and single wild values cut off."""
        X = self.affine(Z)
        X = X * self.shrinkage(X)[:, None]
        return X.clip(-10, 10, out=X)

    def fold_in(self, coef: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear probe of the scaled features, as one of the features as they were given."""
        coef = coef / self.scale
        coef = coef - (coef @ self.axes.T * self.cuts) @ self.axes
        return coef, intercept - coef @ self.mean


def standardising(Z: np.ndarray) -> Scaling:
    """Zero mean and unit variance for each feature, among the rows that are not huge."""
    width, ordinary = Z.shape[1], np.ones(len(Z), bool)
    dtype = np.promote_types(Z.dtype, np.float32)
    scale = np.full(width, np.inf)  # A feature that is constant but for rounding stays off.
    for _ in range(5):  # The largest rows can hide the next largest.
        rows = Z if ordinary.all() else Z[ordinary]
        mean = rows.mean(axis=0, dtype=np.float64).astype(dtype)
        sd = _spread(rows - mean)
        # One that varies in the huge rows alone keeps the scale that it had with them.
        scale = np.where(sd > 4 * np.finfo(dtype).eps * np.abs(mean), sd, scale)
        scaling = Scaling(mean, np.zeros((0, width)), np.zeros(0), scale.astype(dtype))
        lengths = _lengths(scaling.affine(Z))
        limit = _limit(lengths, width)
        if (lengths[ordinary] <= limit).all():
            break
        ordinary &= lengths <= limit
    return replace(scaling, limit=limit)


def whitening(Z: np.ndarray, standard: Scaling) -> Scaling | None:
    """The leading components scaled down to the last of them; ``None`` if they are much alike.

    They are scaled in place, and not rotated to, so that a label in few features stays in few.
    """
    ordinary, on = standard.shrinkage(standard.affine(Z)) == 1, np.isfinite(standard.scale)
    centred = (Z[ordinary] - standard.mean) * on
    count = min(WHITENED, Z.shape[1], max(2, len(centred) // 10))
    unit = standard.scale[on].max(initial=np.finfo(centred.dtype).tiny)  # Against overflow.
    _, spreads, axes = randomized_svd(centred / unit, count, n_iter=2, random_state=0)
    largest = spreads[0] + np.linalg.norm(standard.mean * on / unit) * np.sqrt(len(centred))
    real = spreads > 10 * np.finfo(centred.dtype).eps * largest
    spreads, axes = spreads[real], axes[real]
    if not real.any() or spreads[0] < UNEVEN * spreads[-1]:
        return None
    scaling = Scaling(standard.mean, axes, 1 - spreads[-1] / spreads, np.ones_like(standard.scale))
    X = scaling.affine(Z)
    varies = on & (np.ptp(Z[ordinary], axis=0) > 0)
    scale = np.where(varies, _spread(X[ordinary]).astype(X.dtype), standard.scale)
    return replace(scaling, scale=scale, limit=_limit(_lengths(X / scale), Z.shape[1]))


def common_scale(Z: np.ndarray, standard: Scaling) -> Scaling | None:
    """One scale for all features, if theirs differ much: a rare feature then stays a small one."""
    on = np.isfinite(standard.scale)
    if not on.any() or np.divide(*np.quantile(standard.scale[on], [0.9, 0.1])) < UNLIKE:
        return None
    common = _spread(standard.scale[on, None]).astype(standard.scale.dtype)
    scaling = replace(standard, scale=np.where(on, common, standard.scale))
    return replace(scaling, limit=_limit(_lengths(scaling.affine(Z)), Z.shape[1]))


def scalings(Z: np.ndarray) -> dict[bool, Scaling]:
    """The scalings that are worth trying, by whether they whiten."""
    standard = standardising(Z)
    whitened = whitening(Z, standard)
    return {False: standard} if whitened is None else {False: standard, True: whitened}


def _spread(centred: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(centred))


def _lengths(X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", X, X))


def _limit(lengths: np.ndarray, width: int) -> float:
    """Nine rows in ten may all lie at the mean, as with rare counts, and then set no length."""
    usual = float(np.quantile(lengths, 0.9))
    return HUGE * (usual if usual > 1e-9 else np.sqrt(width))
