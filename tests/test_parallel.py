"""Work on a real `dask scheduler` with two worker processes, against the same work done here."""

import os
import shutil
import socket
import subprocess
import sys
import warnings
from itertools import count

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

from probebook import extract, parallel, select_probe
from probebook.backbones import extraction
from probebook.backbones.feature_cache import FeatureCache
from probebook.backbones.shards import ModelName, compute_shard
from probebook.backbones.text_model import ModelError, open_model
from probebook.chapters.calibration import trials as calibration
from probebook.chapters.calibration.settings import CalibrationSettings
from probebook.cli import app
from probebook.storage.runs import new_run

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


def test_heads_trials_and_audits_are_the_same(both, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    Z, groups = rng.normal(size=(200, 2, 3)), np.arange(200) // 5
    y = Z[:, 1, 0] > 0
    np.savez(tmp_path / "in.npz", Z=Z, y=y, groups=groups)
    monkeypatch.setattr(calibration, "WORLDS", {"xor": calibration.WORLDS["xor"]})

    def work(scheduler):
        data = Z[:150, 1], y[:150], Z[150:, 1], y[150:]
        neighbours = {k: KNeighborsClassifier(k) for k in (1, 3, 5, 15, 50)}
        scores = select_probe(neighbours, *data, scheduler=scheduler).scores
        given = {"cheap_draws": 2, "costly_draws": 2, "jobs": 1, "scheduler": scheduler}
        trials = calibration.run_trials(new_run("c", {}), CalibrationSettings.parse(given))
        out = tmp_path / f"audit-{bool(scheduler)}"
        words = ["audit", str(tmp_path / "in.npz"), "--out", str(out)]
        result = CliRunner().invoke(app, words + ["--scheduler", scheduler] * bool(scheduler))
        assert result.exit_code == 0, result.output
        tables = {file.name: file.read_bytes() for file in out.glob("*.csv*")}
        return scores, trials.to_csv(), tables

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
