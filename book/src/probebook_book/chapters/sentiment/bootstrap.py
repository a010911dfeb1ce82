"""The source's protocol: scale the features once, and fit a probe to each bootstrap resample."""

from collections.abc import Sequence

import numpy as np
from sklearn.preprocessing import StandardScaler

from probebook.probes.solver import LinearFits, fit_logistic
from probebook_book.chapters.sentiment.features import Train
from probebook_book.chapters.sentiment.records import Arrays, scaled_weights
from probebook_book.chapters.sentiment.settings import SentimentSettings


def bootstrap_fits(
    Z: np.ndarray,
    y: np.ndarray,
    Z_test: np.ndarray,
    c_grid: Sequence[float],
    settings: SentimentSettings,
    standardize: bool = True,
) -> tuple[LinearFits, np.ndarray]:
    """A probe for each C and resample, and their test predictions (C, resamples, test reviews).

    The resamples depend on the seed and the number of reviews alone, so that every layer and
    backbone gets the same.
    """
    n, resamples = len(y), settings.bootstrap_fits
    counts = np.random.default_rng(settings.seed).multinomial(n, [1 / n] * n, resamples)
    scaler = StandardScaler(with_std=standardize, copy=False)
    scaled = scaler.fit_transform(Z.astype(np.float64))
    fits = fit_logistic(scaled, y, np.repeat(c_grid, resamples), np.tile(counts, (len(c_grid), 1)))
    predictions = fits.predict(scaler.transform(Z_test.astype(np.float64)))
    return fits, predictions.reshape(len(c_grid), resamples, -1)


def resampled_probes(
    layer: int, train: Train, Z_test: np.ndarray, C: float, settings: SentimentSettings
) -> tuple[Arrays, Arrays]:
    """The test predictions and the weights of the probes ``layerN.bootstrapK``."""
    fits, (resampled,) = bootstrap_fits(train.Z, train.y, Z_test, [C], settings)
    predictions, weights = Arrays(), Arrays()
    for k, each in enumerate(resampled):
        name = f"layer{layer}.bootstrap{k}"
        predictions[name] = each
        weights |= scaled_weights(name, fits.coef[k], fits.intercept[k])
    return predictions, weights
