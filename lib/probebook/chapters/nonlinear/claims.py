"""The rows for "Nonlinear Probing — Existence vs Form"."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from probebook.chapters.nonlinear.experiments import xor
from probebook.chapters.scoring.quoted import printed, stated
from probebook.chapters.scoring.rows import Claim, Row
from probebook.chapters.scoring.rules import MARGIN, above, below, compare, every, fact, near
from probebook.metrics.intervals import mean_interval
from probebook.storage.runs import Run, load_run

# A claim, with its section and the printed quantity that it is drawn from, if there is one.
Drawn = tuple[str, str | None, Claim]
PAGES = ("boundary", "gap", "selectivity", "code-length", "steering")
CHANCE = 0.5


def rows(data: Path) -> Iterator[Row]:
    """Each experiment's printed numbers and its claims."""
    run, table = load_run(data / "nonlinear"), printed(data, "nonlinear")
    high = float(stated(data, "nonlinear")["high accuracy"])
    claims = [_boundary(run, high), _gap(run), _selectivity(run, high), _bits(run), _steering(run)]
    for experiment, (page, drawn) in enumerate(zip(PAGES, claims, strict=True), start=1):
        chapter = f"nonlinear-{experiment}-{page}"
        ours = run.table(f"exp{experiment}_reproduced.csv").set_index("quantity")["ours"]
        numbers = {
            name: compare(f"Experiment {experiment}, {name}", text, "exact", float(ours[name]))
            for _, name, text in table[table["experiment"] == str(experiment)].to_numpy()
        }
        for section, quantity, claim in drawn:
            yield Row(f"{chapter}#{section}", numbers.pop(quantity) if quantity else None, claim)
        yield from (Row(f"{chapter}#as-published", number) for number in numbers.values())


def _boundary(run: Run, high: float) -> Iterator[Drawn]:
    corners = int(xor(np.array([[1, 1], [-1, -1]])).sum())
    text = "Class 1 fills the top-right and bottom-left quadrants"
    measure = "How many of the two it fills"
    yield "as-published", None, Claim(text, fact(corners == 2), measure, corners)

    seeds, section = run.table("exp1_seeds.csv"), "is-every-line-at-chance"
    line, mlp = mean_interval(seeds["diagonal line"]), mean_interval(seeds["MLP probe"])
    text = "No straight line does better than chance on XOR"
    claim = Claim(text, near(line, CHANCE), "A diagonal line's accuracy", line, ".1%")
    yield section, "linear accuracy", claim
    text = f"An MLP reads XOR with an accuracy of {high:.0%} or more"
    yield section, "MLP accuracy", Claim(text, above(mlp, high), "Mean over seeds", mlp, ".1%")


def _gap(run: Run) -> Iterator[Drawn]:
    cases = dict(iter(run.table("exp2_seeds.csv").eval("gap = MLP - linear").groupby("case")))
    section, measure = "across-seeds", "MLP minus linear probe"
    flat, folded = (mean_interval(cases[case]["gap"]) for case in ("linear", "XOR"))
    text = "On a linear label both probes do about equally well"
    yield section, "linear label: linear probe", Claim(text, near(flat), measure, flat, "points")

    losses = int((cases["linear"]["gap"] < 0).sum())
    text = "A larger probe never scores less, so the MLP bounds the linear probe"
    counted = f"Seeds, of {len(cases['linear'])}, in which the MLP loses on a linear label"
    yield section, "linear label: MLP probe", Claim(text, fact(not losses), counted, losses)

    text = "A nonlinear encoding shows as a gap between the two probes"
    yield section, "XOR label: MLP probe", Claim(text, above(folded), measure, folded, "points")

    linear, mlp = (mean_interval(cases["independent"][probe]) for probe in ("linear", "MLP"))
    text = "An independent label leaves both probes at chance"
    holds = every(near(linear, CHANCE), near(mlp, CHANCE))
    claim = Claim(text, holds, "Linear probe", linear, ".1%", f"MLP: {mlp:.1%}.")
    yield section, "independent label: linear probe", claim

    missed = int((cases["parity"]["MLP_low"] <= CHANCE).sum())
    text = "If even the MLP is at chance, the features hold no information"
    counted = f"Seeds, of {len(cases['parity'])}, in which it misses a parity that the features fix"
    yield section, "independent label: MLP probe", Claim(text, fact(not missed), counted, missed)


