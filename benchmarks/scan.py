"""A scan beside scikit-learn's grid search, on one core: 2,000 sentences at 13 layers of width 768.

The grid search tries five penalties on five folds and refits, for each label and layer. It is given
features that are already standardised. Its score is that of its best penalty, which its test folds
chose.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import inputs
from benchmarks.measure import require
from probebook import extract, scan

T = TypeVar("T")
MODEL = "openai-community/gpt2"


def labels_of(texts: pd.Series, sentiment: np.ndarray) -> pd.DataFrame:
    """The sentiment, and whether a sentence has each of the 35 commonest words."""
    words = texts.str.findall("[a-z]{2,}").map(set)
    counts = words.explode().value_counts().sort_index().sort_values(kind="stable")
    has = {f"has {word}": [word in each for each in words] for word in counts.index[:-36:-1]}
    return pd.DataFrame({"sentiment": sentiment} | has)


def grid_search(Z: np.ndarray, y: pd.Series) -> list[float]:
    """Each layer's balanced accuracy."""
    probe = LogisticRegression(class_weight="balanced", max_iter=1000)
    search = GridSearchCV(probe, {"C": [1e-3, 1e-2, 0.1, 1, 10]}, scoring="balanced_accuracy")
    layers = (StandardScaler().fit_transform(layer) for layer in Z.swapaxes(0, 1))
    return [search.fit(X, y).best_score_ for X in layers]


def processor_time(function: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """The seconds of one call on one thread, and its result."""
    with threadpool_limits(1):
        start = time.process_time()
        result = function(*arguments)
        return time.process_time() - start, result


def compare(Z: np.ndarray, labels: pd.DataFrame) -> None:
    """Print both times, and the difference of the scores."""
    searched = [processor_time(grid_search, Z, y) for _, y in labels.items()]
    for count in (1, labels.shape[1]):
        ours, found = processor_time(scan, Z, labels.iloc[:, :count])
        seconds, scores = zip(*searched[:count], strict=True)
        theirs, by_label = sum(seconds), found.table.groupby("label", sort=False)["score"].mean()
        gaps = 100 * (by_label - np.mean(scores, axis=1))
        print(
            f"{count} of the labels, {' × '.join(map(str, Z.shape))}: probebook {ours:.1f} s, "
            f"scikit-learn {theirs:.1f} s, {theirs / ours:.1f}×; our score, less theirs, is "
            f"{gaps.mean():+.1f} points; by label, {gaps.round(1).to_dict()}"
        )
        require(gaps.mean() > -1, "the scan is more than a point behind the grid search.")


def main() -> None:
    """GPT-2's mean-pooled layers on SST. The first call extracts them."""
    sample = inputs.sentences(2000)
    compare(extract(sample["text"], MODEL), labels_of(sample["text"], sample["label"].to_numpy()))
