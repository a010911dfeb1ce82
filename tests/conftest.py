import functools
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from itertools import count
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from probebook import parallel
from probebook.storage.runs import load_run, save_run
from probebook_book.catalogue import chapters
from probebook_book.runner.checking.findings import listing
from probebook_book.runner.verify import check_runs


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's data or cache, or a model that an earlier one left in memory."""
    if model := sys.modules.get("probebook.backbones.model"):  # Importing it would import torch.
        model.let_go()
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("PROBEBOOK_DATA", raising=False)


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves ``folder`` on the loopback address; files named in ``cut`` stop halfway."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(folder=tmp_path / "served", cut=set(), requests=[])
    state.folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            content = source.read()
            output.write(content[: len(content) // 2] if self.path[1:] in state.cut else content)

        def log_message(self, *_):
            state.requests.append(self.path)

    handler = functools.partial(Handler, directory=state.folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}/"
        yield state
        running.shutdown()


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders with small models of three architectures, and a word-level tokenizer."""
    import tokenizers
    import torch
    import transformers

    words = "[PAD] [UNK] [CLS] [SEP] the a and this film movie is was good bad great worst not"
    vocabulary = {word: index for index, word in enumerate(words.split())}
    size = {"vocab_size": len(vocabulary)}
    configs = {
        "distilbert": transformers.DistilBertConfig(
            dim=16, hidden_dim=32, n_layers=2, n_heads=2, max_position_embeddings=64, **size
        ),
        "gpt2": transformers.GPT2Config(
            n_embd=16, n_layer=2, n_head=2, n_positions=64, bos_token_id=2, eos_token_id=3, **size
        ),
        "t5": transformers.T5Config(d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2, **size),
    }
    folders = {}
    for name, config in configs.items():
        backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        options = {"padding_side": "left"}  # GPT-2 has no pad token and no special tokens.
        if name != "gpt2":
            options = {"pad_token": "[PAD]"}
            backend.post_processor = tokenizers.processors.BertProcessing(
                ("[SEP]", 3), ("[CLS]", 2)
            )
        folders[name] = tmp_path_factory.mktemp(name)
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)
        tokenizer.save_pretrained(folders[name])
        torch.manual_seed(99)
        transformers.AutoModel.from_config(config).save_pretrained(folders[name])
    return folders


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    """A ``data`` folder for a module's honest runs, computed with a cache of their own."""
    root = tmp_path_factory.mktemp("honest")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEBOOK_CACHE", str(root / "cache"))
        yield SimpleNamespace(
            data=root / "data", cache=root / "cache", out=root / "out", patch=patch
        )


@pytest.fixture
def data(honest, tmp_path):
    """A copy of the module's honest runs, to tamper with."""
    return shutil.copytree(honest, tmp_path / "data")


@pytest.fixture
def forge():
    """Change a run as a forger would, who repairs its checksums afterwards."""

    def forge(folder, change):
        run = load_run(folder)
        change(run)
        save_run(run, folder)

    return forge


@pytest.fixture
def edit(forge):
    """Forge one cell of a table."""

    def edit(folder, file, row, column, change):
        def in_run(run):
            table = run.table(file)
            table.loc[row, column] = change(table.loc[row, column])
            run.put_table(file, table)

        forge(folder, in_run)

    return edit


@pytest.fixture
def outcome():
    """Verify the runs of a folder: the findings and the lines of each status, and the listing."""

    def outcome(data, seed=0):
        found = check_runs(chapters(), data, seed)
        failed, skipped = (
            [line for each in found if each.status == status for line in each.details]
            for status in ("FAILED", "skipped")
        )
        passed = [each for each in found if each.status == "ok"]
        return SimpleNamespace(
            passed=passed, failed=failed, skipped=skipped, text=listing(found, strict=False)
        )

    return outcome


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
def dask_processes(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in (*cluster.workers, cluster.scheduler):
        process.kill()
        process.wait()


@pytest.fixture
def cluster(dask_processes, monkeypatch):
    monkeypatch.setattr("probebook.backbones.resumption.SHARD_SIZE", 10)
    dask_processes.fill()
    return dask_processes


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
