"""The binary concepts with short texts among those of Kantamneni and others (2025).

``concepts.csv`` lists their files. A *family* shares its texts or the way in which it was made,
and a *kind* asks for the same sort of knowledge. Both are model-labelled, from the collection's
index, and so is each ``question``.
"""

from functools import cache
from pathlib import Path

import pandas as pd

from probebook_book.datasets.fetch import exact_path

ADDRESS = (
    "https://raw.githubusercontent.com/sae-probes/sae-probes/"
    "15c466e780cde903a93ba448263e4d680164829d/sae_probes/data/cleaned_data/"
)


@cache
def catalogue() -> pd.DataFrame:
    """By concept, its ``family``, ``kind``, ``question``, and its file's ``sha256``."""
    return pd.read_csv(Path(__file__).with_suffix(".csv"), index_col="concept")


def concept_file(concept: str, download: bool = True) -> Path:
    """A table with the columns ``prompt`` and ``target``."""
    sha256 = catalogue()["sha256"][concept]
    return exact_path("concepts/cleaned_data", f"{ADDRESS}{concept}.csv.zst", sha256, download)
