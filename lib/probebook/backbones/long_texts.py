"""Tokenize only the end of a long text that is read: a tokenizer needs 200 bytes a character."""

from collections.abc import Iterator, Sequence
from typing import Any

WINDOW = 2**14  # characters
_WIDEST_WINDOW = 2**20
# A cut can change the tokens beside it, so this many must lie between it and those that are kept.
_MARGIN = 1000
_BATCH = 64


def enough_tokens(
    tokenizer: Any, texts: Sequence[str], count: int, truncation_side: str
) -> Iterator[list[int]]:
    """The ids of each text, or of a part that has the same ``count`` tokens at the end that stays.

    A text of up to ``WINDOW`` characters is always tokenized whole.
    """

    def tokenized(batch: Sequence[str], size: int) -> list[list[int]]:
        parts = [text[-size:] if truncation_side == "left" else text[:size] for text in batch]
        return tokenizer(parts, verbose=False)["input_ids"]

    for start in range(0, len(texts), _BATCH):
        batch = texts[start : start + _BATCH]
        for text, ids in zip(batch, tokenized(batch, WINDOW), strict=True):
            size = WINDOW
            while size < len(text) and len(ids) < count + _MARGIN:
                if size >= max(_WIDEST_WINDOW, 16 * count):
                    raise ValueError(
                        f"The text that begins {text[:30]!r} has only {len(ids):,} tokens in "
                        f"{size:,} of its {len(text):,} characters. Remove its long run of blanks "
                        "or of unbroken characters."
                    )
                size *= 4
                (ids,) = tokenized([text], size)
            yield ids
