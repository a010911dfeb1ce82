"""The rows for "When Linear Readability Is the Bottleneck": its claims, joined to its numbers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from probebook.chapters.readability.comparisons import VERDICTS
from probebook.chapters.readability.evidence import (
    AS_NOTED,
    GEOMETRY,
    HEADS,
    SETS,
    STRICT,
    Evidence,
    interval,
)
from probebook.chapters.readability.published_numbers import numbers
from probebook.chapters.scoring.quoted import printed, stated
from probebook.chapters.scoring.rows import Claim, Row, Verdict
from probebook.chapters.scoring.rules import (
    MARGIN,
    Z,
    above,
    around,
    below,
    differs,
    every,
    fact,
    standard_error,
)
from probebook.metrics.intervals import Estimate, bootstrap_mean, mean_interval, proportion
from probebook.metrics.paired import holm, paired_test
from probebook.metrics.rulings import ruling

# A claim, with its link and the key of the number that it is drawn from, if there is one.
Drawn = tuple[str, str | None, Claim]
NO_GAIN: dict[str, Verdict] = {
    VERDICTS["equivalent"]: "yes",
    VERDICTS["worse"]: "yes",
    VERDICTS["better"]: "no",
    VERDICTS["inconclusive"]: "inconclusive",
}


def rows(data: Path) -> Iterator[Row]:
    """The note's numbers, in the order of its tables, and its claims."""
    study = Evidence(data / "readability-mnist")
    figures, target = numbers(data, study), float(stated(data, "readability")["target coverage"])
    p_values = printed(data, "readability_tests").query("against == 'logistic'")["p_value"]
    for link, key, claim in (
        *_geometry(study),
        *_heads(study, holm(p_values.astype(float)).min()),
        *_sets(study, target),
        *_caveats(study, Evidence(data / "readability-fashion-mnist"), target),
    ):
        yield Row(link, figures.pop(key).number if key else None, claim)
    yield from figures.values()


def _change(before: tuple[float, float], after: tuple[float, float]) -> Estimate:
    """The difference of two values with standard errors, taken as independent."""
    return around(after[0] - before[0], Z * np.hypot(before[1], after[1]))


def _geometry(study: Evidence) -> Iterator[Drawn]:
    last, span = study.last, f"from epoch 1 to {study.last}"
    test = paired_test(*(study.correct(e, "logistic") for e in (last, 1)), **study.resampling)
    gain = Estimate(test.delta, test.low, test.high)
    text = "Training makes the labels more linearly readable"
    yield (
        HEADS,
        f"logistic@{last}",
        Claim(text, above(gain), f"Change in accuracy {span}", gain, "points"),
    )

    change = _change(*((rho.value, standard_error(rho)) for rho in map(study.rho, (1, last))))
    text = "The classes grow tighter, relative to their distance"
    yield (
        GEOMETRY,
        f"rho_test@{last}",
        Claim(text, below(change), f"Change in ρ {span}", change, "+.3f"),
    )

    change = _change(*(study.median(epoch, "normalised_margin") for epoch in (1, last)))
    claim = Claim(
        "Training widens the margins",
        above(change),
        f"Change in the normalised median {span}",
        change,
        "+.2f",
    )
    yield GEOMETRY, f"margin_median@{last}", claim

    wrong = proportion(~study.correct(last, "logistic"))
    text = "In the end almost every margin is positive"
    claim = Claim(text, below(wrong, MARGIN), "Negative margins", wrong, ".2%")
    yield GEOMETRY, f"negative_margins@{last}", claim

    shares = study.geometry["negative_margins"]
    apart = max(abs(share - (~study.correct(e, "logistic")).mean()) for e, share in shares.items())
    images, measure = round(apart * study.n), "Largest difference between their counts"
    yield (
        GEOMETRY,
        None,
        Claim("Negative margins are the errors", fact(not images), measure, images),
    )


def _heads(study: Evidence, their_holm: float) -> Iterator[Drawn]:
    last, logistic = study.last, study.as_noted(study.last, "logistic")
    gain = interval(logistic.iloc[-1])
    text = "In the end nonlinear heads beat logistic regression"
    claim = Claim(text, above(gain), "Gain of the best one", gain, "points")
    yield AS_NOTED, "gain over logistic", claim

    text, p = "Some final gains over logistic regression are significant", logistic["p_holm"].min()
    remark = f"In the note's public run it is {their_holm:.3f}."
    measure = "Smallest p-value after Holm's correction"
    yield AS_NOTED, None, Claim(text, fact(p < 0.05), measure, p, ".2f", remark)

    linear = (study.correct(last, head) for head in ("linear_svm", "logistic"))
    test = paired_test(*linear, **study.resampling)
    lead, measure = Estimate(test.delta, test.low, test.high), "Its lead over logistic regression"
    text = "The linear SVM is the better linear head"
    yield HEADS, f"linear_svm@{last}", Claim(text, above(lead), measure, lead, "points")

    tests = study.as_noted(last, "best linear")
    text = "Against the best linear head, every interval spans zero"
    spanning = len(tests.query("low <= 0 <= high"))
    claim = Claim(
        text, fact(spanning == len(tests)), f"Intervals, of {len(tests)}, that do", spanning
    )
    yield AS_NOTED, "smallest p-value", claim

    strict = study.verdicts.loc[last]
    text = "In the end nonlinear heads add next to nothing to the best linear head"
    measure, remark = "Gain of tuned heads", f"The margin is {100 * strict['margin']:g} points."
    claim = Claim(text, NO_GAIN[strict["verdict"]], measure, interval(strict), "points", remark)
    yield STRICT, "largest gain over best linear", claim

    untuned = interval(study.as_noted(0, "best linear").iloc[-1])
    tuned = interval(study.verdicts.loc[0])
    text = "The gain of untuned nonlinear heads shows what structure the backbone has left"
    remark = f"Tuned, they gain {100 * tuned.value:+.2f} points on the same features."
    # One checkpoint can refute this claim, but cannot establish it.
    refuted = ruling(untuned) == "worse" and ruling(tuned) == "better"
    holds: Verdict = "no" if refuted else "inconclusive"
    yield STRICT, None, Claim(text, holds, "Their best gain at epoch 0", untuned, "points", remark)

    answers = study.predictions.set_index("id").filter(like=f"epoch{last}.tuned.")
    disputed = answers.ne(answers.iloc[:, 0], axis=0).any(axis=1)
    agreed, text = proportion(~disputed), "Most images are easy for every head"
    right = proportion(~disputed & answers.iloc[:, 0].eq(study.predictions["label"].to_numpy()))
    remark = f"They give one answer on {agreed.value:.1%}."
    yield (
        STRICT,
        None,
        Claim(text, above(right, 0.5), "Images that all get right", right, ".1%", remark),
    )

    ids = study.sets.query("epoch == @last and head == 'logistic'")["id"]
    target, split = max(study.settings["coverage"]), disputed[ids].to_numpy()
    doubted = study.sizes(last, "lac", target) != 1
    here, elsewhere = proportion(doubted[split]), proportion(doubted[~split])
    text = "Where the heads disagree, the image lies near a boundary"
    measure = f"Such images on which the linear head's {target:.0%} LAC set is not one label"
    remark = f"Among the other images: {elsewhere.value:.1%}."
    yield STRICT, None, Claim(text, above(here, elsewhere.high), measure, here, ".0%", remark)


