"""The standard error of a mean over groups that may be few, and very unlike in size."""

import numpy as np


def jackknife_error(
    values: np.ndarray, codes: np.ndarray, units: np.ndarray
) -> tuple[float, float]:
    """The error of the mean over classes of each class's mean, and its degrees of freedom.

    ``codes`` number the classes from 0, and ``units`` the independent units. A large unit pulls
    its class's mean towards itself, so its residual hides how far out it lies. Leaving it out
    shows that. Where units hold equal shares of a class, this is the cluster-robust error. A class
    within a single unit cannot show its variance, and is given that of a coin.
    """
    codes = np.unique(codes, return_inverse=True)[1]
    counts, count = np.bincount(codes), units.max() + 1
    cells, cell_of, sizes = np.unique(codes * count + units, False, True, True)
    cell_class, cell_unit = np.divmod(cells, count)
    spans, shares = np.bincount(cell_class), sizes / counts[cell_class]
    residuals = np.bincount(cell_of, values - (np.bincount(codes, values) / counts)[codes])
    shifts = residuals / (counts[cell_class] - sizes).clip(min=1)
    deviations = np.bincount(cell_unit, shifts * np.sqrt(1 - 1 / spans)[cell_class])
    variance = (deviations**2).sum() + (spans == 1).sum() / 4
    # Satterthwaite's degrees of freedom, from the number of equal units that each class is worth.
    worth = 1 / np.bincount(cell_class, shares**2)
    by_class = (1 / worth).sum() ** 2 / (worth**-2 / (worth - 1).clip(min=1)).sum()
    overall = len(counts) ** 2 / (np.bincount(cell_unit, shares) ** 2).sum() - 1
    return float(np.sqrt(variance) / len(counts)), float(max(min(by_class, overall), 1))
