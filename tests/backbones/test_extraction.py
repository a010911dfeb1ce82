import shutil
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import transformers

from probebook import extract
from probebook.backbones import extraction, resumption
from probebook.backbones.model import let_go
from probebook.backbones.reader import Reader
from probebook.backbones.text_model import ModelError, open_model
from probebook.storage import sealed
from probebook.storage.locations import cache_folder

WORDS = ["the", "film", "is", "was", "good", "bad", "not", "great"]
TEXTS = [" ".join(np.random.default_rng(n).choice(WORDS, n)) for n in (9, 1, 30, 4, 17, 2, 12)]
POOL = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "first": lambda states: states[:, 0],
    "last": lambda states: states[:, -1],
}


@pytest.fixture
def model(tiny_models):
    return tiny_models["distilbert"]


@pytest.fixture
def computed(monkeypatch):
    """The texts of each shard that is computed, with three texts to a shard."""
    calls, original = [], extraction.compute_shard
    monkeypatch.setattr(resumption, "SHARD_SIZE", 3)
    monkeypatch.setattr(
        extraction, "compute_shard", lambda t, *rest: calls.append(t) or original(t, *rest)
    )
    return calls


def one_at_a_time(name, texts, max_length):
    network = transformers.AutoModel.from_pretrained(name).eval()
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    bos = [network.config.bos_token_id] if network.config.model_type == "gpt2" else []
    for text in texts:
        ids = bos + tokenizer(text, truncation=True, max_length=max_length - len(bos)).input_ids
        with torch.no_grad():
            states = network(torch.tensor([ids]), output_hidden_states=True).hidden_states
        yield torch.cat(states)[:, len(bos) :].numpy()


@pytest.mark.parametrize("architecture", ["distilbert", "gpt2", "t5"])
@pytest.mark.parametrize("batch_size", [1, 3, 50])
def test_features_equal_a_pass_over_one_text_at_a_time(tiny_models, architecture, batch_size):
    states = list(one_at_a_time(tiny_models[architecture], TEXTS, 20))
    for pooling, pool in POOL.items():
        options = {"batch_size": batch_size, "truncation_side": "right"}
        ours = extract(TEXTS, tiny_models[architecture], 20, pooling, **options)
        assert (ours.dtype, ours.shape) == (np.float32, (len(TEXTS), 3, 16))
        np.testing.assert_allclose(ours, [pool(each) for each in states], atol=1e-4)


