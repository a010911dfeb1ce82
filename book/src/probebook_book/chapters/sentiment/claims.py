"""The rows for "Probing Sentiment in Frozen DistilBERT"."""

from collections.abc import Iterator
from dataclasses import replace
from math import isclose
from pathlib import Path

import numpy as np

from probebook.metrics.intervals import Estimate, bootstrap_mean
from probebook.metrics.paired import paired_test
from probebook.storage.runs import Run, RunError, load_run
from probebook_book.chapters.sentiment import transfer
from probebook_book.chapters.sentiment.choices import best_layer
from probebook_book.chapters.sentiment.evidence import Language, Models, load_language
from probebook_book.chapters.sentiment.formula import formula_error
from probebook_book.chapters.sentiment.records import PREDICTIONS
from probebook_book.reporting.templates import percent, points
from probebook_book.scoring import rules
from probebook_book.scoring.quoted import printed, stated
from probebook_book.scoring.rows import Claim, Judgement, Number, Row
from probebook_book.scoring.rules import (
    MARGIN,
    Outcome,
    above,
    across,
    below,
    compare,
    differs,
    every,
    fact,
    some,
)

AS_POSTED = "sentiment#table-post"
VARIATIONS = "sentiment#figure-variations"
STRICT = "sentiment#figure-strict_curve"
RANDOM = "sentiment#figure-random_models"
POOLING = "sentiment#figure-pooling"
FINETUNED = "sentiment#table-finetuned"
TRANSFER = "sentiment#figure-transfer"
FORMULA = "sentiment#table-formula"
CHANCE, LAST = 0.5, 6
# Features are float32, so vectors that are equal in theory may differ by this much.
ROUNDOFF = 1e-5
# The post's accuracies as it prints them, by weights and layer.
Post = dict[tuple[str, int], str]
# A probe of the strict protocol, by model and layer.
Probe = tuple[str, int]


def rows(data: Path) -> Iterator[Row]:
    """The post's numbers and claims."""
    study, table = load_language(data), printed(data, "sentiment")
    post = {(weights, int(layer)): text for weights, layer, text in table.to_numpy()}
    yield from _pretrained(study, post)
    yield from _random(study, post, stated(data, "sentiment"))
    yield from _layer0(study)
    yield from _limitations(study)
    yield _transfer(data / "sentiment-imdb-transfer" / "pretrained")
    if (folder := data / "sentiment-imdb-finetuned").exists():
        line = printed(data, "sentiment_references").set_index("method")["accuracy"]
        yield _finetuned(study, load_run(folder), float(line["fine-tuned DistilBERT"]))


def _accuracy(models: Models, probe: Probe) -> Estimate:
    return Estimate(*models.scores.mean(models.scores.correct(*probe, "own")).values())


def _gain(models: Models, probe: Probe, baseline: Probe, fit: str = "own") -> Estimate:
    scores = models.scores
    test = scores.test(scores.correct(*probe, fit), scores.correct(*baseline, "own"))
    return Estimate(test.delta, test.low, test.high)


def _pretrained(study: Language, post: Post) -> Iterator[Row]:
    def number(layer: int) -> Number:
        mean, name = study.pretrained.as_posted(layer), f"Pretrained accuracy, layer {layer}"
        return compare(name, post["pretrained", layer], "pretrained model", mean.value, mean.error)

    first, last = (float(post["pretrained", layer]) for layer in (0, LAST))
    score = _accuracy(study.pretrained, ("pretrained", LAST))
    claim = Claim(
        "a linear probe reads sentiment from frozen DistilBERT's last layer",
        Judgement(fact(last > CHANCE + MARGIN), f"Its probe scores {last:.1%}."),
        Judgement(above(score, CHANCE), f"The probe scores {score:.1%}.", score),
        main=True,
    )
    yield Row("Opening", STRICT, number(LAST), claim)

    rise = _gain(study.pretrained, ("pretrained", LAST), ("pretrained", 0))
    claim = Claim(
        "the pretrained model's accuracy rises from the first layer to the last",
        Judgement(fact(last > first), f"It goes from {first:.1%} to {last:.1%}."),
        Judgement(above(rise), f"It changes by {points(rise)} points.", rise),
        main=True,
    )
    yield Row("Results", STRICT, number(0), claim)


