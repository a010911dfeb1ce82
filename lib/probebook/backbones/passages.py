"""Tokenize strings and conversations, and pick the tokens of a role or of a span."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from probebook.backbones.conversations import Conversation, Rendered, as_conversation
from probebook.backbones.long_texts import WINDOW, enough_tokens, surplus
from probebook.backbones.reader import Reader
from probebook.backbones.recipe import SPANS
from probebook.backbones.unknown_script import check_script
from probebook.sentences import Span

Text = str | Conversation
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Passage:
    """The ``ids`` that the model reads of a ``text``, and the positions that are ``chosen``.

    ``offsets`` (tokens, 2) are each token's characters, if the tokenizer gives them; a token that
    was added has (0, 0). ``length`` counts the tokens before any were cut.
    """

    text: str
    ids: list[int]
    offsets: np.ndarray | None
    chosen: list[int]
    length: int


def check_texts(texts: Iterable[Any]) -> list[Text]:
    """Each a string, or a list of messages."""
    if isinstance(texts, str):
        raise ValueError("texts must be a list of strings, not one string.")
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise ValueError("texts must be a list, not a table or a dict: give its column of texts.")
    checked: list[Text] = []
    for row, text in enumerate(texts):
        with _naming(row):
            checked.append(text if isinstance(text, str) else as_conversation(text))
            _check_characters(_words(checked[-1]))
    if not checked:
        raise ValueError("texts is empty.")
    return checked


def role_or_spans(tokens: Any) -> tuple[str | None, Any]:
    """The argument ``tokens``, as a recipe has it, and the spans if that is what it holds."""
    if tokens is None or isinstance(tokens, str):
        return tokens, None
    return SPANS, list(tokens) if isinstance(tokens, Iterator) else tokens


def passages(texts: Sequence[Text], reader: Reader, spans: Any = None) -> list[Passage]:
    """Each text's tokens, and among them those of its span, or of the recipe's role, or all."""
    role = None if reader.recipe.tokens == SPANS else reader.recipe.tokens
    if spans is None and reader.recipe.tokens == SPANS:
        raise ValueError("These features are those of a span, so each text needs one.")
    if spans is not None and role is not None:
        raise ValueError(f"These features are those of the role {role!r}, so they take no spans.")
    if (role is not None or spans is not None) and not reader.model.gives_offsets:
        raise reader.model.refusal("its tokenizer does not say where in a text a token stands.")
    checked = None if spans is None else _check_spans(spans, len(texts))
    check_script([_words(text) for text in texts], reader.model)
    found = []
    for row, text in enumerate(texts):
        with _naming(row):
            found.append(_passage(text, role, None if checked is None else checked[row], reader))
    return found


def _passage(given: Text, role: str | None, span: Span | None, reader: Reader) -> Passage:
    if isinstance(given, str):
        if role is not None:
            raise ValueError(f"it is a string, so no part of it has the role {role!r}.")
        if span is not None and not 0 <= span[0] < span[1] <= len(given):
            raise ValueError(f"{span} is not a span within its {len(given):,} characters.")
        text, spans, templated = given, [] if span is None else [span], False
    else:
        if span is not None:
            raise ValueError("it is a conversation, so pick its tokens by a role, not by a span.")
        chat = Rendered(given, reader.model.tokenizer)
        text, spans = chat.text, [] if role is None else chat.spans_of(role)
        templated = not chat.opens_with_content()

    ids, offsets, cut = (_of_template if templated else _of_string)(text, reader)
    kept = np.delete(np.arange(len(ids)), cut)
    chosen = np.arange(len(kept)) >= int(reader.recipe.behind_bos)
    if spans:
        inside = _overlapping(offsets, spans)
        chosen &= inside[kept]
        # A long reply may lose a part, as a long text does. A span is read whole.
        if len(kept) < len(ids) and (not chosen.any() or (role is None and inside[cut].any())):
            recipe, lost = reader.recipe, f"the role {role!r}" if role else f"the span {span}"
            raise ValueError(
                f"cutting it to {recipe.max_length} tokens on the {recipe.truncation_side} removes "
                f"tokens of {lost}. Raise max_length, or change truncation_side."
            )
    if not chosen.any():
        part = f"the span {span}" if span else f"the role {role!r}" if role else "it"
        raise ValueError(f"{part} has no tokens besides special ones.")
    return Passage(
        text,
        [ids[position] for position in kept],
        offsets[kept] if reader.model.gives_offsets else None,
        np.flatnonzero(chosen).tolist(),
        len(ids),
    )


def _of_string(text: str, reader: Reader) -> tuple[list[int], np.ndarray, slice]:
    """The ids and offsets within the model's special tokens, and the positions to cut."""
    model, recipe = reader.model, reader.recipe
    start, end = (0, len(text)) if recipe.verbatim else model.between_special_ends(text)
    ids, offsets = _tokens(text[start:end], reader, add_special_tokens=True)
    offsets[offsets[:, 1] > 0] += start
    prefix, (before, after) = [] if recipe.verbatim else model.prefix, model.special_ends
    ids, offsets = prefix + ids, np.pad(offsets, [(len(prefix), 0), (0, 0)])
    limit = recipe.max_length or 0
    return (
        ids,
        offsets,
        surplus(len(ids), limit, recipe.truncation_side, len(prefix) + before, after),
    )


