"""Work on a real `dask scheduler` with two worker processes, against the same work done here."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from matplotlib.figure import Figure
from PIL import Image
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

from probebook import extract, extract_images, extract_words, parallel, select_probe
from probebook.backbones import extraction, resumption
from probebook.backbones.feature_cache import FeatureCache
from probebook.backbones.precision import has_bfloat16, usable_precision
from probebook.backbones.reader import Reader
from probebook.backbones.shards import ModelName, compute_shard, on_worker, reopen
from probebook.backbones.text_model import ModelError, open_model
from probebook_book.chapters.calibration.worlds import WORLDS
from probebook_book.chapters.nonlinear.experiments import xor_plane
from probebook_book.chapters.sentiment import reviews
from probebook_book.cli import app
from probebook_book.runner.cells import run_visible_cells

WORDS = ["the", "a", "film", "movie", "is", "was", "good", "bad", "great", "worst", "not"]
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (120, 8))]


def test_results_keep_their_order_and_errors_and_warnings_come_back(cluster):
    address = cluster.address
    assert list(parallel.parallel_map(pow, ((2, k) for k in range(20)), address)) == [
        2**k for k in range(20)
    ]
    pids = set(parallel.parallel_map(os.getpid, [()] * 40, address))
    assert pids <= {worker.pid for worker in cluster.workers}
    with pytest.raises(ZeroDivisionError):
        list(parallel.parallel_map(divmod, [(1, 1), (1, 0)], address))
    with pytest.warns(ConvergenceWarning, match="too slow"):
        list(parallel.parallel_map(warnings.warn, [("too slow", ConvergenceWarning)], address))


def test_each_worker_loads_the_model_once(cluster, both, tiny_models):
    def loads():
        from probebook.backbones import shards

        return shards.reopen.cache_info().misses

    with parallel.connect(cluster.address) as client:
        before = client.run(loads)
        model = tiny_models["gpt2"]
        here, there = both(lambda s: extract(TEXTS, model, 16, random_seed=3, scheduler=s), 12)
        assert [n - before[worker] for worker, n in client.run(loads).items()] == [1, 1]
    np.testing.assert_array_equal(here, there)


def test_a_worker_with_other_weights_is_refused(cluster, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["distilbert"], tmp_path / "model")
    reader = Reader.of(open_model(folder))
    task = compute_shard, TEXTS, ModelName.of(reader.model), replace(reader, model=None), 3
    (folder / "config.json").write_text((folder / "config.json").read_text() + "\n")
    with pytest.raises(ModelError, match="other weights"):
        list(parallel.parallel_map(on_worker, [task], cluster.address))


def test_a_worker_that_rounds_random_weights_differently_is_accepted(tiny_models):
    script = """
