"""Real features that need no download: the committed MNIST backbone on the packaged digits."""

import numpy as np
import safetensors.numpy

from probebook_book.compact_vit import vit
from probebook_book.datasets.images import load_images
from probebook_book.runner.locations import book_root


def sample_features(count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The class token after each block, and the digit, of ``count`` images in a shuffled order."""
    digits = load_images("mnist-sample", "train")
    digits = digits[np.random.default_rng(0).permutation(len(digits))[:count]]
    checkpoint = book_root() / "data/readability-mnist/checkpoints/epoch-20.safetensors"
    weights = safetensors.numpy.load_file(checkpoint)
    Z = vit.embed(weights, vit.Architecture(), digits.pixels, "cpu", every_block=True)
    return Z, digits.labels
