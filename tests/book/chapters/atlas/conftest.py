import zlib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from probebook_book.chapters.atlas import runs
from probebook_book.runner.cells import run_visible_cells


def planted(texts, model, pooling, layers=(0, 1, 2), **_):
    """Noise, but for the mean of layer 1, which holds the two numbers that a text spells out."""

    def pooled(name):
        seeds = (zlib.crc32(f"{name} {text}".encode()) for text in texts)
        Z = np.array([np.random.default_rng(seed).normal(size=(3, 4)) for seed in seeds])
        if name == "mean" and model != "blind":
            Z[:, 1, :2] = [[float(word) for word in text.split()[:2]] for text in texts]
        return Z[:, list(layers)]

    return pooled(pooling) if isinstance(pooling, str) else {each: pooled(each) for each in pooling}


@pytest.fixture(scope="package")
def concepts(tmp_path_factory):
    """A folder with a linear concept, a curved one, and one of repeated noise."""
    folder, rng = tmp_path_factory.mktemp("concepts"), np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1100)).round(3)
    texts = np.array([f"{one} {other}" for one, other in zip(a, b, strict=True)])
    noise, again = rng.integers(2, size=1100), rng.integers(260, size=700)
    tables = {
        "shapes/line.csv": (texts, np.where(a > 0, "yes", "no")),
        "shapes/bent.csv": (texts, (a + 1.2 * (b**2 - 1) > 0).astype(int)),
        "NA.csv": (texts[again], noise[again]),
    }
    (folder / "shapes").mkdir()
    for name, (prompts, targets) in tables.items():
        pd.DataFrame({"prompt": prompts, "target": targets}).to_csv(folder / name, index=False)
    return folder


@pytest.fixture(scope="package")
def page(concepts, tmp_path_factory):
    """The chapter's visible cells on those concepts, with a model that is added to another."""
    scratch = tmp_path_factory.mktemp("atlas")
    given = {"folder": str(concepts), "models": "seeing", "add_models": "blind", "texts": 800}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEBOOK_CACHE", str(scratch / "cache"))
        patch.setattr("probebook.extract", planted, raising=False)
        patch.setattr(runs, "_described", lambda models, _: {name: {} for name in models})
        names = run_visible_cells("atlas", **given, draws=1, out_dir=str(scratch / "out"))
    return SimpleNamespace(**names)
