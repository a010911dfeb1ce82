"""Record what a release offers and stores, for the tests beside this file.

Run the release's own copy of this file, in a new folder named after the format:

    PYTHONPATH=RELEASE/lib:RELEASE/book/src python ../record.py RELEASE
"""

import ast
import dataclasses
import inspect
import json
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import numpy as np
import typer

import probebook
from probebook_book.cli import app

CLASSES = {
    "probebook.Audit": [
        *("verdict", "sentence", "verdicts", "directions", "predictions", "tables", "save"),
    ],
    "probebook.metrics.paired.PairedTest": [],
    "probebook.metrics.codelength.CodeLength": ["compression"],
    "probebook.LinearProbe": ["fit", "predict", "predict_proba", "decision_function"],
    "probebook.MLPProbe": ["fit", "predict", "predict_proba"],
}
TEXTS = ["the film is good", "a bad film", "not good", "the film is not bad and not good"]


def arguments(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    """The arguments of every public function, class and method; none for an attribute."""
    found = {f"probebook.{name}": arguments(getattr(probebook, name)) for name in probebook.__all__}
    for path, members in CLASSES.items():
        cls = pkgutil.resolve_name(path)
        if dataclasses.is_dataclass(cls):
            found[path] = arguments(cls)
        for name in members:
            member = getattr(cls, name)
            found[f"{path}.{name}"] = arguments(member) if callable(member) else []
    return found


def flags():
    """The default of each option and argument of each command."""
    return {
        f"{name} {flag}": repr(option.default)
        for name, command in typer.main.get_command(app).commands.items()
        for option in command.params
        for flag in option.opts
    }


def notebook_parameters(root):
    """The default of each name in each chapter's ``parameters`` cell."""
    return {
        f"{path.stem} {line.targets[0].id}": ast.unparse(line.value)
        for path in sorted(root.glob("notebooks/*.ipynb"))
        for cell in nbformat.read(path, 4).cells
        if "parameters" in cell.metadata.get("tags", [])
        for line in ast.parse(cell.source).body
    }


def examples():
    """Two layers of features in groups of five, with a label that is linear in the second."""
    rng = np.random.RandomState(0)
    groups = np.arange(400) // 5
    Z = rng.randn(80, 2, 3)[groups] + 0.1 * rng.randn(400, 2, 3)
    positive = np.arange(80)[groups] % 2 == 1
    Z[:, 1, 0] += 10 * positive
    return Z, np.where(positive, "yes", "no"), groups


def record_model():
    import tokenizers
    import transformers

    words = ["[PAD]", "[UNK]", "the", "a", "and", "film", "is", "good", "bad", "not"]
    vocabulary = {word: index for index, word in enumerate(words)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained("model")
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 16}
    transformers.set_seed(0)
    config = transformers.DistilBertConfig(vocab_size=len(words), **sizes)
    transformers.AutoModel.from_config(config).save_pretrained("model")


def record(root):
    surface = {"signatures": signatures(), "flags": flags(), "notebooks": notebook_parameters(root)}
    Path("surface.json").write_text(json.dumps(surface, indent=1) + "\n")

    Z, y, groups = examples()
    probes = [probebook.LinearProbe(0.1), probebook.MLPProbe((4,))]
    stored = {
        "probes": [probe.fit(Z[:, 1], y) for probe in probes],
        "probabilities": [probe.predict_proba(Z[:20, 1]) for probe in probes],
        "test": probebook.paired_test(y == "yes", Z[:, 0, 0] > 0, groups),
        "code": probebook.online_code_length(Z[:, 1], y),
    }
    Path("objects.pickle").write_bytes(pickle.dumps(stored))
    probebook.audit(Z, y, groups).save("audit")

    record_model()
    os.environ["PROBEBOOK_CACHE"] = "cache"
    shallow = probebook.extract(TEXTS, "model", 4, "max", layers=[1])
    np.savez("features.npz", shallow=shallow, full=probebook.extract(TEXTS, "model", 16))

    # One backbone's run of the sentiment chapter.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PROBEBOOK_CACHE"] = f"{scratch}/cache"
        given = {"model": "model", "max_length": 16, "random_seeds": "none"}
        given |= {"n_train": 100, "n_test": 40, "layers": "0,2"}
        words = [word for name, value in given.items() for word in ("-p", name, str(value))]
        command = ["run", "sentiment", "--profile", "quick", "--out", f"{scratch}/run", *words]
        app(command, standalone_mode=False)
        shutil.copytree(f"{scratch}/run/pretrained", "runs/sentiment-small")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
