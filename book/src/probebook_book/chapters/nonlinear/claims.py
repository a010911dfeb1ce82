"""The rows for "Nonlinear Probing — Existence vs Form"."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from probebook.metrics.intervals import mean_interval
from probebook.storage.runs import Run, load_run
from probebook_book.chapters.nonlinear.experiments import xor
from probebook_book.reporting.templates import points
from probebook_book.scoring.quoted import printed, stated
from probebook_book.scoring.rows import Claim, Judgement, Row, as_number
from probebook_book.scoring.rules import (
    MARGIN,
    Z,
    above,
    below,
    combined,
    compare,
    every,
    fact,
    near,
)

# A claim, with its anchor and the printed quantity that it is drawn from, if there is one.
Drawn = tuple[str, str | None, Claim]
Figures = dict[str, float]
PAGES = ("boundary", "gap", "selectivity", "code-length", "steering")
# A selectivity is the difference of two printed accuracies, and a compression is 1,500 / bits.
DERIVED = (": selectivity", ": compression")
# Experiment 2's data decide this claim, which the source makes elsewhere.
UPPER_BOUND = "an MLP probe always scores at least as much as a linear one"
ELSEWHERE = {UPPER_BOUND: "Experiment 1, and its summary"}
CHANCE = 0.5
# Guessing stays below this on the 240 test points of Experiments 1 and 2, at 95%.
LUCKY = CHANCE + Z * np.sqrt(0.25 / 240)


def rows(data: Path) -> Iterator[Row]:
    """Each experiment's printed numbers and its claims."""
    run, table = load_run(data / "nonlinear"), printed(data, "nonlinear")
    theirs = {name: as_number(text) for _, name, text in table.to_numpy()}
    theirs["high"] = float(stated(data, "nonlinear")["high accuracy"])
    judges = (_boundary, _gap, _selectivity, _bits, _steering)
    for experiment, (page, judge) in enumerate(zip(PAGES, judges, strict=True), start=1):
        where, chapter = f"Experiment {experiment}", f"nonlinear-{experiment}-{page}"
        ours = run.table(f"exp{experiment}_reproduced.csv").set_index("quantity")["ours"]
        numbers = {
            name: compare(f"{where}, {name}", text, "exact", float(ours[name]))
            for _, name, text in table[table["experiment"] == str(experiment)].to_numpy()
            if not name.endswith(DERIVED)
        }
        for anchor, quantity, claim in judge(run, theirs):
            number = numbers.pop(quantity) if quantity else None
            yield Row(ELSEWHERE.get(claim.text, where), f"{chapter}#{anchor}", number, claim)
        yield from (Row(where, f"{chapter}#table-printed", each) for each in numbers.values())


def _boundary(run: Run, theirs: Figures) -> Iterator[Drawn]:
    seeds = run.table("exp1_seeds.csv")
    mlp, own, high = mean_interval(seeds["MLP probe"]), theirs["MLP accuracy"], theirs["high"]
    claim = Claim(
        "an MLP probe reads an XOR label, which no straight line separates",
        Judgement(fact(own >= high), f"It promises about {high:.0%} or more, and gets {own:.1%}."),
        Judgement(above(mlp, high), f"Over {len(seeds)} seeds it scores {mlp:.1%}.", mlp),
        main=True,
    )
    yield "table-seeds", "MLP accuracy", claim

    line, own = mean_interval(seeds["linear probe"]), theirs["linear accuracy"]
    claim = Claim(
        "the fitted linear probe stays at chance on XOR",
        Judgement(fact(own < LUCKY), f"Its probe scores {own:.1%}."),
        Judgement(near(line, CHANCE), f"Over {len(seeds)} seeds it scores {line:.1%}.", line),
    )
    yield "table-seeds", "linear accuracy", claim

    corners = int(xor(np.array([[1, 1], [-1, -1]])).sum())
    held = ("neither", "one", "both")[corners]
    evidence = f"Its code puts class 1 in {held} of these quadrants. No result depends on which."
    claim = Claim(
        "class 1 lies top right and bottom left", Judgement(fact(corners == 2), evidence, corners)
    )
    yield "figure-boundaries", None, claim


