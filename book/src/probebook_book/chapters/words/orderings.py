"""The orderings that two papers found for ELMo, and whether each holds for the chapter's model.

ELMo has an embedding and two contextual layers. Our last layer stands for its second. For its first
stands the most accurate of our layers in between, on the development words.
"""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from probebook.metrics.intervals import Estimate
from probebook.metrics.rulings import ruling
from probebook_book.chapters.words.records import name_of
from probebook_book.chapters.words.statistics import Evidence
from probebook_book.scoring.rules import difference

CONTROL_TASKS, MDL = "Hewitt and Liang", "Voita and Titov"
_VERDICTS = {"better": "carries over", "worse": "reversed", "inconclusive": "undecided"}
# What the paper found, what is compared here, and a difference that is positive if it holds.
Ordering = tuple[str, str, Estimate]


def orderings(evidence: Evidence) -> pd.DataFrame:
    """A row for each. Those of code length come twice, once for each probe of the code."""
    between = evidence.layers[1:-1]
    inner = evidence.best_layer(between) if between else None
    found = [(CONTROL_TASKS, "points", "", each) for each in _of_selectivity(evidence, inner)]
    found.append((MDL, "points", "", _of_the_embedding(evidence)))
    for probe, codes in evidence.codes.groupby("probe", sort=False):
        found += [(MDL, "bits", str(probe), each) for each in _of_codes(codes, inner)]
    return pd.DataFrame(
        {"source": source, "claim": claim, "compared": compared, "code": probe, "unit": unit}
        | {key: value * (100 if unit == "points" else 1) for key, value in asdict(gap).items()}
        | {"verdict": _VERDICTS[ruling(gap)]}
        for source, unit, probe, (claim, compared, gap) in found
    )


def _of_selectivity(evidence: Evidence, inner: int | None) -> Iterator[Ordering]:
    last, (_, narrow, *wider) = evidence.layers[-1], evidence.run.config["probes"]
    at, wide = inner or last, [narrow, *wider][-1]
    lead = evidence.more_selective((at, "linear"), (at, wide))
    yield "A linear probe is more selective than a wide MLP", f"linear − {wide}, layer {at}", lead
    if wider:
        lead = evidence.more_selective((at, narrow), (at, wide))
        yield "A narrower MLP is more selective", f"{narrow} − {wide}, layer {at}", lead
    if inner:
        test = evidence.gain(name_of("pretrained", inner), name_of("pretrained", last))
        lead = Estimate(test.delta, test.low, test.high)
        yield "A lower layer is more accurate than the last", f"layer {inner} − {last}", lead
        lead = evidence.more_selective((last, "linear"), (inner, "linear"))
        yield "Yet the last layer is more selective", f"layer {last} − {inner}", lead


def _of_the_embedding(evidence: Evidence) -> Ordering:
    row = evidence.selectivity.query("backbone == 'pretrained' and layer == 0").iloc[-1]
    claim = "At layer 0, a wide MLP scores higher on the control task than on the real one"
    return claim, f"control − real, {row['probe']}", Estimate(-row.value, -row.high, -row.low)


def _of_codes(codes: pd.DataFrame, inner: int | None) -> Iterator[Ordering]:
    """The codes' errors are combined as if independent. They share their words, so this is safe."""
    by_name = codes.set_index(["backbone", "task", "layer"])
    layers = codes["layer"].unique().tolist()
    last, at = layers[-1], inner or layers[-1]

    def bits(layer: int, task: str = "real", backbone: str = "pretrained") -> Estimate:
        return Estimate(*by_name.loc[(backbone, task, layer), ["value", "low", "high"]])

    gaps = {layer: difference(bits(layer, "control"), bits(layer)) for layer in layers}
    closest = min(gaps, key=lambda layer: gaps[layer].low)
    claim = "The control task has the longer code at every layer"
    yield claim, f"control − real, closest at layer {closest}", gaps[closest]
    gap = difference(bits(last, "control"), bits(0, "control"))
    yield "The control task's code grows with depth", f"layer {last} − 0", gap
    yield "Context shortens the real task's code", f"layer 0 − {at}", difference(bits(0), bits(at))
    if inner:
        gap = difference(bits(last), bits(inner))
        yield "A lower layer has a shorter code than the last", f"layer {last} − {inner}", gap
    gap = difference(bits(at, backbone="random"), bits(at))
    yield "Random weights give a longer code", f"random − pretrained, layer {at}", gap
    gap = difference(bits(0, backbone="random"), bits(at, backbone="random"))
    yield "Even random layers shorten the embedding's code", f"random, layer 0 − {at}", gap