import pickle, sys
from probebook.backbones.shards import reopen
print(reopen(pickle.load(sys.stdin.buffer)).weights_digest)
"""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("needs a processor for which torch has two instruction sets")
    model, plain = open_model(tiny_models["distilbert"], 5), {"ATEN_CPU_CAPABILITY": "default"}
    name = ModelName.of(model)
    command = [sys.executable, "-c", script]
    digest = subprocess.check_output(command, input=pickle.dumps(name), env=os.environ | plain)
    assert digest.decode().strip() != model.weights_digest
    with pytest.raises(ModelError, match="draws other weights"):
        reopen(replace(name, random_seed=6))


def test_words_and_images_are_the_same(both, tiny_models, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=8, patch_size=4, num_hidden_layers=1, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(vit := tmp_path / "vit")
    (vit / "preprocessor_config.json").write_text('{"size": 8}')
    pixels = np.random.default_rng(0).integers(256, size=(12, 9, 9, 3), dtype=np.uint8)
    Image.fromarray(pixels[0]).save(tmp_path / "first.png")

    def work(scheduler):
        sentences, images = map(str.split, TEXTS[:12]), [tmp_path / "first.png", *pixels[1:]]
        return (
            extract_words(sentences, tiny_models["distilbert"], scheduler=scheduler),
            extract_images(images, vit, scheduler=scheduler),
        )

    for here, there in zip(*both(work, 4), strict=True):
        np.testing.assert_array_equal(here, there)


def test_the_workers_decide_the_precision(cluster, monkeypatch):
    capable = has_bfloat16("cpu")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: not capable)
    with nullcontext() if capable else pytest.warns(UserWarning, match="A worker has no bfloat16"):
        used = usable_precision("bfloat16", "cpu", cluster.address)
    assert used == ("bfloat16" if capable else "float32")


def test_a_run_without_a_working_worker_says_why(cluster, tmp_path, monkeypatch, capsys, request):
    monkeypatch.setattr(parallel, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(parallel, "PAUSE_SECONDS", 0.5)
    own = type(cluster)(tmp_path)
    request.addfinalizer(lambda: [(p.kill(), p.wait()) for p in (*own.workers, own.scheduler)])
    own.workers.append(own.start("worker", own.address, "--no-nanny", "--memory-limit", "1MB"))
    with parallel.connect(own.address) as client:
        while {each["status"] for each in client.scheduler_info()["workers"].values()} != {
            "paused"
        }:
            assert own.workers[0].poll() is None
            time.sleep(0.05)
    with pytest.raises(parallel.ClusterError, match=r"paused for lack of memory.*--memory-limit"):
        list(parallel.parallel_map(pow, [(2, 3)], own.address))
    assert capsys.readouterr().err.count("paused for lack of memory") == 1

    own.workers[0].kill()
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 1)
    said = []

    def hear_and_end_the_scheduler(text, **_):
        said.append(text)
        own.scheduler.kill()

    monkeypatch.setattr(parallel, "print", hear_and_end_the_scheduler, raising=False)
    with parallel.connect(own.address) as client:
        while client.nthreads():
            time.sleep(0.05)
    with pytest.raises(parallel.ClusterError, match="is gone"):
        list(parallel.parallel_map(pow, [(2, 3)], own.address))
    assert said == [f"Waiting for a worker to join {own.address}."]


def test_heads_trials_and_audits_are_the_same(both, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    Z, groups = rng.normal(size=(200, 2, 3)), np.arange(200) // 5
    y = Z[:, 1, 0] > 0
    np.savez(tmp_path / "in.npz", Z=Z, y=y, groups=groups)
    monkeypatch.setattr("probebook_book.chapters.calibration.worlds.WORLDS", {"xor": WORLDS["xor"]})
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # Only tables are compared.

    def work(scheduler):
        data = Z[:150, 1], y[:150], Z[150:, 1], y[150:]
        neighbours = {k: KNeighborsClassifier(k) for k in (1, 3, 5, 15, 50)}
        scores = select_probe(neighbours, *data, scheduler=scheduler).scores
        given = {"cheap_draws": 2, "costly_draws": 2, "jobs": 1, "scheduler": scheduler}
        trials = run_visible_cells("calibration", **given, out_dir=tmp_path / "trials")["trials"]
        out = tmp_path / f"audit-{bool(scheduler)}"
        words = ["audit", str(tmp_path / "in.npz"), "--out", str(out)]
        result = CliRunner().invoke(app, words + ["--scheduler", scheduler] * bool(scheduler))
        assert result.exit_code == 0, result.output
        tables = {file.name: file.read_bytes() for file in out.glob("*.csv*")}
        return scores, trials.to_csv(), tables

    here, there = both(work, 5 + 2 + 4 * 2)
    assert "selectivity.csv" in here[2] and here == there


def test_the_sentiment_study_is_the_same(both, tiny_models, tmp_path, monkeypatch):
    table = pd.DataFrame({"id": range(120), "text": TEXTS, "label": np.arange(120) % 2})
    monkeypatch.setattr(reviews, "load_imdb", lambda: (table[:80], table[80:]))
    given = {"model": str(tiny_models["distilbert"]), "max_length": 16, "out_dir": tmp_path / "o"}
    given |= {"n_train": 80, "n_test": 40, "layers": "2", "c_grid": "0.1,1", "code_orders": 2}
    given |= {"layer0_seeds": "none", "subsample_seeds": "none"}

    def work(scheduler):
        runs = run_visible_cells("sentiment", **given, scheduler=scheduler)["runs"]
        return {name: run.files for name, run in runs.items()}

    here, there = both(work, 2 * (12 + 14))
    assert len(here["random-0"]) == 10 and here == there


def test_each_of_the_readability_chapters_candidates_is_a_task_of_its_own(both):
    page = run_visible_cells("readability", "UNTUNED", committed="readability-mnist")

    def scores(scheduler):
        update = {"heads": ("logistic", "rbf_svm"), "jobs": 1, "scheduler": scheduler}
        page["settings"] = page["settings"].model_copy(update=update)
        return page["fit_candidates"](*xor_plane(0, 400), *xor_plane(1, 400))[1]

    here, there = both(scores, tasks=16)
    assert here == there


def test_two_runs_that_share_a_cache_leave_it_sound(cluster, tiny_models, tmp_path, monkeypatch):
    """The workers serve as two processes that have imported torch already.

    Each waits for the other before every shard, so both write all of them at the same time.
    """
    model = tiny_models["distilbert"]

    def run():
        compute, deadline = extraction.compute_shard, time.monotonic() + 180

        def in_step(new, *rest):
            records, shard = compute(new, *rest), TEXTS.index(new[0])
            (tmp_path / f"{shard}.{os.getpid()}").touch()
            while len(list(tmp_path.glob(f"{shard}.*"))) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            return records

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PROBEBOOK_CACHE", str(tmp_path / "cache"))
            patch.setattr(resumption, "SHARD_SIZE", 10)
            patch.setattr(extraction, "compute_shard", in_step)
            return extraction.extract(TEXTS, model, 16)

    with parallel.connect(cluster.address) as client:
        first, second = client.run(run).values()
    assert len(list(tmp_path.glob("[0-9]*"))) == 2 * 12
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "compute_shard", None)
        cached = extract(TEXTS, model, 16)
    assert not list((tmp_path / "cache").rglob("*.partial"))
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    for each in (first, second, extract(TEXTS, model, 16)):
        np.testing.assert_allclose(each, cached, atol=1e-6)


def test_a_worker_that_is_killed_midway_loses_nothing(cluster, tiny_models, tmp_path, monkeypatch):
    store, stored = FeatureCache.store, count(1)

    def store_and_kill(*arguments):
        if next(stored) == 3:
            with parallel.connect(cluster.address) as client:
                pids, running, held = client.run(os.getpid), client.processing(), client.has_what()
            victim = max(pids, key=lambda worker: len(running[worker]) + len(held[worker]))
            assert running[victim] or held[victim]
            (process,) = [each for each in cluster.workers if each.pid == pids[victim]]
            process.kill()
            process.wait()
        return store(*arguments)

    here = extract(TEXTS, tiny_models["distilbert"], 16)
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr(FeatureCache, "store", store_and_kill)
    there = extract(TEXTS, tiny_models["distilbert"], 16, scheduler=cluster.address)
    assert sum(worker.poll() is None for worker in cluster.workers) == 1
    np.testing.assert_array_equal(here, there)


def test_a_scheduler_that_is_not_there_is_one_line_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.3)
    with socket.socket() as taken:  # Our own port, on which nothing listens.
        taken.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        words = ["run", "sentiment", "--scheduler", address, "--out", str(tmp_path / "out")]
        result = CliRunner().invoke(app, words)
    assert result.exit_code == 1 and len(result.output.splitlines()) == 1
    assert f"No Dask scheduler answers at {address}" in result.output
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "extra `cluster`" in CliRunner().invoke(app, words).output
    assert not (tmp_path / "out").exists()
