"""Real texts and real features for the benchmarks. They need all of IMDB and of MNIST."""

import numpy as np
import pandas as pd

from probebook import extract
from probebook.chapters.compact_vit import vit
from probebook.chapters.datasets.images import load_images
from probebook.chapters.datasets.imdb import load_imdb
from probebook.chapters.readability.pipeline import checkpoint_file
from probebook.storage.locations import book_root
from probebook.storage.runs import load_run

MODEL = "distilbert/distilbert-base-uncased"
# Layer 1 costs a sixth of a full pass: eight minutes for the training split, and not fifty.
LAYER = 1


def reviews(count: int) -> pd.DataFrame:
    """The first ``count`` of IMDB's training reviews, in a fixed random order."""
    return load_imdb()[0].sample(frac=1, random_state=0)[:count]


def text_features(count: int) -> tuple[np.ndarray, np.ndarray]:
    """One layer as the sentiment chapter probes it, and the labels. The first call extracts it."""
    sample = reviews(count)
    return extract(sample["text"], MODEL, layers=[LAYER])[:, 0], sample["label"].to_numpy()


def image_features(count: int) -> tuple[np.ndarray, np.ndarray]:
    """MNIST's first training images under the committed, trained ViT, and their ten classes."""
    images = load_images("mnist", "train")[np.arange(count)]
    weights = load_run(book_root() / "data" / "readability-mnist").arrays(checkpoint_file(20))
    return vit.embed(weights, vit.Architecture(), images.pixels, "cpu"), images.labels
