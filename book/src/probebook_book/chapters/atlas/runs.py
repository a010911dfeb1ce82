"""Open the atlas's run, and one more for the models that a reader adds to it."""

import pandas as pd

from probebook.storage.runs import new_run
from probebook_book.chapters.atlas import records
from probebook_book.chapters.atlas.concepts import Concept
from probebook_book.chapters.atlas.samples import draw
from probebook_book.chapters.atlas.settings import AtlasSettings
from probebook_book.runner.steps import ChapterRun


def open_runs(settings: AtlasSettings, concepts: list[Concept]) -> list[ChapterRun]:
    """One for ``models``, and one for any ``add_models``. A bad file or model is refused now."""
    runs = []
    for models in filter(None, (settings.models, settings.add_models)):
        recorded = settings.recorded() | {"models": list(models)}
        steps = {"cheap": ["describe"], "parallel": ["probe_concept"], "jobs": settings.jobs}
        runs.append(run := settings.open_run(recorded, **steps))
        if run.fresh:
            run.config["model"] = _described(models, settings)
            run.config["data"] = {concept.name: concept.sha256 for concept in concepts}
    return runs


def joined(runs: list[ChapterRun], settings: AtlasSettings) -> ChapterRun:
    """A run with the records of all the models."""
    if len(runs) == 1:
        return runs[0]
    models = [model for run in runs for model in run.config["settings"]["models"]]
    whole = settings.with_steps(new_run(settings.chapter, settings.recorded() | {"models": models}))
    whole.put_table(records.CONCEPTS, runs[0].table(records.CONCEPTS, as_text=True))
    for file in (records.SCANS, records.AUDITS, records.SPLITS, records.REPEATS):
        whole.put_table(file, pd.concat([run.table(file, as_text=True) for run in runs]))
    book, added = runs
    whole.put_arrays(records.ANSWERS, book.arrays(records.ANSWERS) | added.arrays(records.ANSWERS))
    whole.config["model"] = book.config["model"] | added.config["model"]
    whole.config |= {name: added.config[name] for name in ("data", "seconds")}
    return whole


def notes_on_files(concepts: list[Concept], settings: AtlasSettings) -> list[tuple[str, str]]:
    """What the reader of a user's own files remarks on each."""
    own = (concept for concept in concepts if concept.file)
    return [(each.name, note) for each in own for note in draw(each, settings).notes]


def _described(models: tuple[str, ...], settings: AtlasSettings) -> dict[str, dict[str, str]]:
    from probebook.backbones.precision import usable_precision
    from probebook.backbones.text_model import open_model

    precision = usable_precision(settings.precision, settings.device, settings.scheduler)
    return {
        name: {"revision": open_model(name).revision, "precision": precision} for name in models
    }
