"""Average each word's pieces into features, shard by shard through the cache."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from probebook.backbones.batches import pass_tokens
from probebook.backbones.feature_cache import Wanted, open_cache
from probebook.backbones.reader import Reader
from probebook.backbones.records import Features, new_records
from probebook.backbones.resumption import check_layers, through_cache
from probebook.backbones.text_model import TextModel, open_model
from probebook.backbones.unknown_script import check_script
from probebook.sentences import WordsInText, find_spans


@dataclass(frozen=True)
class Sentence:
    """Token ids, and for each word the positions of its pieces among them."""

    tokens: list[int]
    pieces: list[list[int]]


def extract_words(
    sentences: Iterable[Sequence[str]],
    model: str | Path,
    layers: Sequence[int] | None = None,
    *,
    texts: Iterable[str] | None = None,
    random_seed: int | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    scheduler: str | None = None,
    precision: str = "float32",
    revision: str | None = None,
) -> np.ndarray:
    """Pass sentences through a frozen model, and average the states of each word's pieces.

    The model reads each sentence's text, and a word's pieces are the tokens that overlap it. Every
    word gets a row: a sentence that is too long for the model, or a word that its tokenizer drops,
    is a ``ValueError`` before any work. A decoder reads a BOS token first, since the state at its
    first position says little about the word there.

    Parameters
    ----------
    sentences : lists of strings
        The words of each sentence.
    model : str or Path
        A name on the Hugging Face Hub, or a folder.
    layers : list of int, optional
        All by default; negative ones count from the end. Layer 0 is the embedding output.
    texts : strings, optional
        Each sentence as it was written, such as ``"I can't."`` for ``["I", "ca", "n't", "."]``.
        Without them, the words are joined by spaces.
    random_seed : int, optional
        Gives the model untrained weights, with the same architecture.
    device, batch_size, scheduler, precision, revision
        As for :func:`extract`.

    Returns
    -------
    float32 array (words, layers, width)
        The words of all sentences, in order.

    Examples
    --------
    >>> from probebook import extract_words
    >>> sentences = [["Probes", "generalise", "."], ["Sometimes", "."]]
    >>> texts = ["Probes generalise.", "Sometimes."]
    >>> extract_words(sentences, "distilbert/distilbert-base-uncased", [0, 4], texts=texts).shape
    (5, 2, 768)
    """
    opened = open_model(model, random_seed, revision=revision)
    chosen = check_layers(opened, layers)
    written = _check_sentences(sentences, texts)
    reader = Reader.of(opened, device, batch_size, scheduler, reads="words", precision=precision)
    return encode_words(written, reader, chosen).select("mean", chosen)


def encode_words(
    sentences: Iterable[Sequence[str]], reader: Reader, wanted: Wanted = None
) -> Features:
    """Compute what the cache lacks of the ``wanted`` layers, by default of all."""
    model = reader.model
    if reader.recipe.verbatim:
        plain = (list(each) if isinstance(each, WordsInText) else each for each in sentences)
        checked, prefix = _check_sentences(plain), []
    else:
        checked, prefix = _check_sentences(sentences), model.prefix
        check_script([words.text for words in checked], model)
    names, records = [_cache_name(words) for words in checked], sum(map(len, checked))
    return through_cache(
        open_cache(reader, names, wanted, records, poolings=1, words=prefix or "joined by spaces"),
        tokenized(checked, model, prefix),
        compute_words,
        unit="sentence",
        rows_of=lambda sentence: len(sentence.pieces),
    )


def compute_words(
    sentences: list[Sentence], reader: Reader, depth: int, progress: Callable[[int], object] = int
) -> np.ndarray:
    """One record for each word."""
    reader.forward_pass(depth)  # Loading is no part of a shard's time.
    start, firsts = time.perf_counter(), np.cumsum([0, *(len(each.pieces) for each in sentences)])
    pooled = np.zeros((firsts[-1], 1, len(reader.keeps(depth).layers), reader.width), np.float32)

    def read(row: int, states: torch.Tensor) -> None:
        values = states.numpy()
        for word, pieces in enumerate(sentences[row].pieces, firsts[row]):
            pooled[word, 0] = values[:, pieces].mean(axis=1)

    tokens = [sentence.tokens for sentence in sentences]
    pass_tokens(tokens, read, reader, depth, progress)
    return new_records(pooled, (time.perf_counter() - start) / len(pooled))


def tokenized(sentences: list[WordsInText], model: TextModel, prefix: list[int]) -> list[Sentence]:
    """Each sentence's tokens after the ``prefix``, and which of them belong to each word."""
    if not model.gives_offsets:
        raise model.refusal("its tokenizer does not say which word a token comes from.")
    return [_align(words, model, prefix) for words in sentences]


def _align(words: WordsInText, model: TextModel, prefix: list[int]) -> Sentence:
    """Give each word the tokens that cover one of its characters, or a space before it."""
    options = {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    found = model.tokenizer(words.text, verbose=False, **options)
    if len(tokens := prefix + found["input_ids"]) > model.longest_input:
        raise ValueError(
            f"{words.name} has {len(tokens)} tokens, and {model.name} reads at most "
            f"{model.longest_input}. Split it, so that no word is lost."
        )
    tokens_at: list[list[int]] = [[] for _ in range(len(words.text) + 1)]
    for position, (start, end) in enumerate(found["offset_mapping"]):
        if not found["special_tokens_mask"][position]:
            # A token that is only a space may have an empty span, where its word begins.
            for character in range(start, max(end, start + 1)):
                tokens_at[character].append(len(prefix) + position)
    pieces = []
    for number, (start, end) in enumerate(words.spans):
        if not any(tokens_at[start:end]):
            raise ValueError(
                f"word {number + 1} of {words.name} is {words[number]!r}, which the tokenizer of "
                f"{model.name} drops. Remove or replace that word."
            )
        with_spaces = tokens_at[len(words.text[:start].rstrip()) : end]
        pieces.append(sorted({position for each in with_spaces for position in each}))
    return Sentence(tokens, pieces)


def _cache_name(words: WordsInText) -> str:
    """The words alone, unless the text differs from them joined by spaces."""
    return json.dumps(words if words.text == " ".join(words) else [words.text, words.spans])


def _check_sentences(
    sentences: Iterable[Sequence[str]], texts: Iterable[str] | None = None
) -> list[WordsInText]:
    if not (given := list(sentences)):
        raise ValueError("sentences is empty.")
    written = [None] * len(given) if texts is None else list(texts)
    if isinstance(texts, str) or len(written) != len(given):
        raise ValueError(f"texts must hold one string for each of the {len(given):,} sentences.")
    return [_in_text(*pair, row) for row, pair in enumerate(zip(given, written, strict=True))]


def _in_text(sentence: Sequence[str], text: str | None, row: int) -> WordsInText:
    if isinstance(sentence, WordsInText) and text is None:
        return sentence
    if isinstance(sentence, str) or not isinstance(sentence, Iterable):
        raise ValueError(f"sentences[{row}] must be a list of words, not {sentence!r}.")
    if not (words := list(sentence)):
        raise ValueError(f"sentences[{row}] is empty.")
    for number, word in enumerate(words):
        if not isinstance(word, str) or not word.strip():
            raise ValueError(f"sentences[{row}][{number}] is {word!r}, not a word.")
    text = " ".join(words) if text is None else text
    if not isinstance(text, str) or (spans := find_spans(words, text)) is None:
        raise ValueError(
            f"texts[{row}] is {text!r}, which the words of sentences[{row}] do not spell."
        )
    return WordsInText(words, text, spans, f"sentences[{row}]")
