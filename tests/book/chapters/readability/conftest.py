import pytest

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


@pytest.fixture(scope="module")
def chapter(tmp_path_factory):
    """Run the chapter's visible cells on a few images, and return the names that they define."""

    def chapter(until="", **parameters):
        given = SMALL | {"out_dir": tmp_path_factory.mktemp("run")} | parameters
        return run_visible_cells("readability", until, **given)

    return chapter