def _selectivity(run: Run, high: float) -> Iterator[Drawn]:
    ours = run.table("exp3_reproduced.csv").set_index("quantity")["ours"]
    worst = ours.filter(like=": real").min()
    claim = Claim(
        "Every probe reads the real label", fact(worst >= high), "Lowest accuracy", worst, ".0%"
    )
    yield "as-published", "linear: real", claim

    draws, section = run.table("exp3_draws.csv").set_index("probe"), "one-control-task-is-one-draw"
    scores = draws[["real", "control"]]
    real, control = (scores.loc["MLP 32"].to_numpy() - scores.loc["linear"].to_numpy()).T
    measure, rise = "MLP 32 minus linear probe", mean_interval(control)
    text = "Accuracy on the control task rises with capacity"
    yield section, "MLP 32: control", Claim(text, above(rise), measure, rise, "points")
    text, fall = "Selectivity falls with capacity", mean_interval(real - control)
    yield section, "MLP 32: selectivity", Claim(text, below(fall), measure, fall, "points")

    widest = run.table("exp3_widths.csv").query("width == width.max()")
    kept = mean_interval(widest["real"] - widest["control"])
    text = "A linear probe can be trusted to stay selective"
    measure = f"Its selectivity on {widest['width'].max()} features"
    claim = Claim(text, above(kept, MARGIN), measure, kept, ".2f")
    yield "are-linear-probes-the-safe-ones", "linear: selectivity", claim


def _bits(run: Run) -> Iterator[Drawn]:
    codes = run.table("exp4_seeds.csv").pivot(
        index="seed", columns="features", values="compression"
    )
    strong, weak, noise = (mean_interval(codes[name]) for name in ("strong", "weak", "random"))
    section, measure = "a-calibrated-code", "Compression under a calibrated code"
    text = "Strong features shorten the code"
    yield section, "strong: compression", Claim(text, above(strong, 1), measure, strong, ".1f")

    bits = run.table("exp4_bits.csv").set_index("features")
    # No code beats the uniform one on random features, so their floor is its length.
    ratio = bits.loc["random", "bayes"] / bits["as_published"]
    text = "Weak features shorten the code too, by less"
    holds = every(above(weak, 1), above(mean_interval(codes["strong"] - codes["weak"])))
    remark = f"The source's own code gives {ratio['weak']:.2f}."
    yield section, "weak: compression", Claim(text, holds, measure, weak, ".2f", remark)
    text = "Random features never shorten the code"
    yield section, "random: bits", Claim(text, below(noise, 1 + MARGIN), measure, noise, ".3f")

    text = "The source's code for random features follows the uniform code"
    holds = fact(abs(ratio["random"] - 1) < MARGIN)
    claim = Claim(text, holds, "Its compression", ratio["random"], ".2f")
    yield "as-published", "random: compression", claim

    text, lead = (
        "Code length ranks strong, weak and random features in order",
        codes["weak"] - codes["random"],
    )
    holds = every(*(above(mean_interval(d)) for d in (codes["strong"] - codes["weak"], lead)))
    measure = "Calibrated compression, weak minus random"
    yield section, None, Claim(text, holds, measure, mean_interval(lead), "+.2f")

    control = mean_interval(run.table("exp4_traps.csv")["control labels"])
    text = "Code length exposes memorising without a control task"
    claim = Claim(text, near(control, 1), "Compression of meaningless labels", control, ".1f")
    yield "two-ways-to-be-fooled", None, claim


def _steering(run: Run) -> Iterator[Drawn]:
    walks = run.table("exp5_walks.csv").set_index("case")["probability"]
    line, folded = walks["linear"].to_numpy(), walks["XOR"].to_numpy()
    text, rise = "The class-mean direction takes a linear label from 0 to 1", line[-1] - line[0]
    claim = Claim(text, fact(rise > 1 - MARGIN), "Rise in probability", rise, ".2f")
    yield "as-published", "linear walk is monotonic", claim

    crossings = int(np.count_nonzero(np.diff(folded > CHANCE)))
    text = "On XOR the class-mean walk enters and leaves the class again and again"
    claim = Claim(text, fact(crossings > 1), "Times it crosses the boundary", crossings)
    yield "as-published", "XOR walk is monotonic", claim

    section = "a-direction-that-does-flip-xor"
    flipped = run.table("exp5_flips.csv")["probe"].iloc[-1]
    text = "No fixed direction can steer an XOR label"
    measure = "Class-0 points that a diagonal step flips"
    yield section, None, Claim(text, fact(flipped < CHANCE), measure, flipped, ".1%")

    directions = run.table("exp5_directions.csv").query("case == 'XOR'")
    best = mean_interval(directions.groupby("seed")["rising"].max())
    text = "No direction turns XOR up from every starting point"
    measure = "Walks that never fall, along the best direction"
    yield section, None, Claim(text, below(best, 1 - MARGIN), measure, best, ".0%")
