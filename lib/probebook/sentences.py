"""A sentence's words together with its text, which need not have a space between them."""

from collections.abc import Iterable, Sequence

Span = tuple[int, int]


class WordsInText(list[str]):
    """A list of words that also knows the ``text``, and each word's span of characters in it.

    Words may share a span, as *zu* and *dem* do in the German *zum*. ``name`` says in an error
    which sentence is meant.
    """

    def __init__(self, words: Iterable[str], text: str, spans: Sequence[Span], name: str) -> None:
        super().__init__(words)
        self.text, self.spans, self.name = text, list(spans), name


def find_spans(words: Iterable[str], text: str) -> list[Span] | None:
    """Where each word stands, if the text is these words in order and otherwise only spaces."""
    spans, end = [], 0
    for word in map(str.strip, words):
        start = text.find(word, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(word)
        spans.append((start, end))
    return None if text[end:].strip() else spans
