"""The sentiment runs, as the scorecard reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from probebook.storage.runs import Run, RunError, load_run
from probebook_book.chapters.sentiment.comparisons import Scores
from probebook_book.chapters.sentiment.records import PREDICTIONS


class Models:
    """The pretrained model, and any random ones, on the same test reviews."""

    def __init__(self, runs: Mapping[str, Run], columns: str = "layer") -> None:
        wanted = f"^(id|label|film|{columns})"
        tables = {name: run.table(PREDICTIONS).filter(regex=wanted) for name, run in runs.items()}
        if not all(table["id"].equals(tables["pretrained"]["id"]) for table in tables.values()):
            raise RunError(f"The runs {', '.join(runs)} were not scored on the same reviews.")
        self.runs, self.random = runs, [name for name in runs if name != "pretrained"]
        self.settings = runs["pretrained"].config["settings"]
        joined = pd.concat(tables, names=["backbone"]).copy().reset_index(0)
        self.scores = Scores(joined, self.settings["seed"])

    def as_posted(self, layer: int) -> np.ndarray:
        """The post's protocol: the share of the bootstrap fits at one C that get each review right.

        There is a row for each random model, or for the pretrained one if it stands alone.
        """
        names = self.random or ["pretrained"]
        return np.array([self.scores.refits(name, layer).mean(axis=0) for name in names])


@dataclass(frozen=True)
class Language:
    """The pretrained model: alone, with several random ones at layer 0, and with one in full."""

    pretrained: Models
    layer0: Models
    full: Models


def load_language(data: Path) -> Language:
    """Open the sentiment runs."""
    pretrained = {"pretrained": load_run(data / "sentiment-imdb-pretrained")}
    folders = sorted((data / "sentiment-imdb-layer0").glob("random-*"))
    return Language(
        Models(pretrained),
        Models(pretrained | {each.name: load_run(each) for each in folders}, columns=r"layer0\."),
        Models(pretrained | {"random": load_run(data / "sentiment-imdb-random")}),
    )