def _random(study: Language, post: Post, prose: dict[str, str]) -> Iterator[Row]:
    def number(models: Models, layer: int) -> Number:
        mean, name = models.as_posted(layer), f"Random accuracy, layer {layer}"
        # Only one model goes through all layers, so it borrows the spread of those at layer 0.
        seeds = replace(study.layer0.as_posted(0).seeds(), averaged=len(mean.models))
        return compare(name, post["random", layer], "random model", mean.value, mean.error, seeds)

    def difference(key: str, higher: Probe, lower: Probe) -> Judgement:
        """Whether a difference in the post's prose is that of its figures."""
        said, a, b = float(prose[key]), float(post[higher]), float(post[lower])
        evidence = f"It gives {100 * said:.1f} points, for {a:.1%} against {b:.1%}."
        return Judgement(fact(said > 0 and isclose(said, a - b)), evidence)

    def positive(gain: Estimate) -> Outcome:
        return above(gain), gain.value

    own = float(post["random", 0])
    scores = [_accuracy(study.layer0, (name, 0)) for name in study.layer0.random]
    outcomes = [(above(score, CHANCE), score.value) for score in scores]
    claim = Claim(
        "random embeddings already let a probe read sentiment",
        Judgement(fact(own > CHANCE + MARGIN), f"Its probe scores {own:.1%}."),
        across(outcomes, "random model", "The probes score {}.", percent),
    )
    yield Row("Why random embeddings work", RANDOM, number(study.layer0, 0), claim)

    for models, layer, end, link in (
        (study.layer0, 0, "first", RANDOM),
        (study.full, LAST, "last", STRICT),
    ):
        leads = [_gain(models, ("pretrained", layer), (name, layer)) for name in models.random]
        claim = Claim(
            f"the pretrained model leads the random one at the {end} layer",
            difference(f"lead at {end} layer", ("pretrained", layer), ("random", layer)),
            across(list(map(positive, leads)), "random model", "The lead is {} points.", points),
            main=layer == LAST,
        )
        yield Row("Results", link, claim=claim)

    losses = [_gain(study.full, (name, 0), (name, LAST)) for name in study.full.random]
    claim = Claim(
        "the untrained blocks of its random model lower the accuracy",
        difference("random loss", ("random", 0), ("random", LAST)),
        across(list(map(positive, losses)), "random model", "Layer 0 leads by {} points.", points),
    )
    yield Row("Results", STRICT, claim=claim)
    yield Row("Results", AS_POSTED, number(study.full, LAST))


def _layer0(study: Language) -> Iterator[Row]:
    run = study.pretrained.runs["pretrained"]
    widest = run.table("pooling.csv").query("pooling == 'first' and layer == 0")["spread"].item()
    evidence = f"The widest range of any of its features is {widest:.2g}."
    text = "at layer 0 the [CLS] vector is the same for every review"
    claim = Claim(text, Judgement(fact(widest < ROUNDOFF), evidence, widest))
    yield Row("Experiment", POOLING, claim=claim)

    run = study.full.runs["random"]
    bags = run.table("bag_of_words.csv.gz").assign(backbone="")
    errors = formula_error(bags, run.config["settings"]["seed"]).set_index("quantity")
    missed, order = (Estimate(*errors.loc[name, "share":]) for name in ("formula", "order"))
    explained = Estimate(1 - missed.value, 1 - missed.high, 1 - missed.low)
    evidence = (
        f"Rescaled, the formula explains {explained:.1%} of the logit's variance, and word order "
        f"{order.value:.2%}. It leaves out the position embeddings and the layer norm."
    )
    claim = Claim(
        "the random layer-0 probe is a bag-of-words classifier with the logit cᵀEw/T",
        Judgement(every(below(missed, MARGIN), below(order, MARGIN)), evidence, explained),
    )
    yield Row("Why random embeddings work", FORMULA, claim=claim)


