import numpy as np
import pandas as pd

from probebook_book.chapters.sentiment import reviews
from probebook_book.runner.cells import run_visible_cells

WORDS = ["the", "a", "film", "movie", "is", "was", "good", "bad", "great", "worst", "not"]
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (120, 8))]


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
