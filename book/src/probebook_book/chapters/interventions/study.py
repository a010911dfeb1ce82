"""The chapter's two costly steps. Each is loaded from a committed run, or computed piece by piece.

A finished piece waits in the cache until the whole run is saved, so an interrupted run resumes.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import pandas as pd
from tqdm import tqdm

from probebook.interventions.result import RECORDS, Intervention
from probebook.storage.runs import Run, new_run
from probebook_book.chapters.interventions.kinds import KINDS
from probebook_book.chapters.interventions.sentences import load_sentences
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.chapters.interventions.trials import run_trials
from probebook_book.runner.pieces import Pieces, fingerprint

MODELS, CONCEPTS = ("pretrained", "finetuned"), ("sentiment", "length")
TRIALS = "trials.csv"
Results = dict[tuple[str, str], Intervention]
Ask = Callable[[pd.DataFrame, str, str], Intervention]


class Study:
    """Keeps the records of both steps in one ``run``."""

    def __init__(self, settings: InterventionsSettings) -> None:
        self.settings, self.run = settings, settings.open_run(settings.recorded())
        self.pieces = Pieces(self.run)

    def ask_each(self, ask: Ask) -> Results:
        """``ask(sentences, model, concept)`` for both models and both concepts."""
        if self.run.fresh:
            sentences = load_sentences(self.settings)
            key = self.settings.model_dump(mode="json", exclude={"main_draws", "other_draws"})
            key["ask"] = fingerprint(ask.__code__)

            def compute(model: str, concept: str) -> Run:
                return ask(sentences, model, concept).run

            for model, concept in tqdm(list(product(MODELS, CONCEPTS)), "Erasing"):
                name = f"{model}-{concept}"
                piece = self.pieces.get(name, key, partial(compute, model, concept))
                self.run.files |= {f"{name}/{file}": piece.files[file] for file in RECORDS}
                about = {
                    part: piece.config[part] for part in ("settings", "data", "model", "notes")
                }
                self.run.config.setdefault("questions", {})[name] = about
        return results_of(self.run)

    def calibrate(self) -> pd.DataFrame:
        """A row for each trial on a constructed network."""
        if self.run.fresh:
            tables = []
            for name in tqdm(KINDS, "Calibrating"):
                draws = draws_of(name, self.settings)
                key = {"draws": draws, "margin": self.settings.margin, "seed": self.settings.seed}
                piece = self.pieces.get(f"trials-{name}", key, partial(self._trials, name, draws))
                tables.append(piece.table(TRIALS))
            self.run.put_table(TRIALS, pd.concat(tables))
        return self.run.table(TRIALS)

    def _trials(self, name: str, draws: int) -> Run:
        run = new_run("trials", {})
        run.put_table(
            TRIALS, run_trials(name, range(draws), self.settings.margin, self.settings.seed)
        )
        return run


def draws_of(kind: str, settings: InterventionsSettings) -> int:
    """How many trials one of ``KINDS`` gets."""
    return settings.main_draws if KINDS[kind].main else settings.other_draws


def results_of(run: Run) -> Results:
    """The four interventions whose records the chapter's run holds, by model and concept."""
    results = {}
    for model, concept in product(MODELS, CONCEPTS):
        name = f"{model}-{concept}"
        records = {file: run.files[f"{name}/{file}"] for file in RECORDS}
        config = run.config | run.config["questions"][name] | {"chapter": "intervention"}
        results[model, concept] = Intervention(Run(config, records))
    return results


def stacked(results: Results, table: str) -> pd.DataFrame:
    """One of the results' tables for all of them, after the columns ``model`` and ``concept``."""
    tables = {key: result.tables[table] for key, result in results.items()}
    return (
        pd.concat(tables, names=["model", "concept", None])
        .reset_index([0, 1])
        .reset_index(drop=True)
    )