def _sets(study: Evidence, target: float) -> Iterator[Drawn]:
    last, ranked = study.last, study.coverage.query("target == @target")
    sizes = np.unique(study.sizes(0, "rank", target)).size
    text = "The rank score, as defined, gives the early mixture of set sizes"
    claim = Claim(text, fact(sizes > 1), "Distinct sizes among its epoch-0 sets", sizes)
    yield SETS, "singleton_rate@0", claim

    text = "The sets shrink as the backbone learns"
    shrinkage = study.sizes(last, "mass", target) - study.sizes(0, "mass", target)
    change = bootstrap_mean(shrinkage, **study.resampling)
    claim = Claim(
        text, below(change), f"Change in mean size from epoch 0 to {last}", change, "+.2f"
    )
    yield SETS, "avg_set_size@0", claim

    for first, text in (
        (2, "From epoch 2 on, one label is enough"),
        (last, "In the end every head's sets hold one label"),
    ):
        largest = ranked.loc[ranked["epoch"] >= first, "avg_set_size"].max()
        claim = Claim(text, fact(largest < 1 + MARGIN), "Largest mean size", largest, ".3f")
        yield SETS, f"avg_set_size@{first}", claim

    lowest = interval(ranked.query("epoch == @last").nsmallest(1, "coverage").iloc[0], "coverage")
    text = f"In the end the sets cover more than the target of {target:.0%}"
    claim = Claim(text, above(lowest, target), "Lowest coverage of any head", lowest, ".1%")
    yield SETS, "final coverage", claim

    final = study.run.table("conformal_size_differences.csv").query(
        "epoch == @last and target == @target"
    )
    saving = interval(final.nsmallest(1, "low").iloc[0])
    text = "In the end a nonlinear head buys no meaningfully smaller sets"
    measure = "Change in size, under the score that suits it best"
    yield SETS, None, Claim(text, above(saving, -MARGIN), measure, saving, "+.3f")


def _caveats(study: Evidence, harder: Evidence, target: float) -> Iterator[Drawn]:
    tuned = study.results.query("protocol == 'tuned'")[["epoch", "head", "low"]]
    clear = study.coverage.drop(columns="low").merge(tuned).query("low > target")
    largest = clear["avg_set_size"].max()
    text = "Once accuracy exceeds the target, rank sets hold one label whatever the head"
    yield SETS, None, Claim(text, fact(largest < 1 + MARGIN), "Largest mean size", largest, ".3f")

    differences = study.run.table("conformal_size_differences.csv")
    lac = differences.query("epoch == @study.last and target == @target and score == 'lac'")
    text, gap = "Scores that use probabilities still tell heads apart", interval(lac.iloc[0])
    yield SETS, None, Claim(text, differs(gap), "LAC size, nonlinear minus linear", gap, "+.3f")

    shuffled = study.run.table("separability.csv").query("task == 'shuffled labels'")
    fitted = shuffled.groupby("size")["train_accuracy"].min()
    size = fitted.index[fitted == fitted.max()].max()
    score = mean_interval(shuffled.loc[shuffled["size"] == size, "test_accuracy"])
    chance = 1 / study.predictions["label"].nunique()
    text = "A separable training set need not give a useful classifier"
    measure = f"Test accuracy after fitting {fitted[size]:.0%} of {size} shuffled labels"
    claim = Claim(
        text, every(fact(fitted[size] == 1), below(score, chance + MARGIN)), measure, score, ".1%"
    )
    yield "readability#separable-is-not-useful", None, claim

    easy, hard = (
        max(each.verdicts.index[each.verdicts["verdict"] == VERDICTS["better"]], default=-1)
        for each in (study, harder)
    )
    text = "On harder data nonlinear heads keep their lead for longer"
    measure = "Last epoch at which they are better on Fashion-MNIST"
    remark = f"On MNIST: {easy}. Each is one seed, and the note had CIFAR-10 in mind."
    yield (
        "readability#harder-data",
        None,
        Claim(text, fact(hard > easy), measure, hard, "g", remark),
    )
