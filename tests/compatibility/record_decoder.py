"""Record a small decoder's probe, its answers and its cached features, as a release made them.

Run it with the release's own code, in a new folder named after its rules:

    PYTHONPATH=RELEASE/lib python ../record_decoder.py
"""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tokenizers
import transformers

import probebook

TEXTS = ["good", "bad film", "<s> good film", "bad and the film is not good"]


def record_model():
    words = ["<s>", "<unk>", "the", "and", "film", "is", "good", "bad", "not"]
    vocabulary = {word: index for index, word in enumerate(words)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")
    tokenizer.save_pretrained("model")
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 8, "vocab_size": len(words)}
    transformers.set_seed(0)
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained("model")


def record():
    record_model()
    rng, labels = np.random.default_rng(0), ["bad", "good"] * 40
    texts = [" ".join([y, *rng.choice(["the", "and", "film", "is"], 4)]) for y in labels]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PROBEBOOK_CACHE"] = f"{scratch}/cache"
        pd.DataFrame({"text": texts, "label": labels}).to_csv(f"{scratch}/texts.csv", index=False)
        model = shutil.copytree("model", f"{scratch}/model")
        options = {"text": "text", "model": model, "max_length": 5, "layers": [1]}
        probebook.audit_file(f"{scratch}/texts.csv", **options).save(f"{scratch}/audit")
        Path("audit").mkdir()
        for name in ("config.json", "probes.json", "probes.safetensors"):  # all that a probe needs
            shutil.copy(f"{scratch}/audit/{name}", "audit")
    os.environ["PROBEBOOK_CACHE"] = "cache"
    probe = probebook.load_probe("audit", model="model")
    np.savez("answers.npz", features=probe.features(TEXTS), scores=probe.decision_function(TEXTS))


if __name__ == "__main__":
    record()
