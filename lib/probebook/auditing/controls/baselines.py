"""Linear baselines that need no trained model. Each gives held-out answers on the audit's folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_sample_weight

from probebook.auditing.controls.subsample import subsample
from probebook.auditing.features.layers import Material
from probebook.auditing.features.recipe import pick_examples
from probebook.auditing.fitting.crossfit import OVERALL, CrossFit, cross_fit
from probebook.auditing.fitting.workers import Workers
from probebook.auditing.scores import scorer_of
from probebook.auditing.splits.folds import Plan
from probebook.inputs.examples import Examples
from probebook.metrics.intervals import as_columns
from probebook.probes.lexical import fit_lexical

if TYPE_CHECKING:
    from probebook.auditing.features.encoder import Encoder

TFIDF_C = (1, 10, 100)


@dataclass(frozen=True)
class Baseline:
    """A baseline's ``answers``, and those of the trained model's linear ``probe`` on equal terms.

    Both have an entry for each row of the ``plan``, and these are the audit's ``rows``.
    """

    rows: np.ndarray
    plan: Plan
    answers: np.ndarray
    probe: np.ndarray


def random_model(
    material: Material, examples: Examples, plan: Plan, seed: int, workers: Workers
) -> Baseline:
    """The linear probe at the best layer of an untrained copy of the model, on a subsample.

    A probe learns less from fewer examples, so the trained model's is fitted again on the same.
    """
    assert material.encoder is not None
    rows, part = subsample(examples, plan, seed)

    def answers(Z: np.ndarray) -> np.ndarray:
        fits = cross_fit(Z, part, seed, ["linear"], workers)
        return part.answers(fits.outputs[OVERALL, "linear"])

    encoder = material.encoder.untrained(seed)
    untrained = encoder.features(pick_examples(examples, rows), material.layers)[0]
    return Baseline(rows, part, answers(untrained), answers(material.Z[rows]))


def lexical(
    encoder: "Encoder", examples: Examples, plan: Plan, fits: CrossFit
) -> dict[str, Baseline]:
    """Texts get ``tfidf``, and words ``word_form``. Both are cheap, and use every example."""
    found = {}
    if examples.texts is not None:
        found["tfidf"] = _tfidf(_counted_tokens(encoder, examples), plan)
    if examples.sentences is not None:
        forms = np.array([word for words in examples.sentences for word in words], dtype=object)
        found["word_form"] = _by_form(forms[examples.positions], plan)
    rows, probe = np.arange(len(plan.codes)), plan.answers(fits.outputs[OVERALL, "linear"])
    return {name: Baseline(rows, plan, answers, probe) for name, answers in found.items()}


def baseline_table(baselines: Mapping[str, Baseline]) -> pd.DataFrame:
    """Each baseline's score, the linear probe's on the same ``examples``, and its paired gain."""
    rows = []
    for name, each in baselines.items():
        scorer = scorer_of(each.plan)
        theirs, ours = each.answers[each.plan.scored], each.probe[each.plan.scored]
        rows.append(
            {"baseline": name}
            | as_columns(scorer.metric.column, scorer.score(theirs))
            | as_columns("gain", scorer.gain(ours, theirs))
            | dict(scorer.metric.tag)
            | as_columns("probe", scorer.score(ours))
            | {"examples": len(each.rows)}
        )
    return pd.DataFrame(rows)


def answers_of(baselines: Mapping[str, Baseline]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Rows and their answers, by name. ``trained_weights`` are set against ``random_weights``."""
    found = {name: (each.rows, each.answers) for name, each in baselines.items()}
    if untrained := baselines.get("random_weights"):
        found["trained_weights"] = untrained.rows, untrained.probe
    return found


def _counted_tokens(encoder: "Encoder", examples: Examples) -> list[list[list[int]]]:
    """Each text's tokens. Of a span or a role: the pooled ones, and all that they can depend on.

    Counting the whole text would hide which part is meant, and counting the part alone would hide
    its context. A decoder's states know nothing of later tokens, so neither may the baseline.
    """
    from probebook.backbones.passages import passages

    found = passages(examples.texts or [], encoder, examples.spans)
    if encoder.recipe.tokens is None:
        return [[each.ids for each in found]]
    pooled = [[each.ids[position] for position in each.chosen] for each in found]
    causal = encoder.model.is_causal
    return [pooled, [each.ids[: each.chosen[-1] + 1] if causal else each.ids for each in found]]


def _weighted_counts(tokens: list[list[int]]) -> Any:
    """The tokens are counted once, so a document is its row. Each fit learns its own weights."""
    counts = CountVectorizer(analyzer=list).fit_transform(tokens)
    count = FunctionTransformer(lambda rows: counts[rows])
    return make_pipeline(count, TfidfTransformer(sublinear_tf=True))


def _tfidf(counted: list[list[list[int]]], plan: Plan) -> np.ndarray:
    """Each count is scaled on its own, lest a long context drown a short span."""
    vectorizer, answers = make_union(*map(_weighted_counts, counted)), np.zeros_like(plan.truth)
    for fold in plan.folds:
        rows = np.union1d(fold.train, fold.validation)
        held, refit = np.isin(rows, fold.validation), np.isin(rows, fold.train)
        known, new = rows.tolist(), fold.test.tolist()
        _, answers[fold.test] = fit_lexical(
            vectorizer, known, plan.truth[rows], held, new, TFIDF_C, balanced=True, refit=refit
        )
    return answers


def _by_form(forms: np.ndarray, plan: Plan) -> np.ndarray:
    """The class that a form is most typical of, with classes weighed alike as in the score.

    A new form gets the answer of the forms that were seen once.
    """
    answers = np.zeros_like(plan.codes)
    for fold in plan.folds:
        seen, codes = pd.Series(forms[fold.train]), plan.codes[fold.train]
        weights = compute_sample_weight("balanced", codes)
        votes = np.eye(len(plan.classes))[codes] * weights[:, None]
        best = pd.DataFrame(votes).groupby(seen).sum().idxmax(axis=1)
        rare = votes[~seen.duplicated(keep=False).to_numpy()].sum(axis=0).argmax()
        answers[fold.test] = best.reindex(forms[fold.test], fill_value=rare)
    return answers