def _of_template(text: str, reader: Reader) -> tuple[list[int], np.ndarray, slice]:
    """The same for a rendered chat. It is given no token, and it never loses its first."""
    recipe = reader.recipe
    ids, offsets = _tokens(text, reader, add_special_tokens=False)
    if len(text) > WINDOW:  # Only its end may have been tokenized.
        opening, opening_offsets = _tokens(text[:WINDOW], reader, add_special_tokens=False)
        ids[0], offsets[0] = opening[0], opening_offsets[0]
    return ids, offsets, surplus(len(ids), recipe.max_length or 0, recipe.truncation_side, 1, 0)


def _tokens(text: str, reader: Reader, add_special_tokens: bool) -> tuple[list[int], np.ndarray]:
    model, recipe = reader.model, reader.recipe
    ((ids, offsets),) = enough_tokens(
        model.tokenizer,
        [text],
        recipe.max_length or 0,
        recipe.truncation_side,
        add_special_tokens=add_special_tokens,
        return_offsets_mapping=model.gives_offsets,
    )
    return ids, np.array(offsets or [(0, 0)] * len(ids), int).reshape(-1, 2)


def _overlapping(offsets: np.ndarray, spans: Sequence[Span]) -> np.ndarray:
    """For each token, whether it has a character in one of the spans."""
    starts, ends = np.transpose(spans)
    return ((offsets[:, :1] < ends) & (offsets[:, 1:] > starts)).any(axis=1)


def _check_spans(spans: Any, count: int) -> list[Span]:
    form = f"tokens must be a role, or a (start, end) for each of the {count:,} texts"
    try:
        pairs = np.array(spans if hasattr(spans, "columns") else list(spans), float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{form}: {error}") from error
    if pairs.shape != (count, 2):
        raise ValueError(f"{form}, but its shape is {pairs.shape}.")
    for row, (start, end) in enumerate(pairs.tolist()):
        if not (start.is_integer() and end.is_integer()):
            raise ValueError(f"texts[{row}]: its span {(start, end)} is not two whole numbers.")
    return [(int(start), int(end)) for start, end in pairs]


def _check_characters(text: str) -> None:
    """JSON that was cut within an emoji leaves half of it, which no tokenizer takes."""
    if not text.isascii() and (half := _HALF_CHARACTER.search(text)):
        raise ValueError(f"{half[0]!r} is only half of a character. Remove it.")


def _words(text: Text) -> str:
    return text if isinstance(text, str) else " ".join(m.get("content") or "" for m in text)


@contextmanager
def _naming(row: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"texts[{row}]: {error}") from error
