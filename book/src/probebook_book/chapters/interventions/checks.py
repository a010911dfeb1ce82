"""Check the interventions run: its labels, some of its answers, and a few of its trials."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

from probebook.interventions.result import ANSWERS, ERASERS, Intervention
from probebook.storage.runs import Run
from probebook_book.chapters.interventions import records
from probebook_book.chapters.interventions.kinds import KINDS
from probebook_book.chapters.interventions.sentences import load_sentences
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.chapters.interventions.trials import WARNINGS, trial
from probebook_book.datasets.fetch import DataError
from probebook_book.runner.checking import sampling
from probebook_book.runner.checking.boundary import disagreements
from probebook_book.runner.checking.findings import Finding, Unavailable, attempt
from probebook_book.runner.checking.tables import Tolerance, as_stored, differences

RANDOM, CHANGED, TRIALS = 8, 4, 3
LOGIT_TOLERANCE = 0.1  # The run may be in bfloat16, and the check is in float32.
_ACCURACY = Tolerance(0.04, 0)  # Another processor may tip a probe's choice of penalty.


def check(run: Run, name: str, rng: np.random.Generator) -> Iterator[Finding]:
    """The findings on the run."""
    settings = InterventionsSettings.of(run)
    results, sentences = records.results_of(run), cache(partial(_at_hand, settings))
    claim = "no trial is missing"
    yield attempt(name, claim, lambda: _missing(run, name, settings))
    claim = "the scored sentences, their labels and their concepts are those of SST's test part"
    yield attempt(name, claim, lambda: _labels(name, results, sentences()))
    claim = (
        f"both models give their answers, unedited and with each eraser, on {RANDOM} random "
        "sentences and on some that erasure changes"
    )
    yield attempt(name, claim, lambda: _answers(name, results, sentences(), rng))
    claim = f"{TRIALS} random trials on constructed networks, done again, give their rows"
    yield attempt(name, claim, lambda: _again(run, name, settings, rng))
    limit = "fitting the erasers; the controls, the probes' guesses, steering, and the other trials"
    yield Finding("limit", name, limit)


def _at_hand(settings: InterventionsSettings) -> pd.DataFrame:
    try:
        return load_sentences(settings, download=False)
    except DataError as error:
        raise Unavailable(f"{error} Set PROBEBOOK_DATA to a folder that holds sst/.") from error


def _missing(run: Run, name: str, settings: InterventionsSettings) -> Iterator[str]:
    trials = run.table(records.TRIALS)
    for kind in KINDS:
        count = settings.main_draws if KINDS[kind].main else settings.other_draws
        if list(trials["draw"][trials["kind"] == kind]) != list(range(count)):
            yield f"{name}/{records.TRIALS} does not hold the draws 0 to {count - 1} of {kind}"


def _labels(name: str, results: records.Results, sentences: pd.DataFrame) -> Iterator[str]:
    test = sentences[sentences["split"] == "test"]
    for (model, concept), result in results.items():
        file, answers = f"{name}/{model}-{concept}/{ANSWERS}", result.tables["answers"]
        for layer in result.run.config["settings"]["layers"]:
            scored = answers.loc[answers["layer"] == layer, ["row", "concept", "label", "group"]]
            if set(test["text"]) != set(sentences["text"].reindex(scored["row"])):
                yield f"{file} does not score SST's test sentences at layer {layer}"
            source = test.reindex(scored["row"].unique())
            expected = {
                "row": source.index,
                "concept": source[concept],
                "label": source["sentiment"],
            }
            yield from differences(file, scored, pd.DataFrame(expected | {"group": source.index}))


def _answers(
    name: str, results: records.Results, sentences: pd.DataFrame, rng: np.random.Generator
) -> Iterator[str]:
    from probebook.backbones.loading import ModelError
    from probebook.interventions.replay import open_network, replay

    for model in records.MODELS:
        try:
            network = open_network(results[model, records.CONCEPTS[0]].run)
        except ModelError as error:
            raise Unavailable(str(error)) from error
        for concept in records.CONCEPTS:
            result, file = results[model, concept], f"{name}/{model}-{concept}/{ANSWERS}"
            sample = _sample(result, rng)
            texts = sentences["text"][sample["row"].unique()].tolist()
            unedited, erased = replay(
                network, texts, result.run.arrays(ERASERS), sample["layer"].unique()
            )
            for layer, rows in sample.groupby("layer"):
                for column, scores in (("unedited", unedited), ("erased", erased[layer])):
                    yield from disagreements(file, rows, column, scores, LOGIT_TOLERANCE, 0.5)


def _sample(result: Intervention, rng: np.random.Generator) -> pd.DataFrame:
    """A forged cost would lie among the answers that erasure is said to change."""
    answers = result.tables["answers"]
    everyone, changed = (
        each["row"].unique() for each in (answers, answers.query("erased != unedited"))
    )
    rows = [*everyone[sampling.uniform(len(everyone), RANDOM, rng)]]
    rows += [*changed[sampling.uniform(len(changed), CHANGED, rng)]]
    return answers[answers["row"].isin(rows)]


def _again(
    run: Run, name: str, settings: InterventionsSettings, rng: np.random.Generator
) -> Iterator[str]:
    sample = run.table(records.TRIALS).sample(TRIALS, random_state=rng)
    fresh = [
        trial(kind, draw, settings.margin, settings.seed)
        for kind, draw in zip(sample["kind"], sample["draw"], strict=True)
    ]
    tolerances = dict.fromkeys(("unedited", "cost", "before", "after"), _ACCURACY)
    file, following = f"{name}/{records.TRIALS}", ("verdict", *WARNINGS)
    yield from differences(file, sample, as_stored(pd.DataFrame(fresh)), tolerances, following)