def _gap(run: Run, theirs: Figures) -> Iterator[Drawn]:
    cases = dict(iter(run.table("exp2_seeds.csv").eval("gap = MLP - linear").groupby("case")))
    seeds = len(cases["linear"])
    for case, text in {
        "linear": "on a linear label both probes score high",
        "XOR": "on an XOR label only the MLP scores high",
        "independent": "on an independent label both probes stay at chance",
    }.items():
        own_line, own_mlp = (theirs[f"{case} label: {probe} probe"] for probe in ("linear", "MLP"))
        line, mlp, gap = (mean_interval(cases[case][name]) for name in ("linear", "MLP", "gap"))
        if case == "linear":
            written = min(own_line, own_mlp) >= theirs["high"]
            carried = every(above(line, theirs["high"]), above(mlp, theirs["high"]))
        elif case == "XOR":
            written, carried = own_line < LUCKY < own_mlp, above(gap)
        else:
            written = max(own_line, own_mlp) < LUCKY
            carried = every(near(line, CHANCE), near(mlp, CHANCE))
        claim = Claim(
            text,
            Judgement(fact(written), f"Linear probe {own_line:.0%}, MLP {own_mlp:.0%}."),
            Judgement(carried, f"Over {seeds} seeds, {line:.1%} and {mlp:.1%}.", mlp),
        )
        yield "table-seeds", f"{case} label: MLP probe", claim

    losses, gap = int((cases["linear"]["gap"] < 0).sum()), mean_interval(cases["linear"]["gap"])
    evidence = (
        f"On a linear label the fitted MLP scores less in {losses} of {seeds} seeds, and gains "
        f"{points(gap)} points on average. The notebook's argument holds "
        "for the best function of each family, which a fit need not find."
    )
    claim = Claim(UPPER_BOUND, Judgement(fact(not losses), evidence, gap), main=True)
    yield "table-seeds", None, claim

    parity = mean_interval(cases["parity"]["MLP"])
    missed = int((cases["parity"]["MLP_low"] <= CHANCE).sum())
    evidence = (
        f"The features determine the parity of their signs, yet the MLP scores {parity:.1%} on it, "
        f"and is not shown to beat chance in {missed} of {seeds} seeds."
    )
    text = "two scores at chance mean that the features lack the label"
    yield "table-seeds", None, Claim(text, Judgement(fact(not missed), evidence, parity))


def _selectivity(run: Run, theirs: Figures) -> Iterator[Drawn]:
    draws = run.table("exp3_draws.csv").set_index("probe")
    own = min(value for name, value in theirs.items() if name.endswith(": real"))
    worst, high = draws["real"].min(), theirs["high"]
    claim = Claim(
        "every probe reads the real label",
        Judgement(fact(own >= high), f"Its lowest accuracy is {own:.0%}."),
        Judgement(
            fact(worst >= high), f"The lowest of the library's probes is {worst:.0%}.", worst
        ),
    )
    yield "table-draws", "linear: real", claim

    scores = draws[["real", "control"]]
    real, control = (scores.loc["MLP 32"].to_numpy() - scores.loc["linear"].to_numpy()).T
    rise, fall = mean_interval(control), mean_interval(real - control)
    small, large = theirs["linear: control"], theirs["MLP 256: control"]
    less_selective = theirs["MLP 256: selectivity"] < theirs["linear: selectivity"]
    claim = Claim(
        "a larger probe memorises the control task, and so is less selective",
        Judgement(
            fact(large > small and less_selective),
            f"Its control accuracy goes from {small:.0%} to {large:.0%}.",
        ),
        Judgement(
            every(above(rise), below(fall)),
            f"Over {len(control)} control tasks, selectivity changes by {points(fall, 0)} points "
            "from the linear probe to an MLP of width 32.",
            fall,
        ),
        main=True,
    )
    yield "table-draws", "linear: control", claim


