"""Revisions and failures, against a small stand-in for the Hugging Face Hub on this machine."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import peft
import pytest
import safetensors.numpy
import torch
import transformers

from probebook import extract

COMMITS = {"main": "a" * 40, "step-1": "b" * 40, "alone": "c" * 40, "beside": "d" * 40}
REFUSALS = {"gated": (403, "GatedRepo"), "absent": (404, "RepoNotFound")}
REQUESTS = {
    "cut off": ("lab/cut", None),  # first, while the features of its commit are not cached
    "main": ("lab/tiny", None),
    "tag": ("lab/tiny", "step-1"),
    "commit": ("lab/tiny", "b" * 40),
    "adapter alone": ("lab/tuned", "alone"),
    "adapter on an earlier base": ("lab/tuned", f"{'c' * 40}+{'b' * 40}"),
    "adapter beside weights": ("lab/tuned", "beside"),
    "no such tag": ("lab/tiny", "step-2"),
    "gated": ("lab/gated", None),
    "absent": ("lab/absent", None),
    "unreachable": ("lab/unreachable", None),
}
# In a process of its own, as the Hub's client reads its address when it is imported.
SCRIPT = """
import json, sys, time
from probebook import extract
time.sleep = lambda seconds: None  # between the client's retries
answers = {}
for case, (name, revision) in json.loads(sys.argv[1]).items():
    try:
        answers[case] = extract(["good film"], name, 8, revision=revision).tolist()
    except OSError as error:
        answers[case] = str(error)
print(json.dumps(answers))
"""


def hub(folders):
    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/"):
                return self.answer(404, "EntryNotFound")
            _, _, name, _, revision, file = self.path.split("/", 5)
            commit = COMMITS.get(revision, revision)
            if name == "unreachable":
                return None
            if name in REFUSALS:
                return self.answer(*REFUSALS[name])
            if commit not in folders:
                return self.answer(404, "RevisionNotFound")
            if not (folders[commit] / file).exists():
                return self.answer(404, "EntryNotFound")
            content = (folders[commit] / file).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(name.encode() + content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(b"" if (name, file) == ("cut", "model.safetensors") else content)

        do_HEAD = do_GET

        def answer(self, status, code):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        def log_message(self, *_):
            pass

    return http.server.HTTPServer(("127.0.0.1", 0), Hub)


@pytest.fixture(scope="module")
def folders(tiny_models, tmp_path_factory):
    earlier = shutil.copytree(tiny_models["distilbert"], tmp_path_factory.mktemp("hub") / "earlier")
    weights = safetensors.numpy.load_file(earlier / "model.safetensors")
    halved = {name: value / 2 for name, value in weights.items()}
    safetensors.numpy.save_file(halved, earlier / "model.safetensors")
    alone, beside = earlier.with_name("alone"), earlier.with_name("beside")
    shutil.copytree(earlier, beside)
    for folder, base in {alone: "lab/tiny", beside: "lab/tuned"}.items():
        network = transformers.AutoModel.from_pretrained(earlier)
        network.name_or_path = base
        torch.manual_seed(0)
        lora = peft.LoraConfig(target_modules=["v_lin"], init_lora_weights=False)
        peft.get_peft_model(network, lora).save_pretrained(folder, save_embedding_layers=False)
    in_order = tiny_models["distilbert"], earlier, alone, beside
    return dict(zip(COMMITS.values(), in_order, strict=True))


@pytest.fixture(scope="module")
def answers(folders, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("home"))
    own = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    own |= {"HF_HOME": home, "PROBEBOOK_CACHE": home, "no_proxy": "127.0.0.1"}
    with hub(folders) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        own["HF_ENDPOINT"] = f"http://127.0.0.1:{running.server_port}"
        command = [sys.executable, "-c", SCRIPT, json.dumps(REQUESTS)]
        printed = subprocess.check_output(command, env=own)
        running.shutdown()
    return json.loads(printed)


def test_a_revision_gives_the_features_of_its_own_weights(folders, answers):
    latest, earlier = (extract(["good film"], folder, 8) for folder in [*folders.values()][:2])
    assert not np.allclose(latest, earlier)
    for case, expected in {"main": latest, "tag": earlier, "commit": earlier}.items():
        np.testing.assert_allclose(answers[case], expected, atol=1e-6)


def test_an_adapter_goes_on_the_base_that_its_revision_names(folders, answers, tmp_path):
    on_earlier = extract(["good film"], folders[COMMITS["beside"]], 8)
    assert not np.allclose(on_earlier, answers["tag"], atol=1e-3)
    for case in ("adapter beside weights", "adapter on an earlier base"):
        np.testing.assert_allclose(answers[case], on_earlier, atol=1e-6)
    for branch in ("main", "alone"):
        shutil.copytree(folders[COMMITS[branch]], tmp_path / "both", dirs_exist_ok=True)
    on_latest = extract(["good film"], tmp_path / "both", 8)
    np.testing.assert_allclose(answers["adapter alone"], on_latest, atol=1e-6)


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("no such tag", "Check the revision"),
        ("gated", "The model is gated"),
        ("absent", "Check the name"),
        ("unreachable", "The Hub could not be reached"),
        ("cut off", "The Hub could not be reached"),
    ],
)
def test_the_advice_fits_the_cause(answers, case, advice):
    assert answers[case].splitlines()[-1].startswith(advice), answers[case]
