"""The hidden states of each token, without pooling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from probebook.backbones.batches import pass_tokens
from probebook.backbones.loaded import open_given
from probebook.backbones.passages import Passage, check_texts, passages, role_or_spans
from probebook.backbones.reader import Reader
from probebook.backbones.records import Kept
from probebook.backbones.resumption import check_layers, progress_bar


class TextTokens(NamedTuple):
    """One text's share of ``TokenFeatures``."""

    text: str
    tokens: list[str]
    features: np.ndarray
    offsets: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class TokenFeatures(Sequence[TextTokens]):
    """Each text's tokens and their features. A slice, a list of rows or a mask picks some texts.

    Attributes
    ----------
    texts : list of str
        The strings that were given, or what the chat template made of the conversations.
    tokens : list of lists of str
        Each token as it stands in its text. The pieces of one character each show all of it.
    features : list of float32 arrays (tokens, layers, width)
        At the site ``"heads"``, (tokens, layers, heads, head width).
    offsets : list of int arrays (tokens, 2), or None
        Each token's start and end in ``texts``, if the tokenizer gives them. A special token that
        was added has (0, 0).
    layers : list of int
        The model's layers that ``features`` holds, out of ``layer_count``.
    """

    texts: list[str]
    tokens: list[list[str]]
    features: list[np.ndarray]
    offsets: list[np.ndarray] | None
    layers: list[int]
    layer_count: int

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            offsets = None if self.offsets is None else self.offsets[rows]
            return TextTokens(self.texts[rows], self.tokens[rows], self.features[rows], offsets)
        picked = np.arange(len(self))[rows]
        return replace(
            self,
            texts=[self.texts[row] for row in picked],
            tokens=[self.tokens[row] for row in picked],
            features=[self.features[row] for row in picked],
            offsets=None if self.offsets is None else [self.offsets[row] for row in picked],
        )

    def __repr__(self) -> str:
        count = sum(map(len, self.tokens))
        return f"<TokenFeatures: {count:,} tokens of {len(self):,} texts, at layers {self.layers}>"

    def layer(self, k: int) -> list[np.ndarray]:
        """For each text, an array (tokens, width) of the model's layer k, heads side by side."""
        if (number := k + self.layer_count if k < 0 else k) not in self.layers:
            raise ValueError(f"Layer {k} was not extracted. The layers are {self.layers}.")
        place = self.layers.index(number)
        return [each[:, place].reshape(len(each), -1) for each in self.features]


def extract_tokens(
    texts: Iterable[Any],
    model: Any,
    max_length: int | None = None,
    layers: Sequence[int] | None = None,
    random_seed: int | None = None,
    *,
    tokens: Any = None,
    site: str = "residual",
    tokenizer: Any = None,
    device: str = "auto",
    batch_size: int | None = None,
    precision: str = "float32",
    revision: str | None = None,
    truncation_side: str = "right",
) -> TokenFeatures:
    """Pass texts through a frozen model, and keep the hidden states of each token.

    The tokens are those that :func:`extract` pools, so a decoder's BOS token is not among them.
    Nothing is cached, and all of it is held in memory: ask only for the layers that you need.

    Parameters
    ----------
    texts, model, max_length, layers, random_seed, tokens, site, tokenizer
        As for :func:`extract`.
    device, batch_size, precision, revision, truncation_side
        As for :func:`extract`.

    Returns
    -------
    TokenFeatures
        A sequence over the texts, with their ``tokens``, ``features`` and ``offsets``.
        ``layer(k)`` is what an :class:`AttentionProbe` takes.

    Examples
    --------
    >>> from probebook import extract_tokens
    >>> found = extract_tokens(["A fine film.", "Dull."], "distilbert/distilbert-base-uncased")
    >>> found.tokens[1], found.layer(4)[1].shape
    (['[CLS]', 'Dull', '.', '[SEP]'], (4, 768))
    """
    opened = open_given(model, tokenizer, random_seed, revision=revision)
    picked, spans = role_or_spans(tokens)
    reader = Reader.of(
        opened,
        device,
        batch_size,
        max_length=max_length,
        truncation_side=truncation_side,
        precision=precision,
        site=site,
        tokens=picked,
    )
    layers = check_layers(opened, layers, site)
    found = passages(check_texts(texts), reader, spans)
    kept = Kept(tuple(sorted(set(layers))))
    reader, places = replace(reader, kept=kept), [kept.layers.index(layer) for layer in layers]
    features: dict[int, np.ndarray] = {}

    def read(row: int, states: torch.Tensor) -> None:
        chosen = states[places][:, found[row].chosen].transpose(0, 1)
        features[row] = reader.by_head(chosen.contiguous().numpy())

    with progress_bar(len(found), "text") as bar:
        pass_tokens([each.ids for each in found], read, reader, kept.depth, bar.update)
    return TokenFeatures(
        [each.text for each in found],
        [_readable(each, opened.tokenizer) for each in found],
        [features[row] for row in range(len(found))],
        [each.offsets[each.chosen] for each in found if each.offsets is not None] or None,
        layers,
        opened.layer_count,
    )


def _readable(passage: Passage, tokenizer: Any) -> list[str]:
    names = []
    for position in passage.chosen:
        start, end = (0, 0) if passage.offsets is None else passage.offsets[position]
        names.append(passage.text[start:end] or tokenizer.decode([passage.ids[position]]))
    return names
