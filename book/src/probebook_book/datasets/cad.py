"""IMDB reviews, each with a revision that flips its label (Kaushik, Hovy and Lipton, 2020)."""

import re

import pandas as pd

from probebook_book.datasets.fetch import exact_path

ADDRESS = (
    "https://raw.githubusercontent.com/acmi-lab/counterfactually-augmented-data/"
    "6f232a1d2a11462a30ce08fb4825b734ab30828e/sentiment/combined/paired/"
)
SHA256 = {
    "dev": "4c2d8a70cbce23eba27fb1f0bb5043cf044811912435cf8d10c3ea6fc7a51363",
    "test": "9534b20850205c59015b313983cae7afb31c54c04ffcbd19cea7f1bce5011275",
}


def load_pairs(download: bool = True) -> pd.DataFrame:
    """The development and test pairs: ``pair``, ``version``, ``text``, ``label`` (1 is positive).

    Each ``original`` is followed by its ``revision``.
    """
    parts = []
    for part, sha256 in SHA256.items():
        path = exact_path("cad-imdb", f"{ADDRESS}{part}_paired.tsv", sha256, download)
        rows = pd.read_csv(path, sep="\t")
        columns = {
            "pair": [f"{part}/{row // 2}" for row in range(len(rows))],
            "version": ["original", "revision"] * (len(rows) // 2),
            "text": rows["Text"],
            "label": (rows["Sentiment"] == "Positive").astype(int),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def among(texts: pd.Series, others: pd.Series) -> pd.Series:
    """Which ``texts`` are among ``others``, going by their word characters alone.

    The pairs' originals differ from IMDB's own files in their quotes, spaces and control codes.
    """
    return texts.map(_word_characters).isin(others.map(_word_characters))


def _word_characters(text: str) -> str:
    return re.sub(r"\W+", "", text)
