"""Work on a real `dask scheduler` with two worker processes, against the same work done here."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import warnings
from itertools import count

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from typer.testing import CliRunner

from probebook import extract, parallel
from probebook.backbones import extraction
from probebook.backbones.feature_cache import FeatureCache
from probebook.backbones.shards import ModelName, compute_shard
from probebook.backbones.text_model import ModelError, open_model
from probebook.chapters.calibration import trials as calibration
from probebook.chapters.calibration.settings import CalibrationSettings
from probebook.chapters.readability.heads import fit_heads
from probebook.chapters.sentiment import instruments, reviews, variations
from probebook.chapters.sentiment.pipeline import Sentiment
from probebook.chapters.sentiment.settings import SentimentSettings
from probebook.cli import app
from probebook.storage.runs import new_run

WORDS = ["the", "a", "film", "movie", "is", "was", "good", "bad", "great", "worst", "not"]
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (120, 8))]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, file = folder, [], folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", str(file))
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        self.address = json.loads(file.read_text())["address"]

    def start(self, *words):
        # The workers' cache is not the client's: they must need no shared folder.
        own = {"OMP_NUM_THREADS": "1", "PROBEBOOK_CACHE": str(self.folder / "unused")}
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=os.environ | own, stderr=log)

    def fill(self):
        while sum(worker.poll() is None for worker in self.workers) < 2:
            self.workers.append(self.start("worker", self.address, "--no-nanny", "--nthreads", "1"))
        with parallel.connect(self.address) as client:
            client.wait_for_workers(2, timeout=120)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in (*cluster.workers, cluster.scheduler):
        process.kill()
        process.wait()


@pytest.fixture
def cluster(running, monkeypatch):
    monkeypatch.setattr(extraction, "SHARD_SIZE", 10)
    running.fill()
    return running


@pytest.fixture
def both(cluster, tmp_path, monkeypatch):
    """The result of ``work(scheduler)`` here and on the cluster, each from an empty cache."""
    caches = count()

    def tasks_so_far():
        with parallel.connect(cluster.address) as client:
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def both(work, tasks):
        results, before = [], tasks_so_far()
        for scheduler in (None, cluster.address):
            monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / f"cache{next(caches)}"))
            results.append(work(scheduler))
        assert tasks_so_far() - before >= tasks
        return results

    return both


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
        from probebook.backbones.shards import reopen

        return reopen.cache_info().misses

    with parallel.connect(cluster.address) as client:
        before = client.run(loads)
        model = tiny_models["gpt2"]
        here, there = both(lambda s: extract(TEXTS, model, 16, random_seed=3, scheduler=s), 12)
        assert [n - before[worker] for worker, n in client.run(loads).items()] == [1, 1]
    np.testing.assert_array_equal(here, there)


def test_a_worker_with_other_weights_is_refused(cluster, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["distilbert"], tmp_path / "model")
    name = ModelName.of(open_model(folder))
    (folder / "config.json").write_text((folder / "config.json").read_text() + "\n")
    with pytest.raises(ModelError, match="other weights"):
        list(
            parallel.parallel_map(compute_shard, [(TEXTS, name, 16, 3, "cpu", 8)], cluster.address)
        )


def test_the_sentiment_study_is_the_same(both, tiny_models, tmp_path, monkeypatch):
    table = pd.DataFrame({"id": range(120), "text": TEXTS, "label": np.arange(120) % 2})
    monkeypatch.setattr(reviews, "load_imdb", lambda: (table[:80], table[80:]))
    given = {"model": str(tiny_models["distilbert"]), "max_length": 16, "out_dir": tmp_path / "o"}
    given |= {"n_train": 80, "n_test": 40, "layers": "2", "c_grid": "0.1,1", "code_orders": 2}

    def work(scheduler):
        study = Sentiment(SentimentSettings.parse(given | {"scheduler": scheduler}))
        for step in (study.extract, study.tune, study.fit_probes):
            step()
        for step in (variations.vary_protocol, variations.vary_pooling):
            step(study)
        for step in (instruments.code_lengths, instruments.nonlinear_heads):
            step(study)
        return {name: run.files for name, run in study.runs.items()}

    here, there = both(work, 2 * (12 + 14))
    assert len(here["random-0"]) == 8 and here == there


def test_heads_trials_and_audits_are_the_same(both, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    Z, groups = rng.normal(size=(200, 2, 3)), np.arange(200) // 5
    y = Z[:, 1, 0] > 0
    np.savez(tmp_path / "in.npz", Z=Z, y=y, groups=groups)
    monkeypatch.setattr(calibration, "WORLDS", {"xor": calibration.WORLDS["xor"]})

    def work(scheduler):
        data = Z[:150, 1], y[:150], Z[150:, 1], y[150:]
        heads = fit_heads(*data, ["knn"], scheduler=scheduler)
        given = {"cheap_draws": 2, "costly_draws": 2, "jobs": 1, "scheduler": scheduler}
        trials = calibration.run_trials(new_run("c", {}), CalibrationSettings.parse(given))
        out = tmp_path / f"audit-{bool(scheduler)}"
        words = ["audit", str(tmp_path / "in.npz"), "--out", str(out)]
        result = CliRunner().invoke(app, words + ["--scheduler", scheduler] * bool(scheduler))
        assert result.exit_code == 0, result.output
        tables = {file.name: file.read_bytes() for file in out.glob("*.csv*")}
        return [head.validation_accuracy for head in heads], trials.to_csv(), tables

    here, there = both(work, 5 + 2 + 20 + 2 + 4)
    assert "selectivity.csv" in here[2] and here == there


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


def test_two_runs_that_share_a_cache_leave_it_sound(tiny_models, tmp_path, monkeypatch):
    """Each waits for the other before every shard, so both write all of them at the same time."""
    script = """
import pathlib, sys, time
from probebook.backbones import extraction
meeting, me, model, texts = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]
compute, extraction.SHARD_SIZE = extraction.compute_shard, 10
def in_step(new, *rest):
    records = compute(new, *rest)
    (meeting / f"{texts.index(new[0])}.{me}").touch()
    while len(list(meeting.glob(f"{texts.index(new[0])}.*"))) < 2:
        time.sleep(0.001)
    return records
extraction.compute_shard = in_step
extraction.extract(texts, model, 16).dump(meeting / f"result-{me}")
"""
    model = tiny_models["distilbert"]
    commands = ([sys.executable, "-c", script, tmp_path, me, model, *TEXTS] for me in "ab")
    runs = [subprocess.Popen(command) for command in commands]
    try:
        assert [run.wait(180) for run in runs] == [0, 0]
    finally:
        for run in runs:
            run.kill()
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "compute_shard", None)
        cached = extract(TEXTS, model, 16)
    assert not list((tmp_path / "cache").rglob("*.partial"))
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    results = [np.load(tmp_path / f"result-{me}", allow_pickle=True) for me in "ab"]
    for each in (*results, extract(TEXTS, model, 16)):
        np.testing.assert_allclose(each, cached, atol=1e-6)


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
