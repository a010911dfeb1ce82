"""Several poolings in one call, and calls that leave the cache alone."""

from functools import partial

import numpy as np
import pytest

from probebook import extract
from probebook.backbones import extraction, feature_cache, resumption
from probebook.storage.locations import cache_folder

SHORT = ["good film", "the worst movie", "good film", "bad", "not good", "the worst movie"]
LONG = ["the film was not bad and this movie is great", "this is a bad film and not a good movie"]
TEXTS = [LONG[0], *SHORT, *LONG]
POOLINGS = ["last", "max", "mean", "first"]


@pytest.fixture
def embed(tiny_models):
    return partial(extract, model=tiny_models["gpt2"], max_length=6)


@pytest.fixture
def computed(monkeypatch):
    """The texts that the model reads, in shards of three."""
    texts, compute = [], extraction.compute_shard
    monkeypatch.setattr(resumption, "SHARD_SIZE", 3)
    monkeypatch.setattr(
        extraction, "compute_shard", lambda t, *r: texts.extend(t) or compute(t, *r)
    )
    return texts


@pytest.mark.parametrize("options", [{}, {"site": "heads", "truncation_side": "left"}])
@pytest.mark.parametrize(("cache", "cheap"), [(False, True), (True, True), (True, False)])
def test_several_poolings_equal_the_single_calls(
    embed, computed, monkeypatch, cache, cheap, options
):
    if not cheap:  # A single call then keeps one pooling, which must not serve for all.
        monkeypatch.setattr(feature_cache, "CHEAP_RECORD", 0)
        embed(TEXTS, pooling="max", layers=[2, 1], **options)
        computed.clear()
    found = embed(TEXTS, pooling=POOLINGS, layers=[2, 1], cache=cache, **options)
    # Unless one side is named, the texts that are cut are read again for their last token.
    assert computed == [*dict.fromkeys(TEXTS), *([] if options else LONG)]
    assert list(found) == POOLINGS
    for pooling, Z in found.items():
        assert (Z.dtype, Z.shape) == (np.float32, (9, 2, 2, 8) if options else (9, 2, 16))
        alone = embed(TEXTS, pooling=pooling, layers=[2, 1], cache=False, **options)
        np.testing.assert_allclose(Z, alone, atol=1e-5)


def test_a_list_gives_a_dict_whatever_it_holds(embed):
    last = embed(TEXTS, pooling="last")
    for poolings in (["last"], ("last", "last")):
        found = embed(TEXTS, pooling=poolings)
        assert list(found) == ["last"] and (found["last"] == last).all()


def test_texts_and_spans_may_come_from_iterators(embed):
    texts, spans = ["bad", "the film was not a good movie"], [(0, 3), (9, 16)]
    found = embed(iter(texts), pooling=["mean", "last"], tokens=iter(spans))
    for pooling, Z in found.items():
        np.testing.assert_allclose(Z, embed(texts, pooling=pooling, tokens=spans), atol=1e-5)


def test_without_the_cache_no_features_are_written_or_read(embed, computed):
    found = embed(TEXTS, cache=False)
    assert {file.suffix for file in cache_folder().rglob("*.*")} <= {".json"}
    np.testing.assert_allclose(found, embed(TEXTS), atol=1e-5)
    embed(TEXTS, cache=False)
    assert computed == [*dict.fromkeys(TEXTS)] * 3


@pytest.mark.parametrize(("limit", "value"), [("CHEAP_RECORD", 16), ("CHEAP_IN_ALL", 4 * 2 * 32)])
def test_a_part_of_a_call_that_kept_one_pooling_needs_no_pass(
    embed, computed, monkeypatch, limit, value
):
    monkeypatch.setattr(feature_cache, limit, value)
    whole = embed(SHORT)
    computed.clear()
    assert (embed(SHORT[:2], layers=[1]) == whole[:2, [1]]).all() and not computed
    # Where a pass is needed, it keeps the other poolings too.
    embed(["great", SHORT[0]], layers=[1])
    embed(["great", SHORT[0]], layers=[1], pooling="max")
    assert computed == ["great", SHORT[0]]
