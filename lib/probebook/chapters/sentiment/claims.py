"""The rows for "Probing Sentiment in Frozen DistilBERT"."""

from collections.abc import Iterator
from dataclasses import replace
from math import comb
from pathlib import Path

import numpy as np

from probebook.chapters.scoring.quoted import printed, stated
from probebook.chapters.scoring.rows import Claim, Number, Row
from probebook.chapters.scoring.rules import MARGIN, above, below, compare, differs, every, fact
from probebook.chapters.sentiment.evidence import Contrast, Language, load_language
from probebook.chapters.sentiment.formula import formula_error
from probebook.metrics.intervals import Estimate
from probebook.metrics.paired import PairedTest, paired_test

VECTORS = "sentiment#one-vector-for-each-review-and-layer"
AS_POSTED = "sentiment#the-posts-protocol"
STRICT = "sentiment#the-strict-protocol"
RANDOM = "sentiment#is-one-random-model-enough"
POOLING = "sentiment#does-the-pooling-matter"
FORMULA = "sentiment#why-a-random-model-reads-sentiment-at-all"
CHANCE, LAST = 0.5, 6
# Features are float32, so vectors that are equal in theory may differ by this much.
ROUNDOFF = 1e-5


def rows(data: Path) -> Iterator[Row]:
    """The post's numbers and claims."""
    study, prose = load_language(data), stated(data, "sentiment")
    table = printed(data, "sentiment")
    post = {(weights, int(layer)): text for weights, layer, text in table.to_numpy()}
    yield from _pretrained(study, post)
    yield from _random(study, post, prose)
    yield from _layer0(study)
    yield from _limitations(study)
    yield from _setup(study, prose)
    references = printed(data, "sentiment_references").set_index("method")["accuracy"]
    name = "Fine-tuned accuracy behind the dashed line, as the DistilBERT paper gives it"
    remark = "The book fine-tunes no model."
    yield Row(AS_POSTED, Number(name, references["fine-tuned DistilBERT"], "share", None, remark))


def _gain(test: PairedTest) -> Estimate:
    return Estimate(test.delta, test.low, test.high)


def _accuracy(layer: int) -> Contrast:
    return lambda score, model: score(model, layer)


def _lead(layer: int) -> Contrast:
    return lambda score, model: score("pretrained", layer) - score(model, layer)


def _loss(layer: int) -> Contrast:
    return lambda score, model: score(model, 0) - score(model, layer)


def _widening(layer: int) -> Contrast:
    return lambda score, model: _lead(layer)(score, model) - _lead(0)(score, model)


def _pretrained(study: Language, post: dict[tuple[str, int], str]) -> Iterator[Row]:
    def number(layer: int) -> Number:
        mean = study.pretrained.as_posted(_accuracy(layer))
        name = f"Pretrained accuracy, layer {layer}"
        return compare(name, post["pretrained", layer], "share", mean.value, mean.error)

    scores = study.pretrained.scores
    first, last = (scores.correct("pretrained", layer, "own") for layer in (0, LAST))
    text, score = (
        "A line reads sentiment from the last layer",
        Estimate(*scores.mean(last).values()),
    )
    yield Row(STRICT, number(LAST), Claim(text, above(score, CHANCE), "Accuracy", score, ".1%"))

    rise, measure = _gain(scores.test(last, first)), f"Layer {LAST} minus layer 0"
    text = "The pretrained model reads better with depth"
    yield Row(STRICT, number(0), Claim(text, above(rise), measure, rise, "points"))


def _random(
    study: Language, post: dict[tuple[str, int], str], prose: dict[str, str]
) -> Iterator[Row]:
    def number(name: str, text: str, contrast: Contrast, deep: bool, layers: int = 1) -> Number:
        mean = (study.full if deep else study.layer0).as_posted(contrast)
        seeds = replace(posted, sd=posted.sd * layers**0.5, averaged=len(mean.models))
        return compare(name, text, "random model", mean.value, mean.error, seeds=seeds)

    def claim(text: str, measure: str, contrasts: list[Contrast], layers: int = 1) -> Claim:
        """That each contrast is positive. The smallest is shown."""
        # One model goes through all layers, so it borrows the spread of those at layer 0.
        lent = replace(strict, sd=strict.sd * layers**0.5, averaged=1)
        values = [study.full.strictly(contrast).interval(lent) for contrast in contrasts]
        least = min(values, key=lambda each: each.low)
        return Claim(text, every(*map(above, values)), measure, least, "points")

    posted, first = (
        study.layer0.as_posted(_accuracy(0)).seeds(),
        study.layer0.strictly(_accuracy(0)),
    )
    strict, over = first.seeds(), f"over {len(first.models)} random models"
    text, score = "Random embeddings already carry sentiment", first.interval(strict)
    yield Row(
        RANDOM,
        number("Random accuracy, layer 0", post["random", 0], _accuracy(0), deep=False),
        Claim(text, above(score, CHANCE), f"Accuracy {over}", score, ".1%"),
    )
    text, lead = "Pretraining helps at layer 0", study.layer0.strictly(_lead(0)).interval(strict)
    yield Row(
        RANDOM,
        number("Lead of pretraining, layer 0", prose["lead at first layer"], _lead(0), deep=False),
        Claim(text, above(lead), f"Lead {over}", lead, "points"),
    )
    name = f"Random accuracy, layer {LAST}"
    yield Row(AS_POSTED, number(name, post["random", LAST], _accuracy(LAST), deep=True))

    leads = [_lead(layer) for layer in range(LAST + 1)]
    name = f"Lead of pretraining, layer {LAST}"
    yield Row(
        STRICT,
        number(name, prose["lead at last layer"], _lead(LAST), deep=True),
        claim("Pretraining helps at every layer", "Least certain lead", leads),
    )
    name = f"Accuracy that the random model loses by layer {LAST}"
    yield Row(
        STRICT,
        number(name, prose["random loss"], _loss(LAST), deep=True, layers=2),
        claim("Untrained blocks make sentiment harder to read", "Loss", [_loss(LAST)], layers=2),
    )
    text, measure = "The lead of pretraining grows with depth", f"Growth by layer {LAST}"
    yield Row(STRICT, claim=claim(text, measure, [_widening(LAST)], layers=2))