@pytest.mark.parametrize("architecture", ["distilbert", "gpt2", "t5"])
@pytest.mark.parametrize("layers", [[0, 1], [0, 1, 2]])
def test_passes_side_by_side_keep_their_texts_apart(tiny_models, architecture, layers, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    texts = [" ".join(np.random.default_rng(n).choice(WORDS, 1 + n % 25)) for n in range(100)]
    expected = [each.mean(axis=1) for each in one_at_a_time(tiny_models[architecture], texts, 20)]
    torch.set_num_threads(4)
    ours = extract(texts, tiny_models[architecture], 20, layers=layers, device="cpu", batch_size=4)
    np.testing.assert_allclose(ours, np.array(expected)[:, layers], atol=1e-4)
    assert torch.get_num_threads() == 4


@pytest.mark.hub
@pytest.mark.parametrize(
    ("name", "pooling"),
    [
        ("distilbert/distilbert-base-uncased", "mean"),
        ("google-bert/bert-base-uncased", "first"),
        ("sentence-transformers/all-MiniLM-L6-v2", "max"),
        ("distilbert/distilgpt2", "last"),
    ],
)
def test_a_real_model_equals_a_pass_over_one_text_at_a_time(name, pooling):
    texts = [*TEXTS, " ", "Ça, c'est <br /> du cinéma!"]
    expected = np.array([POOL[pooling](states) for states in one_at_a_time(name, texts, 24)])
    close = {"atol": 1e-4, "rtol": 1e-4}  # A few of GPT-2's features run into the hundreds.
    ours = partial(extract, texts, name, 24, pooling, truncation_side="right")
    np.testing.assert_allclose(ours([0, 2]), expected[:, [0, 2]], **close)
    np.testing.assert_allclose(ours(), expected, **close)
    assert len(open_model(name).revision) == 40


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_equals_the_cpu(model):
    on_cpu = extract(TEXTS, model, 20, device="cpu")
    shutil.rmtree(cache_folder())
    np.testing.assert_allclose(extract(TEXTS, model, 20, device="cuda"), on_cpu, atol=1e-4)


@pytest.mark.parametrize("architecture", ["distilbert", "gpt2"])
def test_last_token_pooling_keeps_the_ends_and_the_special_tokens(tiny_models, architecture):
    model, room = tiny_models[architecture], 5 if architecture == "gpt2" else 4
    texts = ["the film was not bad the film is good", "the film was not bad the film is bad", "bad"]
    right = extract(texts, model, 6, "last", truncation_side="right")
    left = extract(texts, model, 6, "last")
    assert (right[0] == right[1]).all() and not np.allclose(left[0], left[1])
    ends = [" ".join(text.split()[-room:]) for text in texts]
    np.testing.assert_allclose(left, extract(ends, model, 6, "last"), atol=1e-5)


def test_more_shards_than_files_may_be_open(model, monkeypatch, request):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resumption, "SHARD_SIZE", 1)
    texts = [" ".join(words) for words in product(WORDS, repeat=3)][:150]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    request.addfinalizer(partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits))
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 60, limits[1])
    )
    first = extract(texts, model, 20, layers=[0])
    monkeypatch.setattr(extraction, "compute_shard", None)
    assert (extract(texts, model, 20, layers=[0]) == first).all()
    monkeypatch.setattr(resumption, "SHARD_SIZE", 500)  # One shard, copied from all the others.
    assert (extract(texts, model, 20, layers=[0]) == first).all()


def test_the_first_token_is_constant_at_layer_0_only(model):
    spread = np.ptp(extract(TEXTS, model, 20, "first"), axis=0).max(axis=1)
    assert spread[0] == 0 and (spread[1:] > 1e-4).all()


def test_token_counts_and_memory_maps(model):
    features = extraction.encode(TEXTS, Reader.of(open_model(model), "cpu", 4, max_length=20))
    lengths = np.array([len(text.split()) + 2 for text in TEXTS])
    assert (features.column("length") == lengths).all()
    assert (features.column("tokens") == lengths.clip(max=20)).all()
    assert all(isinstance(shard, np.memmap) for shard in features.shards)


def test_a_random_model_depends_on_its_seed_alone_and_has_no_dropout(model):
    state = torch.get_rng_state()
    first = extract(TEXTS, model, 20, random_seed=0)
    assert (torch.get_rng_state() == state).all()
    let_go()
    shutil.rmtree(cache_folder())
    np.testing.assert_allclose(
        extract(TEXTS, model, 20, random_seed=0, batch_size=2), first, atol=1e-5
    )
    for other in (1, None):
        assert (
            np.abs(extract(TEXTS, model, 20, random_seed=other) - first).max(axis=(0, 2)).min()
            > 0.1
        )


def test_the_cache_ignores_pooling_layers_batch_and_device(model, computed):
    everything = extract(TEXTS, model, 20)
    assert len(computed) == 3
    extract(TEXTS, model, 20, "max", batch_size=1, device="cpu")
    assert (extract(TEXTS, model, 20, layers=[-1, 0]) == everything[:, [2, 0]]).all()
    assert len(computed) == 3


