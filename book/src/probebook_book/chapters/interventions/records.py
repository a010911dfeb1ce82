"""How the four interventions lie within the chapter's run, and how they are read again."""

from itertools import product
from typing import Any

import pandas as pd

from probebook.interventions.result import (
    ANSWERS,
    COUNTS,
    ERASERS,
    RECORDS,
    RESPONSES,
    Intervention,
)
from probebook.storage import sealed
from probebook.storage.runs import CONFIG, Run
from probebook_book.chapters.interventions.sentences import load_sentences
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.runner.records import Record

MODELS, CONCEPTS = ("pretrained", "finetuned"), ("sentiment", "length")
TRIALS = "trials.csv"
Results = dict[tuple[str, str], Intervention]


def describe_inputs(settings: InterventionsSettings) -> dict[str, Any]:
    """The entries of ``config.json`` that keep a stopped run from resuming on other inputs."""
    from probebook.backbones.text_model import open_model

    names = {"pretrained": settings.language_model, "finetuned": settings.classifier}
    return {
        "data": {"digest": sealed.key(sentences=load_sentences(settings).to_csv())},
        "model": {model: {"revision": open_model(name).revision} for model, name in names.items()},
    }


def of_intervention(model: str, concept: str, result: Intervention) -> Record:
    """Its records go into a folder of their own, and its description under ``questions``."""
    name, own = f"{model}-{concept}", result.run
    about = {part: own.config[part] for part in ("settings", "data", "model", "notes")}
    return {
        **{
            f"{name}/{file}": own.table(file, as_text=True) for file in (ANSWERS, RESPONSES, COUNTS)
        },
        f"{name}/{ERASERS}": own.arrays(ERASERS),
        CONFIG: {"questions": {name: about}},
    }


def results_of(run: Run) -> Results:
    """The four interventions whose records the chapter's run holds, by model and concept."""
    results, files = {}, run.contents()
    for model, concept in product(MODELS, CONCEPTS):
        name = f"{model}-{concept}"
        records = {file: files[f"{name}/{file}"] for file in RECORDS}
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
