"""Which kind of input a model is to read of some examples."""

from typing import Any

from probebook.backbones.recipe import Reads
from probebook.inputs.examples import Examples


def raw_inputs(examples: Examples) -> tuple[Reads, list[Any]]:
    """The texts, sentences or images of examples that have no features yet."""
    if examples.images is not None:
        return "images", examples.images
    if examples.sentences is not None:
        return "words", examples.sentences
    return "texts", examples.texts or []