def test_the_cache_follows_length_seed_texts_and_files(model, computed, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    extract(TEXTS[:2], model, 20)
    extract(TEXTS[:2], copy, 20)
    assert len(computed) == 1
    extract(TEXTS[:2], model, 21)
    extract(TEXTS[:2], model, 20, random_seed=0)
    extract(TEXTS[1:3], model, 20)
    weights = safetensors.numpy.load_file(model / "model.safetensors")
    safetensors.numpy.save_file({k: 2 * v for k, v in weights.items()}, copy / "model.safetensors")
    extract(TEXTS[:2], copy, 20)
    assert len(computed) == 5


def test_a_text_is_embedded_once_wherever_it_recurs(model, computed):
    expected = extract(TEXTS[:5], model, 20)
    rows = [4, 4, 0, 2, 1, 4, 3]
    mixed = extract([TEXTS[6], TEXTS[6], *(TEXTS[row] for row in rows), TEXTS[6]], model, 20)
    assert computed == [TEXTS[:3], TEXTS[3:5], [TEXTS[6]]]
    assert (mixed[2:-1] == expected[rows]).all() and (mixed[0] == mixed[-1]).all()


def test_a_shard_without_its_list_of_texts_is_used_and_listed_again(model, computed):
    expected = extract(TEXTS, model, 20)
    for listing in cache_folder().rglob("*.texts"):
        listing.unlink()
    assert (extract(TEXTS, model, 20) == expected).all()
    assert (extract(TEXTS[::-1], model, 20) == expected[::-1]).all()
    assert len(computed) == 3


def test_a_damaged_list_of_texts_points_to_no_other_texts_features(model, computed):
    expected = extract(TEXTS[:3], model, 20)
    (listing,) = cache_folder().rglob("*.texts")
    listing.write_text("\n".join(listing.read_text().split()[::-1]))
    np.testing.assert_allclose(extract(TEXTS[:2], model, 20), expected[:2], atol=1e-5)
    assert computed == [TEXTS[:3], TEXTS[:2]]


def test_a_call_searches_no_folder_for_each_of_its_shards(model, monkeypatch):
    searches, find = [], sealed.find
    monkeypatch.setattr(sealed, "find", lambda path: searches.append(path) or find(path))
    counts = []
    for text in TEXTS:
        searches.clear()
        extract([text, "this film"], model, 20)
        counts.append(len(searches))
    assert counts[-1] == counts[1]


def test_a_frugal_reader_keeps_only_what_is_asked_for(model, computed):
    expected = extract(TEXTS[:3], model, 20, "max", [1])
    reader = replace(Reader.of(open_model(model), pooling="max", max_length=20), frugal=True)
    features = extraction.encode(TEXTS[:5], reader, [1])
    assert [shard["pooled"].shape for shard in features.shards] == [(3, 4, 2, 16), (2, 1, 1, 16)]
    assert (features.select("max", [1])[:3] == expected).all()
    assert computed == [TEXTS[:3], TEXTS[3:5]]


@pytest.mark.parametrize("architecture", ["distilbert", "gpt2", "t5"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_shallow_pass_runs_no_deeper_block(tiny_models, architecture, depth):
    opened, seen = open_model(tiny_models[architecture]), set()
    (blocks,) = [
        each
        for name, each in opened.network.named_modules()
        if name in ("transformer.layer", "h", "block")
    ]
    for number, block in enumerate(blocks):
        block.register_forward_hook(
            lambda _, args, __, number=number: seen.add((number, args[0].shape[1]))
        )
    reader = Reader.of(opened, "cpu", 50, max_length=20)
    ours = extraction.encode(TEXTS, reader, range(depth)).select("mean", range(depth))
    assert {number for number, length in seen if length == 20} == set(range(depth - 1))
    states = one_at_a_time(tiny_models[architecture], TEXTS, 20)
    np.testing.assert_allclose(ours, [each[:depth].mean(axis=1) for each in states], atol=1e-4)


def test_a_model_that_shares_its_blocks_is_run_to_its_end(model, tmp_path):
    size = {"embedding_size": 8, "hidden_size": 16, "intermediate_size": 16, "vocab_size": 20}
    config = transformers.AlbertConfig(num_hidden_layers=3, num_attention_heads=2, **size)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "albert")
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(tmp_path / "albert")
    expected = [each[[1]].mean(axis=1) for each in one_at_a_time(tmp_path / "albert", TEXTS, 20)]
    ours = extract(TEXTS, tmp_path / "albert", 20, layers=[1])
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_deep_features_serve_a_shallow_request_but_not_the_reverse(model, computed):
    shallow = extract(TEXTS[:2], model, 20, layers=[0])
    assert (extract(TEXTS[:3], model, 20)[:2, :1] == shallow).all()
    extract(TEXTS[2:0:-1], model, 20, layers=[1])
    assert computed == [TEXTS[:2], TEXTS[:3]]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:200], lambda b: b[:-300] + b"\1" * 300, lambda b: b""]
)
def test_a_damaged_shard_is_recomputed(model, computed, damage):
    expected = extract(TEXTS, model, 20)
    shard = min(cache_folder().rglob("*.npy"))
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert (extract(TEXTS, model, 20) == expected).all()
    assert len(computed) == 4