def _bits(run: Run, theirs: Figures) -> Iterator[Drawn]:
    codes = run.table("exp4_seeds.csv").pivot(
        index="seed", columns="features", values="compression"
    )
    names = ("strong", "weak", "random")
    strong, weak, noise = (mean_interval(codes[name]) for name in names)
    own_strong, own_weak, own_noise = (theirs[f"{name}: compression"] for name in names)
    calibrated = f"Calibrated, over {len(codes)} seeds"
    claim = Claim(
        "strong features send the labels in few bits",
        Judgement(fact(own_strong > 1), f"Its compression is {own_strong}."),
        Judgement(above(strong, 1), f"{calibrated}, it is {strong:.1f}.", strong),
    )
    yield "table-calibrated", "strong: bits", claim

    steps = [mean_interval(codes[a] - codes[b]) for a, b in (names[:2], names[1:])]
    claim = Claim(
        "compression ranks strong, weak and random features in that order",
        Judgement(
            fact(own_strong > own_weak > own_noise),
            f"Its figures are {own_strong}, {own_weak} and {own_noise}.",
        ),
        Judgement(
            every(*map(above, steps)),
            f"{calibrated}, they are {strong:.1f}, {weak:.2f} and {noise:.3f}.",
            steps[1],
        ),
        main=True,
    )
    yield "table-calibrated", "weak: bits", claim

    claim = Claim(
        "random features do not compress the labels",
        Judgement(fact(own_noise <= 1), f"Its compression is {own_noise}."),
        Judgement(below(noise, 1 + MARGIN), f"{calibrated}, it is {noise:.3f}.", noise),
    )
    yield "table-calibrated", None, claim

    claim = Claim(
        "its code for random features follows the uniform code",
        Judgement(fact(abs(own_noise - 1) < MARGIN), f"It is {1 / own_noise:.1f} times as long."),
        Judgement(near(noise, 1), f"{calibrated}, its compression is {noise:.3f}.", noise),
    )
    yield "figure-as_published", "random: bits", claim

    traps = run.table("exp4_traps.csv")
    control, real = (
        mean_interval(traps[c]) for c in ("control labels", "real labels of the types")
    )
    lead = mean_interval(traps["real labels of the types"] - traps["control labels"])
    evidence = (
        f"It does rank the two: real labels are compressed {real:.1f} times, and meaningless ones "
        f"that a probe can only memorise {control:.1f} times. But one compression alone cannot "
        "tell which it is, and setting the two side by side is a control task."
    )
    text = "code length tells information from memorising without a control task"
    verdict = combined([above(lead), near(control, 1)])
    yield "table-traps", None, Claim(text, Judgement(verdict, evidence, control))


def _steering(run: Run, theirs: Figures) -> Iterator[Drawn]:
    walks = run.table("exp5_walks.csv").set_index("case")["probability"]
    line, folded = walks["linear"].to_numpy(), walks["XOR"].to_numpy()
    directions = dict(iter(run.table("exp5_directions.csv").groupby("case")))
    z1, z2 = run.table("exp5_mean_differences.csv").query("case == 'linear'")[["z1", "z2"]].mean()
    off = (directions["linear"]["angle"] - np.degrees(np.arctan2(z2, z1))).abs()
    rising = mean_interval(directions["linear"].loc[off == off.min(), "rising"])
    claim = Claim(
        "the class-mean direction turns a linear label up steadily",
        Judgement(
            fact(theirs["linear walk is monotonic"] == 1 and line[-1] - line[0] > 1 - MARGIN),
            f"Its walk goes from a probability of {line[0]:.2f} to {line[-1]:.2f}.",
        ),
        Judgement(
            above(rising, 1 - MARGIN),
            f"Along the nearest direction that we tried, {rising:.0%} of the walks never fall.",
            rising,
        ),
    )
    yield "figure-steering", "linear walk is monotonic", claim

    crossings = int(np.count_nonzero(np.diff(folded > CHANCE)))
    evidence = (
        f"Repeated with its seed, the walk goes from a probability of {folded[0]:.2f} to "
        f"{folded[-1]:.2f}, and crosses the threshold {crossings} time{'s' * (crossings != 1)}."
    )
    text = "its walk on XOR enters and leaves the class repeatedly"
    claim = Claim(text, Judgement(fact(crossings > 1), evidence, crossings))
    yield "figure-walks", "XOR walk is monotonic", claim

    best = mean_interval(directions["XOR"].groupby("seed")["rising"].max())
    flipped = run.table("exp5_flips.csv")["probe"].iloc[-1]
    evidence = (
        f"Along the best direction only {best:.0%} of the walks never fall. We take steering in "
        "the notebook's sense, of a steady rise; a long diagonal step does flip "
        f"{flipped:.0%} of class 0."
    )
    text = "no one direction turns an XOR label up everywhere"
    yield "figure-steering", None, Claim(text, Judgement(below(best, 1 - MARGIN), evidence, best))
