"""Record an intervention and a run of the words chapter, as commit 6592976 stored them.

Run it with that commit's code, in the folder where ``record_decoder.py`` has left its model:

    PYTHONPATH=RELEASE/lib python ../record_runs.py
"""

import importlib
import os
import tempfile
from pathlib import Path

import numpy as np

import probebook
from probebook.storage.runs import save_run

ENCODER = "../format-1/model"
TAGS = {"the": "DET", "a": "DET", "film": "NOUN", "is": "AUX", "good": "ADJ", "bad": "ADJ"}


def question():
    rng, labels = np.random.default_rng(0), ["bad", "good"] * 100
    texts = [" ".join([*rng.choice(["the", "and", "film", "is", "not"], 4), y]) for y in labels]
    asked = {"template": "{text} is", "words": ["bad", "good"], "layers": [1]}
    return {"texts": texts, "concept": labels, "model": "model"} | asked


def record_words():
    rng, files = np.random.default_rng(0), {}
    for part, count in {"train": 40, "dev": 12, "test": 12}.items():
        lines = []
        for words in rng.choice(list(TAGS), (count, 4)):
            lines += [f"{n}\t{w}\t_\t{TAGS[w]}" + "\t_" * 6 for n, w in enumerate(words, 1)] + [""]
        files[f"{part}_file"] = Path(f"{part}.conllu")
        files[f"{part}_file"].write_text("\n".join(lines))
    cells, statistics, tables = (
        importlib.import_module(f"probebook.{name}")
        for name in ("publishing.cells", "chapters.words.statistics", "chapters.words.tables")
    )
    mlp = probebook.MLPProbe  # On so few words, the page's small steps would take minutes.
    probebook.MLPProbe = lambda *a, **k: mlp(*a, **k | {"learning_rate": 0.5, "patience": 1})
    small = {"layers": 2, "widths": 2, "controls": 2, "mlp_controls": 2, "c_grid": 1}
    run = cells.run_visible_cells("words", model=ENCODER, **files, **small)["study"].run
    for file, table in tables.tables(statistics.Evidence(run)).items():
        run.put_table(file, table)
    save_run(run, Path("runs/words-small"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PROBEBOOK_CACHE"] = scratch
        probebook.intervene(**question()).save("intervention")
        record_words()
