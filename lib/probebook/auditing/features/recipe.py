"""The inputs that a model is to read of some examples."""

from dataclasses import replace
from typing import Any

import numpy as np

from probebook.backbones.recipe import Reads
from probebook.inputs.examples import Examples


def raw_inputs(examples: Examples) -> tuple[Reads, list[Any]]:
    """The texts, sentences or images of examples that have no features yet."""
    if examples.images is not None:
        return "images", examples.images
    if examples.sentences is not None:
        return "words", examples.sentences
    return "texts", examples.texts or []


def pick_examples(examples: Examples, rows: np.ndarray) -> Examples:
    """The ids and the raw inputs of some rows. Features, labels and all else stay as they are."""
    part = replace(examples, ids=examples.ids[rows], rows=None, digest=None)
    if examples.images is not None:
        return replace(part, images=[examples.images[row] for row in rows])
    if examples.texts is not None:
        spans = None if examples.spans is None else examples.spans[rows]
        return replace(part, texts=[examples.texts[row] for row in rows], spans=spans)
    if examples.sentences is None or examples.positions is None:
        return part
    # A word needs its whole sentence.
    sentence_of, words = sentence_numbers(examples), examples.positions[rows]
    needed = np.unique(sentence_of[words])
    positions = np.searchsorted(np.flatnonzero(np.isin(sentence_of, needed)), words)
    sentences = [examples.sentences[number] for number in needed]
    return replace(part, sentences=sentences, positions=positions)


def sentence_numbers(examples: Examples) -> np.ndarray:
    """For each word of all the sentences, the number of its own."""
    lengths = [len(words) for words in examples.sentences or ()]
    return np.repeat(np.arange(len(lengths)), lengths)
