"""Pool a text model's hidden states into features, shard by shard through the cache."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, overload

import numpy as np

from probebook.backbones import resumption
from probebook.backbones.feature_cache import Wanted, open_cache
from probebook.backbones.loaded import open_given
from probebook.backbones.model import reusing
from probebook.backbones.passages import Text, check_texts, passages, role_or_spans
from probebook.backbones.reader import Reader, check_choice
from probebook.backbones.recipe import POOLINGS
from probebook.backbones.records import Features, Kept
from probebook.backbones.resumption import check_layers, progress_bar, through_cache
from probebook.backbones.shards import compute_passages, compute_shard
from probebook.backbones.unknown_script import check_script

# The features by their pooling, and which of the texts were cut short.
_Pooled = tuple[dict[str, np.ndarray], np.ndarray]


@overload
def extract(
    texts: Iterable[Any], model: Any, *arguments: Any, pooling: str = ..., **options: Any
) -> np.ndarray: ...
@overload
def extract(
    texts: Iterable[Any], model: Any, *, pooling: list[str] | tuple[str, ...], **options: Any
) -> dict[str, np.ndarray]: ...
def extract(  # type: ignore[misc]
    texts: Iterable[Any],
    model: Any,
    max_length: int | None = None,
    pooling: str | list[str] | tuple[str, ...] = "mean",
    layers: Sequence[int] | None = None,
    random_seed: int | None = None,
    *,
    tokens: Any = None,
    site: str = "residual",
    tokenizer: Any = None,
    device: str = "auto",
    batch_size: int | None = None,
    scheduler: str | None = None,
    precision: str = "float32",
    revision: str | None = None,
    truncation_side: str | None = None,
    cache: bool = True,
) -> np.ndarray | dict[str, np.ndarray]:
    """Pass texts through a frozen model, and pool each layer's hidden states into features.

    The pass stops at the deepest layer asked for, and a repeated text is embedded once. The
    features are cached, and while that is cheap so are the other poolings and the earlier layers.
    Nothing is cached of a loaded model. A small model stays in the CPU's memory until another one
    is loaded, so that a loop of calls loads it once.

    Parameters
    ----------
    texts : n strings, or n conversations
        What the model reads. Special tokens at their ends are not doubled, and a script that the
        tokenizer lacks is refused. A conversation is a list of ``{"role", "content"}``, and goes
        through the chat template.
    model : str, Path or transformers model
        A name on the Hugging Face Hub, a folder, or a loaded model, which is left as it is. Of a
        model such as CLIP, the text part.
    max_length : int, optional
        How many tokens of each text are read, special ones included: 256, or the model's limit.
    pooling : str, or list of str
        ``"mean"``, ``"max"``, ``"first"`` or ``"last"``, over those tokens. A decoder reads them
        behind a BOS token, which is left out, so its ``"first"`` is the text's own first token.
        Several are taken in one pass, and give a dict of arrays, which :func:`scan` takes as it is.
    layers : list of int, optional
        All by default; negative ones count from the end. Layer 0 is the embedding output, and the
        last layer is the last hidden state as transformers returns it.
    random_seed : int, optional
        Gives the model untrained weights, with the same architecture and tokenizer.
    tokens : str, or n pairs of int, optional
        Pools only the content of a role's messages, such as ``"assistant"``, or the tokens that
        overlap each string's ``(start, end)`` of characters. The model still reads the whole text.
    site : str
        ``"residual"`` is the stream between the blocks. ``"attention"`` and ``"mlp"`` are what
        these put out, and ``"heads"`` is each head before the output projection. At those three,
        layer k is in the block whose output is layer k, so there is no layer 0.
    tokenizer : transformers tokenizer, optional
        That of a loaded model.
    device : str
        ``"auto"`` (CUDA, else MPS, else the CPU), ``"cpu"``, ``"cuda"``, ``"cuda:N"`` or ``"mps"``.
        For a loaded model, ``"auto"`` is where it is.
    batch_size : int, optional
        The most texts in one forward pass. By default it is chosen for the device.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the model.
    precision : str
        ``"float32"``, or ``"bfloat16"`` for the matrix products. Each has its own cache entries.
        A processor without bfloat16 instructions warns, and computes and caches float32.
    revision : str, optional
        A commit, branch or tag of a model on the Hub, such as a training checkpoint.
    truncation_side : str, optional
        Where a longer text is cut: ``"right"`` keeps its beginning, and ``"left"`` its end.
        By default ``"left"`` for last-token pooling, and ``"right"`` for the others. If both kinds
        are asked for, such a text is then read twice.
    cache : bool
        Whether features are read from disk and stored there. Those used once need no room.

    Returns
    -------
    float32 array (n, layers, width)
        At the site ``"heads"``, (n, layers, heads, head width).

    Examples
    --------
    >>> from probebook import extract
    >>> extract(["A fine film.", "Dull."], "distilbert/distilbert-base-uncased").shape
    (2, 7, 768)
    """
    several = isinstance(pooling, list | tuple)
    poolings: list[Any] = list(pooling) if several else [pooling or "mean"]
    for each in poolings or [pooling]:
        check_choice("pooling", each, POOLINGS)
    from_both_ends = truncation_side is None and "last" in poolings and len(set(poolings)) > 1
    if truncation_side is None:
        truncation_side = "left" if set(poolings) == {"last"} else "right"
    if scheduler is not None and not cache:
        raise ValueError("A scheduler's results are gathered in the cache, so cache must be True.")
    texts, (picked, spans) = check_texts(texts), role_or_spans(tokens)
    with reusing(open_given(model, tokenizer, random_seed, revision=revision)) as opened:
        reader = Reader.of(
            opened,
            device,
            batch_size,
            scheduler,
            pooling=poolings[0],
            max_length=max_length,
            truncation_side=truncation_side,
            precision=precision,
            site=site,
            tokens=picked,
        )
        chosen = check_layers(opened, layers, site)
        pooled = _from_the_cache if cache and opened.cached else _past_the_cache
        found, cut = pooled(_work(texts, reader, spans), reader, poolings, chosen)
        if from_both_ends and cut.any():
            recipe = replace(reader.recipe, pooling="last", truncation_side="left")
            reader = replace(reader, recipe=recipe)
            ends, _ = pooled(_work(texts, reader, spans).only(cut), reader, ["last"], chosen)
            found["last"][cut] = ends["last"]
    found = {each: reader.by_head(Z) for each, Z in found.items()}
    return found if several else found[poolings[0]]


def encode(
    texts: Iterable[Any], reader: Reader, wanted: Wanted = None, spans: Any = None
) -> Features:
    """Compute what the cache lacks of the ``wanted`` layers, by default of all."""
    return _cached(_work(check_texts(texts), reader, spans), reader, wanted)


class _Work(NamedTuple):
    """``examples`` for ``compute``. The cache knows them by ``names`` and ``reading``."""

    names: list[str]
    examples: list[Any]
    compute: Callable[..., np.ndarray]
    reading: dict[str, object]

    def only(self, marked: np.ndarray) -> "_Work":
        names, examples = list(compress(self.names, marked)), list(compress(self.examples, marked))
        return self._replace(names=names, examples=examples)


def _work(texts: Sequence[Text], reader: Reader, spans: Any) -> _Work:
    """Whole strings are known by their text, so that cached ones need not be tokenized."""
    recipe, model = reader.recipe, reader.model
    strings = [text for text in texts if isinstance(text, str)]
    if len(strings) < len(texts) or recipe.tokens is not None or spans is not None:
        found = passages(texts, reader, spans)
        names = [json.dumps([each.ids, each.chosen, each.length]) for each in found]
        return _Work(names, found, compute_passages, {"known_by": "tokens"})
    if not recipe.verbatim:
        strings = [model.without_special_ends(text) for text in strings]
    check_script(strings, model)
    reading = {"max_length": recipe.max_length, "truncation_side": recipe.truncation_side}
    first_pooled = {"first_pooled": 1} if recipe.behind_bos else {}
    return _Work(strings, strings, compute_shard, {**reading, **first_pooled})


def _cached(work: _Work, reader: Reader, wanted: Wanted) -> Features:
    cache = open_cache(reader, work.names, wanted, len(work.names), len(POOLINGS), **work.reading)
    return through_cache(cache, work.examples, work.compute, unit="text")


def _from_the_cache(work: _Work, reader: Reader, poolings: list[str], layers: list[int]) -> _Pooled:
    if len(poolings) > 1:  # A reader without a pooling of its own keeps them all.
        reader = replace(reader, recipe=replace(reader.recipe, pooling=None))
    features = _cached(work, reader, layers)
    cut = features.column("length") > features.column("tokens")
    return {each: features.select(each, layers) for each in poolings}, cut


def _past_the_cache(work: _Work, reader: Reader, poolings: list[str], layers: list[int]) -> _Pooled:
    size = resumption.SHARD_SIZE
    named = dict(zip(work.names, work.examples, strict=True))
    numbers = {name: number for number, name in enumerate(named)}
    shards, places = np.divmod([numbers[name] for name in work.names], size)
    kept = Kept(tuple(sorted(set(layers))), poolings[0] if len(poolings) == 1 else None)
    shape = len(places), len(layers), reader.width
    found = {each: np.empty(shape, np.float32) for each in poolings}
    distinct, cut = list(named.values()), np.zeros(len(places), bool)
    with progress_bar(len(distinct), "text") as bar:
        for start in range(0, len(distinct), size):
            shard, rows = distinct[start : start + size], shards == start // size
            records = work.compute(shard, replace(reader, kept=kept), kept.depth, bar.update)
            cut[rows] = (records["length"] > records["tokens"])[places[rows]]
            for each, Z in found.items():
                Z[rows] = kept.select(records, each, layers)[places[rows]]
    return found, cut