def _layer0(study: Language) -> Iterator[Row]:
    run = study.pretrained.runs["pretrained"]
    widest = run.table("pooling.csv").query("pooling == 'first' and layer == 0")["spread"].item()
    text = "At layer 0 the [CLS] vector is the same for every review"
    measure = "Widest range of a feature"
    yield Row(POOLING, claim=Claim(text, fact(widest < ROUNDOFF), measure, widest, ".2g"))

    run = study.full.runs["random"]
    bags = run.table("bag_of_words.csv.gz").assign(backbone="")
    errors = formula_error(bags, run.config["settings"]["seed"]).set_index("quantity")
    missed, order = (Estimate(*errors.loc[name, "share":]) for name in ("formula", "order"))
    text = "The layer-0 logit is exactly cᵀEw/T, up to a constant"
    measure = "Variance that the rescaled formula leaves unexplained"
    yield Row(FORMULA, claim=Claim(text, below(missed, ROUNDOFF), measure, missed, ".1%"))
    text, measure = "The layer-0 probe acts as a bag of words", "Variance due to word order"
    yield Row(FORMULA, claim=Claim(text, below(order, MARGIN), measure, order, ".2%"))


def _limitations(study: Language) -> Iterator[Row]:
    scores, run = study.pretrained.scores, study.pretrained.runs["pretrained"]
    test = scores.test(*(scores.correct("pretrained", LAST, fit) for fit in ("max", "own")))
    text, gap = "The result depends on the pooling", _gain(test)
    measure = f"Maximum minus mean, at layer {LAST}"
    yield Row(POOLING, claim=Claim(text, differs(gap), measure, gap, "points"))

    votes = run.table("variations.csv.gz")
    by_c = (
        votes.filter(like=f"layer{LAST}.standardised=")
        / study.pretrained.settings["bootstrap_fits"]
    )
    more_right = (by_c.iloc[:, -1] - by_c.iloc[:, 0]) * (2 * votes["label"] - 1)
    text = "The result depends on the regularisation"
    gap = Estimate(*scores.mean(more_right.to_numpy()).values())
    measure = f"Largest C minus smallest, at layer {LAST}"
    yield Row(AS_POSTED, claim=Claim(text, differs(gap), measure, gap, "points"))

    text = "The result depends on the distribution of the inputs"
    yield Row(VECTORS, claim=Claim(text, "untested", remark="The book probes IMDB only."))

    scores, names = study.layer0.scores, study.layer0.random
    worst, *_, best = sorted((scores.correct(name, 0, "own") for name in names), key=np.sum)
    level = 1 - 0.05 / comb(len(names), 2)
    gap = _gain(paired_test(best, worst, scores.films, level=level, seed=scores.seed))
    text = "One random model does not settle the baseline"
    measure = f"Best minus worst of {len(names)} at layer 0"
    remark = "The interval is widened for the choice of that pair."
    yield Row(RANDOM, claim=Claim(text, differs(gap), measure, gap, "points", remark))


def _setup(study: Language, prose: dict[str, str]) -> Iterator[Row]:
    run = study.pretrained.runs["pretrained"]
    reviews = run.table("reviews.csv").set_index("split")
    for key, name, ours in (
        ("representations", "Representations", run.table("tuning.csv")["layer"].nunique()),
        (
            "width",
            "Width of a representation",
            run.arrays("probes.safetensors")["layer0.mean"].size,
        ),
        ("train reviews", "Training reviews", reviews.loc["train", "reviews"]),
        ("test reviews", "Test reviews", reviews.loc["test", "reviews"]),
    ):
        yield Row(VECTORS, compare(name, prose[key], "exact", ours))
    share = max(reviews["positive"], key=lambda each: abs(each - CHANCE))
    claim = Claim(
        "Both splits are balanced", fact(share == CHANCE), "Share of positive reviews", share, ".1%"
    )
    yield Row(VECTORS, claim=claim)
