"""The rows for "Probing Sentiment in Frozen DistilBERT"."""

from collections.abc import Iterator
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
from probebook_book.scoring.quoted import printed
from probebook_book.scoring.rows import Claim, Judgement, Row
from probebook_book.scoring.rules import (
    AHEAD,
    HIGHER,
    LOWER,
    MARGIN,
    Standard,
    above,
    below,
    compare,
    differs,
    every,
    fact,
    some,
)

LAYERS = "sentiment#table-layers"
DEPTH = "sentiment#table-depth"
FORMULA = "sentiment#table-formula"
FINETUNED = "sentiment#table-finetuned"
TRANSFER = "sentiment#table-transfer"
RANDOM = "sentiment-appendix-a#table-random-models"
POOLING = "sentiment-appendix-a#table-pooling"
AS_POSTED = "sentiment-appendix-b#table-post"
DRAWS = "sentiment-appendix-b#table-draws"
PENALTIES = "sentiment-appendix-b#table-penalties"
CHANCE, LAST = 0.5, 6
READS = Standard("above chance", lambda accuracy: accuracy > CHANCE + MARGIN)
OVER_CHANCE = f"Guessing gets {CHANCE:.0%}, and the margin is {100 * MARGIN:g} points."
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
    yield from _random(study, post)
    yield from _layer0(study)
    yield from _limitations(study)
    yield _transfer(data / "sentiment-imdb-transfer" / "pretrained")
    if (folder := data / "sentiment-imdb-finetuned").exists():
        line = printed(data, "sentiment_references").set_index("method")["accuracy"]
        yield _finetuned(study, load_run(folder), float(line["fine-tuned DistilBERT"]))
    yield from _numbers(study, post)


def _accuracy(models: Models, probe: Probe) -> Estimate:
    return Estimate(*models.scores.mean(models.scores.correct(*probe, "own")).values())


def _gain(models: Models, probe: Probe, baseline: Probe, fit: str = "own") -> Estimate:
    scores = models.scores
    test = paired_test(scores.correct(*probe, fit), scores.correct(*baseline, "own"), scores.films)
    return Estimate(test.delta, test.low, test.high)


def _as_posted(models: Models, layer: int) -> tuple[float, float]:
    """The mean over reviews and models, and its standard error over films."""
    mean = Estimate(*models.scores.mean(models.as_posted(layer).mean(axis=0)).values())
    return mean.value, rules.standard_error(mean)


def _numbers(study: Language, post: Post) -> Iterator[Row]:
    for layer, where in ((0, "Results"), (LAST, "Opening")):
        name, theirs = f"Pretrained accuracy, layer {layer}", post["pretrained", layer]
        mean, error = _as_posted(study.pretrained, layer)
        yield Row(where, AS_POSTED, compare(name, theirs, "pretrained model", mean, error))
    # Only one model goes through all layers, so it borrows the spread of those at layer 0.
    drawn = study.layer0.as_posted(0).mean(axis=1)
    for models, layer, link in ((study.layer0, 0, DRAWS), (study.full, LAST, AS_POSTED)):
        name, theirs = f"Random accuracy, layer {layer}", post["random", layer]
        mean, error = _as_posted(models, layer)
        seeds = rules.Seeds(float(drawn.std(ddof=1)), len(drawn), len(models.random))
        yield Row("Results", link, compare(name, theirs, "random model", mean, error, seeds))


def _pretrained(study: Language, post: Post) -> Iterator[Row]:
    first, last = (float(post["pretrained", layer]) for layer in (0, LAST))
    score = _accuracy(study.pretrained, ("pretrained", LAST))
    claim = Claim(
        "a linear probe reads sentiment from frozen DistilBERT's last layer",
        READS.judge(last, f"The probe scores {last:.1%}."),
        Judgement(fact(READS.met_by(score.value)), f"It scores {score:.1%}.", score),
        OVER_CHANCE,
    )
    yield Row("Opening", LAYERS, claim=claim)

    rise = _gain(study.pretrained, ("pretrained", LAST), ("pretrained", 0))
    claim = Claim(
        "the pretrained model's accuracy rises from the first layer to the last",
        HIGHER.judge(last - first, f"It goes from {first:.1%} to {last:.1%}."),
        Judgement(fact(HIGHER.met_by(rise.value)), f"It changes by {points(rise)} points.", rise),
    )
    yield Row("Results", DEPTH, claim=claim)