def _limitations(study: Language) -> Iterator[Row]:
    last = ("pretrained", LAST)
    gap = _gain(study.pretrained, last, last, fit="max")
    evidence = f"At layer {LAST}, the maximum in place of the mean gives {points(gap)} points."
    claim = Claim("the results depend on the pooling", Judgement(differs(gap), evidence, gap))
    yield Row("Limitations", POOLING, claim=claim)

    votes = study.pretrained.runs["pretrained"].table("variations.csv.gz")
    by_c = votes.filter(like=f"layer{LAST}.standardised=").to_numpy(np.float64)
    by_c = by_c / study.pretrained.settings["bootstrap_fits"]
    more_right = (by_c[:, -1] - by_c[:, 0]) * (2 * votes["label"].to_numpy() - 1)
    gap = Estimate(*study.pretrained.scores.mean(more_right).values())
    evidence = (
        f"At layer {LAST}, the largest C in place of the smallest gives {points(gap)} points."
    )
    text = "the results depend on the regularisation"
    yield Row("Limitations", VARIATIONS, claim=Claim(text, Judgement(differs(gap), evidence, gap)))


def _transfer(folder: Path) -> Row:
    text = "the results depend on the distribution of the inputs"
    if not folder.exists():
        untested = Judgement("untested", "The post and the book both probe IMDB only.")
        return Row("Limitations", STRICT, claim=Claim(text, untested))
    run = load_run(folder)
    layer = best_layer(run.table("tuning.csv").assign(backbone="pretrained"))
    hits = transfer.correct(run.table(PREDICTIONS), f"layer{layer}.own")
    seed = run.config["settings"]["seed"]
    score = {name: bootstrap_mean(each, draws=2000, seed=seed) for name, each in hits.items()}
    test = paired_test(hits["revisions"], hits["originals"])
    revised = Estimate(test.delta, test.low, test.high)
    sentences = rules.difference(score["sst"], score["originals"])
    evidence = (
        f"A probe on layer {layer}, fitted on IMDB, scores {score['originals']:.1%} on reviews "
        f"that it has not seen. Revising them to flip their label gives {points(revised)} points, "
        f"and SST's sentences in their place {points(sentences)}."
    )
    judgement = Judgement(some(differs(revised), differs(sentences)), evidence, revised)
    return Row("Limitations", TRANSFER, claim=Claim(text, judgement))


def _finetuned(study: Language, run: Run, line: float) -> Row:
    """The post names no figure for its line, so the DistilBERT paper's stands for it."""
    scores, table = study.pretrained.scores, run.table(PREDICTIONS)
    if table["id"].tolist() != scores.rows["id"].tolist():
        raise RunError("The fine-tuned and the frozen model were not scored on the same reviews.")
    right = (table["finetuned"] == table["label"]).to_numpy()
    score = Estimate(*scores.mean(right).values())
    gain = scores.test(right, scores.correct("pretrained", LAST, "own"))
    evidence = (
        f"Fine-tuned for one epoch on the same split and tokens, DistilBERT scores {score:.1%}, "
        f"where its paper reports {line:.1%}. That is {points(gain)} points against the frozen "
        f"probe on layer {LAST}."
    )
    off_the_line = Estimate(score.value - line, score.low - line, score.high - line)
    text = "the dashed line cannot stand in for a model fine-tuned under the same protocol"
    judgement = Judgement(differs(off_the_line), evidence, score)
    return Row("Limitations", FINETUNED, claim=Claim(text, judgement))