def test_an_interrupted_extraction_resumes(model, computed, monkeypatch):
    expected = extract(TEXTS, model, 20)
    shutil.rmtree(cache_folder())
    counting = extraction.compute_shard

    def interrupted(texts, *rest):
        if texts == TEXTS[3:6]:
            raise KeyboardInterrupt
        return counting(texts, *rest)

    monkeypatch.setattr(extraction, "compute_shard", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(TEXTS, model, 20)
    monkeypatch.setattr(extraction, "compute_shard", counting)
    computed.clear()
    assert (extract(TEXTS, model, 20) == expected).all()
    assert computed == [TEXTS[3:6], TEXTS[6:]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"texts": "one text"}, "texts must be a list"),
        ({"texts": pd.DataFrame({"text": TEXTS})}, "give its column of texts"),
        ({"texts": {"text": TEXTS}}, "give its column of texts"),
        ({"texts": []}, "texts is empty"),
        ({"texts": ["good", float("nan")]}, r"texts\[1\]"),
        ({"max_length": 65}, "max_length must be 3 to 64"),
        ({"pooling": "average"}, "pooling"),
        ({"pooling": ["mean", "average"]}, "not 'average'"),
        ({"pooling": []}, "pooling must be one of"),
        ({"cache": False, "scheduler": "unused"}, "cache must be True"),
        ({"layers": [3]}, "layers must be among 0 to 2"),
        ({"batch_size": 0}, "batch_size"),
        ({"truncation_side": "middle"}, "truncation_side must be left or right"),
        ({"precision": "float16"}, "precision must be float32 or bfloat16"),
        ({"revision": "main"}, "revision is for a model on the Hugging Face Hub"),
        ({"device": "gpu"}, "device"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_bad_arguments_are_named(model, change, message):
    with pytest.raises(ValueError, match=message):
        extract(**{"texts": TEXTS, "model": model, "max_length": 20} | change)


def test_a_text_without_tokens_is_refused(tiny_models):
    with pytest.raises(ValueError, match="no tokens"):
        extract(["good", ""], tiny_models["gpt2"], 20)


def test_an_incomplete_model_is_refused(model, tmp_path):
    with pytest.raises(ModelError, match=r"(?s)Tried a local folder.*give that folder"):
        extract(TEXTS, tmp_path / "absent", 20)
    copy = shutil.copytree(model, tmp_path / "copy")
    weights = safetensors.numpy.load_file(model / "model.safetensors")
    del weights["embeddings.word_embeddings.weight"]
    safetensors.numpy.save_file(weights, copy / "model.safetensors")
    with pytest.raises(ModelError, match=r"no weights for embeddings\.word"):
        extract(TEXTS, copy, 20)
    for file in copy.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        extract(TEXTS, copy, 20)


def test_a_seed_may_be_a_numpy_integer(model):
    found = extract(TEXTS, model, random_seed=np.int64(3), cache=False)
    let_go()
    assert (found == extract(TEXTS, model, random_seed=3, cache=False)).all()
