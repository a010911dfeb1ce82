"""The audit chapter's worked example: real features that need no download."""

import numpy as np
import safetensors.numpy

from probebook.chapters.compact_vit import vit
from probebook.chapters.datasets.images import load_images
from probebook.inputs.examples import Examples, check_examples
from probebook.storage.locations import book_root


def odd_or_even(count: int) -> Examples:
    """Packaged MNIST digits, as the class token after each block of the committed, trained ViT."""
    digits = load_images("mnist-sample", "train")
    digits = digits[np.linspace(0, len(digits) - 1, count).astype(int)]  # They are sorted by class.
    checkpoint = book_root() / "data/readability-mnist/checkpoints/epoch-20.safetensors"
    weights = safetensors.numpy.load_file(checkpoint)
    Z = vit.embed(weights, vit.Architecture(), digits.pixels, "cpu", every_block=True)
    return check_examples(Z, np.where(digits.labels % 2, "odd", "even"))
