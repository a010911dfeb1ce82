from functools import cache

import pytest

from probebook_book.datasets import images
from probebook_book.runner.cells import run_visible_cells

SMALL = {
    "profile": "quick",
    "n_train": 200,
    "n_validation": 100,
    "n_test": 200,
    "epochs": 1,
    "checkpoints": 1,
    "heads": "logistic,knn",
    "bootstrap_draws": 100,
    "jobs": 1,
}
_sample = cache(images._sample)


@pytest.fixture(scope="module")
def chapter(workshop):
    """Run the chapter's visible cells on a few images, and return the names that they define."""
    workshop.patch.setattr(images, "_sample", _sample)

    def chapter(until="", edit=str, **parameters):
        given = SMALL | {"out_dir": workshop.out} | parameters
        return run_visible_cells("readability", until, edit, **given)

    return chapter
