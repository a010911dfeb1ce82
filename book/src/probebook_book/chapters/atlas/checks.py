"""Check an atlas: its audits against their answers and its files, and a sample from raw text."""

import tempfile
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from probebook import audit, scan
from probebook.auditing.fitting.crossfit import KINDS
from probebook.auditing.scores import new_scorer
from probebook.auditing.verdicts import decide, is_widened
from probebook.metrics.intervals import as_columns
from probebook.storage.runs import Run
from probebook_book.chapters.atlas import records
from probebook_book.chapters.atlas.baseline import tfidf_answers
from probebook_book.chapters.atlas.concepts import chosen_concepts
from probebook_book.chapters.atlas.records import KEYS
from probebook_book.chapters.atlas.samples import Sample, draw
from probebook_book.chapters.atlas.settings import AtlasSettings
from probebook_book.datasets.fetch import DataError
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.checking.findings import Finding, Unavailable, attempt
from probebook_book.runner.checking.tables import Tolerance, differences

# So many audits are done again, among the concepts whose sample has at most so many characters.
REDONE, SHORT = 2, 40_000
# Another processor rounds otherwise, and may then choose a neighbouring penalty in some fold.
_DRIFT = Tolerance(0.04)


def check(run: Run, name: str, rng: np.random.Generator) -> Iterator[Finding]:
    """The findings on the run."""
    samples = cache(partial(_samples, run))
    claim = "every audit's accuracies, gain and verdict follow from its stored answers"
    yield attempt(name, claim, lambda: _audits(run, name))
    claim = "every concept is audited in every model, where its scan had the least validation loss"
    yield attempt(name, claim, lambda: _choices(run, name))
    claim = "the concepts' sizes and the audited texts' labels are those of the files"
    yield attempt(name, claim, lambda: _labels(run, name, samples()))
    claim = f"{REDONE} random audits of short texts come out alike, with their scans and baselines"
    yield attempt(name, claim, lambda: _redone(run, name, samples(), rng))
    yield Finding("limit", name, "the other audits and scans, and the repeats of a `nonlinear`")


def _samples(run: Run) -> dict[str, Sample]:
    settings = AtlasSettings.of(run)
    try:
        return {each.name: draw(each, settings, False) for each in chosen_concepts(settings)}
    except DataError as error:
        raise Unavailable(f"{error} Set PROBEBOOK_DATA to a folder with concepts/.") from error


def _audits(run: Run, name: str) -> Iterator[str]:
    audits, arrays, rows = records.table(run, records.AUDITS), run.arrays(records.ANSWERS), []
    stored: list[Any] = audits.to_dict("records")
    for row in stored:
        said = records.answers(arrays, row["concept"], row["model"])
        said = {key: each[said["scored"]].to_numpy(int) for key, each in said.items()}
        scorer, paired = (
            new_scorer(said["label"], said["unit"], widened) for widened in (True, is_widened(row))
        )
        for head in KINDS:
            row |= as_columns(head, scorer.score(said[head]))
        row |= as_columns("gap", paired.gain(said["nonlinear"], said["linear"]))
        row["control_failed"] = row["reach"] == 0
        rows.append(row | {"verdict": decide(row, run.config["settings"]["margin"])})
    yield from differences(f"{name}/{records.AUDITS}", audits, pd.DataFrame(rows))


def _choices(run: Run, name: str) -> Iterator[str]:
    audits, scans = (records.table(run, file) for file in (records.AUDITS, records.SCANS))
    concepts, models = run.config["data"], run.config["settings"]["models"]
    expected = pd.DataFrame([(c, model) for model in models for c in concepts], columns=KEYS)
    yield from differences(f"{name}/{records.AUDITS}", audits[KEYS], expected)
    least = scans.groupby(KEYS)["validation_loss"].transform("min")
    chosen = audits.merge(scans[scans["validation_loss"] == least], how="left")
    for row in chosen[chosen["score"].isna()].itertuples():
        yield f"{name}/{records.AUDITS}: {row.concept} in {row.model} is not at its scan's choice"
    repeated = records.table(run, records.REPEATS)[KEYS]
    nonlinear = audits[audits["verdict"] == "nonlinear"][KEYS].reset_index(drop=True)
    yield from differences(f"{name}/{records.REPEATS}", repeated, nonlinear)


