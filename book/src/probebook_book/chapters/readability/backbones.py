"""The MNIST runs that differ only in their seed: how they are kept, and how far they vary."""

from pathlib import Path

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.readability.evidence import Evidence
from probebook_book.chapters.readability.records import checkpoint_file
from probebook_book.runner.committed import committed_runs

FURTHER_SEEDS = (44, 45, 46, 47)
_BULKY = ("figures/", "checkpoints/", "conformal_sets", "conformal_examples", "pca_points")


def slim(run: Run) -> Run:
    """The run without its figures, its large tables and all checkpoints but the last."""
    last = checkpoint_file(run.config["settings"]["checkpoints"][-1])
    kept = [name for name in run.files if name == last or not name.startswith(_BULKY)]
    return Run(run.config | {"slim": True}, {name: run.files[name] for name in kept})


def mnist_backbones(data: Path | None = None) -> list[Evidence]:
    """The committed runs on MNIST, in the order of their seeds."""
    runs = committed_runs("readability", slim=True, data=data)
    found = [Evidence(folder) for folder, given in runs.items() if given["dataset"] == "mnist"]
    return sorted(found, key=lambda backbone: backbone.settings["seed"])


def curves(backbones: list[Evidence]) -> pd.DataFrame:
    """The strict comparison and ρ, with a row for each backbone's ``seed`` and each epoch."""
    tables = {
        each.settings["seed"]: each.verdicts.join(each.geometry["rho_test"]) for each in backbones
    }
    return pd.concat(tables, names=["seed"]).reset_index()


def as_reported(backbones: list[Evidence]) -> pd.DataFrame:
    """The figures that the note reports, with a row for each ``epoch`` of each backbone."""
    return pd.concat(each.as_reported for each in backbones)
