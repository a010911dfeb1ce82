"""What a GPU needs: on torch's meta device, which fails if a value is read, and on a real one."""

import shutil
import tempfile
import threading

import numpy as np
import pytest
import torch
import transformers

from probebook import extract, extract_images, intervene
from probebook.backbones import device, forward, images, stored, views
from probebook.backbones.pictures import Picture
from probebook.backbones.pooling import pool
from probebook.backbones.products import exact_float32
from probebook.backbones.recipe import POOLINGS
from probebook.interventions.edits import CONTROLS, Moments
from probebook.storage.locations import cache_folder

META = torch.device("meta")
PIXELS = np.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype=np.uint8)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture
def resnet(build):
    sizes = {"hidden_sizes": [64, 64], "depths": [1, 1], "embedding_size": 64}
    return build("resnet", sizes, transformers.ViTImageProcessor(size=16))


def test_pooling_reads_no_value():
    states, chosen = torch.empty(5, 7, 3, device=META), torch.empty(5, 7, dtype=bool, device=META)
    for mask in (None, chosen):
        pooled = pool(states, POOLINGS, mask)
        assert pooled.is_meta and pooled.shape == (5, 4, 3)


def test_pooling_ignores_whatever_is_not_chosen():
    states = torch.tensor([[torch.nan, -1, torch.inf, -3, 9]])[..., None]
    chosen = torch.tensor([[False, True, False, True, False]])
    assert pool(states, POOLINGS, chosen).flatten().tolist() == [-2, -1, -1, -3]


def test_an_interventions_sums_stay_on_the_device():
    moments = Moments(6, 2, META)
    moments.add(torch.empty(4, 3, 6, device=META), torch.zeros(4, 1 + CONTROLS, dtype=int))
    assert moments.squares.is_meta and moments.squares.dtype == torch.float64


def test_a_gpu_keeps_the_weights_that_fit_and_fetches_the_others(tiny, monkeypatch):
    given = tiny("llama").bfloat16()
    monkeypatch.setattr(stored, "free_bytes", lambda _: 16_000)
    network = stored.place(views.view(given), META)
    matrices = [each.fetch() for each in network.parameters() if each.ndim > 1]
    assert 8_000 < sum(each.nbytes for each in matrices if each.is_meta) <= 0.7 * 16_000
    assert matrices[-1].is_cpu and {each.dtype for each in matrices} == {torch.bfloat16}
    y = network.layers[-1].mlp(torch.empty(2, 5, 16, device=META))
    assert y.is_meta and y.dtype == torch.float32


def test_a_gpus_batch_follows_its_memory_unless_a_size_is_given(tiny, monkeypatch):
    monkeypatch.setattr(forward, "free_bytes", lambda _: 2**33)
    monkeypatch.setattr(forward, "Sites", lambda *_: type("Sites", (), {"blocks": []}))
    on_gpu = forward.ForwardPass(tiny("bert"), {}, META, 8)
    assert on_gpu.batch_size(32, 7 * 768) == 512
    assert on_gpu.batch_size(256, 33 * 4096) == 7
    assert on_gpu.batch_size(256, 33 * 4096, most=20) == 20


def test_images_are_decoded_on_several_threads(resnet, monkeypatch):
    expected, shown = extract_images(PIXELS, resnet), Picture.shown
    shutil.rmtree(cache_folder())
    two_at_once = threading.Barrier(2, timeout=30)
    monkeypatch.setattr(images.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(Picture, "shown", lambda picture: (two_at_once.wait(), shown(picture))[1])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    np.testing.assert_allclose(extract_images(PIXELS, resnet, batch_size=2), expected, atol=1e-5)


def test_a_machines_workers_take_its_gpus_in_turn(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(device, "_fault", lambda _: None)
    workers, join = [], device._worker_number.__wrapped__
    monkeypatch.setattr(device, "_worker_number", lambda: workers.append(join()) or workers[-1])
    assert [device.worker_device("auto") for _ in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    workers[1][1].release()
    assert device.worker_device("cuda") == "cuda:1"
    assert [device.worker_device(name) for name in ("cpu", "cuda:0")] == ["cpu", "cuda:0"]
    for _, lock in workers:
        lock.release()


def test_cuda_is_the_callers_current_gpu_in_every_thread(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    monkeypatch.setattr(device, "_fault", lambda _: None)
    assert [device.pick_device(name).index for name in ("cuda", "cuda:0")] == [1, 0]


def test_tf32_is_off_during_a_pass_and_as_it_was_afterwards(tiny, by_byte, request):
    def switches():
        return torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()

    (outer := exact_float32()).__enter__()
    request.addfinalizer(lambda: outer.__exit__(None, None, None))
    torch.backends.cudnn.allow_tf32 = True
    torch.set_float32_matmul_precision("high")
    model, seen = tiny("gpt2", transformers.AutoModelForSequenceClassification), set()
    model.transformer.h[0].register_forward_hook(lambda *_: seen.add(switches()))
    extract(["good"], model, tokenizer=by_byte())
    texts, concept = [f"{n:02}" for n in range(60)], np.arange(60) % 2
    intervene(texts, concept, model, layers=[2], tokenizer=by_byte())
    assert seen == {(False, "highest")} and switches() == (True, "high")


@needs_cuda
def test_convolutions_on_cuda_equal_the_cpus(resnet):
    on_cpu = extract_images(PIXELS, resnet, device="cpu")
    shutil.rmtree(cache_folder())
    np.testing.assert_allclose(extract_images(PIXELS, resnet, device="cuda"), on_cpu, 1e-4, 1e-5)


@needs_cuda
@pytest.mark.parametrize("room", [0, 16_000, 2**30])
def test_stored_weights_and_a_shared_beginning_on_cuda(tiny, by_byte, monkeypatch, room):
    monkeypatch.setattr(stored, "free_bytes", lambda _: room)
    texts = [f"{'A long prompt. ' * 10}{n}" for n in range(20)]
    given = {"model": tiny("llama").bfloat16(), "tokenizer": by_byte()}
    on_cpu = extract(texts, **given, device="cpu")
    np.testing.assert_allclose(extract(texts, **given, device="cuda"), on_cpu, atol=1e-4)


@needs_cuda
def test_an_intervention_on_cuda_equals_the_cpus(tiny, by_byte):
    texts, concept = [f"{n:03}{'ab'[n % 2]}" for n in range(200)], np.arange(200) % 2
    model = tiny("gpt2", transformers.AutoModelForSequenceClassification)
    results = (
        intervene(texts, concept, model, layers=[1], tokenizer=by_byte(), device=name)
        for name in ("cuda", "cpu")
    )
    np.testing.assert_allclose(*(r.tables["responses"]["steered"] for r in results), atol=1e-2)