def _random(study: Language, post: Post) -> Iterator[Row]:
    theirs = {probe: float(text) for probe, text in post.items()}
    scores = [_accuracy(study.layer0, (name, 0)) for name in study.layer0.random]
    outcomes = [(above(score, CHANCE + MARGIN), score.value) for score in scores]
    claim = Claim(
        "random embeddings already let a probe read sentiment",
        READS.judge(theirs["random", 0], f"The probe scores {theirs['random', 0]:.1%}."),
        READS.over(outcomes, "random model", "The random models score {}.", percent),
        OVER_CHANCE,
    )
    yield Row("Why random embeddings work", RANDOM, claim=claim)

    for models, layer, end, link in (
        (study.layer0, 0, "first", RANDOM),
        (study.full, LAST, "last", LAYERS),
    ):
        own = theirs["pretrained", layer] - theirs["random", layer]
        leads = [_gain(models, ("pretrained", layer), (name, layer)) for name in models.random]
        outcomes = [(above(lead), lead.value) for lead in leads]
        claim = Claim(
            f"the pretrained model leads the random one at the {end} layer",
            AHEAD.judge(own, f"The lead is {points(own, 1)} points."),
            AHEAD.over(outcomes, "random model", "It is {} points.", points),
        )
        yield Row("Results", link, claim=claim)

    first, last = theirs["random", 0], theirs["random", LAST]
    changes = [_gain(study.full, (name, LAST), (name, 0)) for name in study.full.random]
    outcomes = [(below(change), change.value) for change in changes]
    claim = Claim(
        "the untrained blocks of its random model lower the accuracy",
        LOWER.judge(last - first, f"It goes from {first:.1%} to {last:.1%}."),
        LOWER.over(outcomes, "random model", "It changes by {} points.", points),
    )
    yield Row("Results", DEPTH, claim=claim)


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
    evidence = (
        "The formula leaves out the position embeddings and the layer norm. Rescaled, it misses "
        f"{missed:.2%} of the logit's variance, and word order accounts for {order.value:.2%}."
    )
    claim = Claim(
        "the random layer-0 probe is a bag-of-words classifier with the logit cᵀEw/T",
        Judgement(every(below(missed, MARGIN), below(order, MARGIN)), evidence, missed),
        margin=f"The margin for each is {MARGIN:.0%} of the variance.",
    )
    yield Row("Why random embeddings work", FORMULA, claim=claim)


def _limitations(study: Language) -> Iterator[Row]:
    last = ("pretrained", LAST)
    gap = _gain(study.pretrained, last, last, fit="max")
    evidence = (
        f"At layer {LAST}, taking the maximum in place of the mean changes the accuracy by "
        f"{points(gap)} points."
    )
    claim = Claim("the results depend on the pooling", Judgement(differs(gap), evidence, gap))
    yield Row("Limitations", POOLING, claim=claim)

    votes = study.pretrained.runs["pretrained"].table("variations.csv.gz")
    by_c = votes.filter(like=f"layer{LAST}.standardised=").to_numpy(np.float64)
    by_c = by_c / study.pretrained.settings["bootstrap_fits"]
    right = np.where(votes[["label"]] == 1, by_c, 1 - by_c)
    gap = Estimate(*study.pretrained.scores.mean(right[:, -1] - right[:, 0]).values())
    evidence = (
        f"At layer {LAST}, the probe scores {right[:, 0].mean():.1%} with the smallest C that we "
        f"tried, and {right[:, -1].mean():.1%} with the largest."
    )
    text = "the results depend on the regularisation"
    margin = "The paired interval for the difference must exclude zero."
    claim = Claim(text, Judgement(differs(gap), evidence, gap), margin=margin)
    yield Row("Limitations", PENALTIES, claim=claim)


def _transfer(folder: Path) -> Row:
    text = "the results depend on the distribution of the inputs"
    if not folder.exists():
        untested = Judgement("untested", "The post and the book both probe IMDB only.")
        return Row("Limitations", LAYERS, claim=Claim(text, untested))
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
        f"that it has not seen. It scores {score['revisions']:.1%} once they are revised to flip "
        f"their label, and {score['sst']:.1%} on SST's sentences."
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
    evidence = (
        f"Fine-tuned for one epoch on the same split and tokens, DistilBERT scores {score:.1%}, "
        f"where its paper reports {line:.1%}."
    )
    off_the_line = Estimate(score.value - line, score.low - line, score.high - line)
    text = "its dashed line, a published score, cannot stand in for fine-tuning under its protocol"
    judgement = Judgement(differs(off_the_line), evidence, score)
    return Row("Limitations", FINETUNED, claim=Claim(text, judgement))