def _labels(run: Run, name: str, samples: dict[str, Sample]) -> Iterator[str]:
    described = [records.of_sample(sample)[records.CONCEPTS] for sample in samples.values()]
    stored, expected = records.table(run, records.CONCEPTS), pd.concat(described, ignore_index=True)
    yield from differences(f"{name}/{records.CONCEPTS}", stored, expected)
    arrays = run.arrays(records.ANSWERS)
    for concept, model in records.table(run, records.AUDITS)[KEYS].to_numpy():
        labels = records.answers(arrays, concept, model)["label"]
        if not np.array_equal(labels, samples[concept].audit.y):
            yield f"{name}/{records.ANSWERS}: {concept} in {model} has other labels than its file"


def _redone(
    run: Run, name: str, samples: dict[str, Sample], rng: np.random.Generator
) -> Iterator[str]:
    def characters(concept: str) -> int:
        return sum(map(len, samples[concept].scan.texts + samples[concept].audit.texts))

    audits = records.table(run, records.AUDITS)
    short = audits[audits["concept"].map(characters) <= SHORT]
    for _, row in short.sample(REDONE, random_state=rng).iterrows():
        yield from _done_again(run, name, samples[row["concept"]], row)


def _done_again(run: Run, name: str, sample: Sample, row: pd.Series) -> Iterator[str]:
    """The audit keeps to the stored layer, as rounding may tip a close choice."""
    model, pooling, layer = row["model"], row["pooling"], row["layer"]
    page = _page(run, model)
    settings = page["settings"]

    def compared(file: str, found: pd.DataFrame) -> Iterator[str]:
        stored = records.table(run, file)
        stored = stored[(stored[KEYS] == row[KEYS]).all(axis=1)][[*KEYS, *found]]
        found = found.assign(**row[KEYS])[[*KEYS, *found]]
        tolerances = dict.fromkeys(found.select_dtypes("float"), _DRIFT)
        return differences(f"{name}/{file}", stored, found, tolerances)

    scanned = page["features"](sample.scan.texts, model, pooling=settings.poolings)
    cells = scan(scanned, sample.scan.y, sample.scan.groups, seed=settings.seed).table
    yield from compared(records.SCANS, cells[["score", "validation_loss"]])

    texts, y, groups = sample.audit
    Z = page["features"](texts, model, pooling=pooling, layers=[layer])[:, 0]
    result = audit(Z, y, groups, margin=settings.margin, seed=settings.seed)
    yield from compared(records.AUDITS, result.verdicts[:1][[*KINDS, "linear_auroc"]])
    stored = records.answers(run.arrays(records.ANSWERS), *row[KEYS])["tfidf"]
    ours, theirs = np.mean(tfidf_answers(texts, result.plan) == y), np.mean(stored == y)
    if abs(ours - theirs) > _DRIFT.absolute:
        place = f"{name}/{records.ANSWERS}: TF-IDF on {row['concept']}"
        yield f"{place} scores {theirs:.3f}, recomputed {ours:.3f}"

    both = np.concatenate([scanned[pooling][:, layer], Z])
    splits = [page["split_both_ways"](both, sample, number) for number in range(settings.draws)]
    yield from compared(records.SPLITS, pd.DataFrame(splits))


def _page(run: Run, model: str) -> dict[str, Any]:
    """The names that the chapter's cells define, for this model alone."""
    from probebook.backbones.loading import ModelError

    given = run.config["settings"] | {"models": [model], "recompute": True, "device": "cpu"}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            page = run_visible_cells("atlas", "split_both_ways", **given, out_dir=scratch)
    except ModelError as error:
        raise Unavailable(str(error)) from error
    now, then = (each.config["model"][model] for each in (page["runs"][0], run))
    if now != then:
        raise Unavailable(f"{model} is read as {now} here, but the run had {then}.")
    return page
