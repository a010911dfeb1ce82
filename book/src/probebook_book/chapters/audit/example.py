"""The audit chapter's worked example: real features that need no download."""

import numpy as np

from probebook_book.compact_vit.committed import sample_features


def odd_or_even(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Packaged MNIST digits, as the class token after each block of the committed, trained ViT."""
    Z, digits = sample_features(count)
    return Z, np.where(digits % 2, "odd", "even")
