import numpy as np
import pandas as pd

from probebook.chapters.sentiment import instruments, reviews, variations
from probebook.chapters.sentiment.pipeline import Sentiment
from probebook.chapters.sentiment.settings import SentimentSettings

WORDS = ["the", "a", "film", "movie", "is", "was", "good", "bad", "great", "worst", "not"]
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (120, 8))]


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
