"""Time ``intervene`` on 1,500 SST sentences at one layer, with its controls and its steering."""

from functools import partial
from typing import Any

from benchmarks import inputs
from benchmarks.measure import require, timed
from probebook import intervene
from probebook.backbones.precision import has_bfloat16
from probebook_book.datasets.sst import load_sst

LAYER = 4
ASKED: dict[str, Any] = {
    "template": "{text} it was [MASK] .",
    "words": ["terrible", "great"],
    "layers": [LAYER],
}


def main() -> None:
    """The pretrained DistilBERT, in each precision that the processor has."""
    sentences = load_sst("train")[:1500]
    ask = partial(intervene, sentences["text"], sentences["label"], inputs.MODEL, **ASKED)
    for precision in ("float32", "bfloat16") if has_bfloat16("cpu") else ("float32",):
        seconds, result = timed(partial(ask, precision=precision))
        require(result.verdict == "used", f"sentiment should be used, but: {result.sentence}")
        steps = result.run.config["seconds"]
        print(f"layer {LAYER}, {precision}: {seconds:.0f} s; steps {steps}", flush=True)
