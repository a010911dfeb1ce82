"""The MNIST runs that differ only in their seed: how they are kept, and what they agree on."""

import pandas as pd

from probebook.chapters.committed import committed_runs
from probebook.chapters.readability.evidence import Evidence
from probebook.chapters.readability.pipeline import checkpoint_file
from probebook.metrics.rulings import ruling
from probebook.storage.runs import Run

FURTHER_SEEDS = (44, 45, 46, 47)
_BULKY = ("figures/", "checkpoints/", "conformal_sets", "conformal_examples", "pca_points")


def slim(run: Run) -> Run:
    """The run without its figures, its large tables and all checkpoints but the last."""
    last = checkpoint_file(run.config["settings"]["checkpoints"][-1])
    kept = [name for name in run.files if name == last or not name.startswith(_BULKY)]
    return Run(run.config | {"slim": True}, {name: run.files[name] for name in kept})


def mnist_backbones() -> list[Evidence]:
    """The committed runs on MNIST, in the order of their seeds."""
    runs = committed_runs("readability", slim=True)
    found = [Evidence(folder) for folder, given in runs.items() if given["dataset"] == "mnist"]
    return sorted(found, key=lambda backbone: backbone.settings["seed"])


def curves(backbones: list[Evidence]) -> pd.DataFrame:
    """The strict comparison and ρ, with a row for each backbone's ``seed`` and each epoch."""
    tables = {
        each.settings["seed"]: each.verdicts.join(each.geometry["rho_test"]) for each in backbones
    }
    return pd.concat(tables, names=["seed"]).reset_index()


def conclusions(backbone: Evidence) -> dict[str, bool]:
    """Whether one backbone's own tests show each of the chapter's conclusions."""
    verdicts, last = backbone.verdicts["verdict"], backbone.last
    early, late = backbone.rho(1), backbone.rho(last)

    def some_head_beats(baseline: str) -> bool:
        tests = backbone.as_noted(last, baseline).itertuples()
        return any(ruling(test, p_value=test.p_holm) == "better" for test in tests)

    return {
        f"ρ falls from epoch 1 to epoch {last}": (
            ruling((early.low - late.high, early.high - late.low)) == "better"
        ),
        "Tuned, the nonlinear head is better on the untrained backbone": (
            verdicts[0] == "nonlinear is better"
        ),
        "Tuned, the nonlinear head is better at epoch 1": verdicts[1] == "nonlinear is better",
        f"Tuned, the two heads are equivalent at epoch {last}": (
            verdicts[last] == "equivalent within the margin"
        ),
        f"Untuned, a nonlinear head beats logistic regression at epoch {last}": (
            some_head_beats("logistic")
        ),
        f"Untuned, none is shown to beat the best linear head at epoch {last}": (
            not some_head_beats("best linear")
        ),
    }
