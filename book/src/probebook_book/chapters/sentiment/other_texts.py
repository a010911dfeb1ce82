"""Texts unlike the training reviews: SST's sentences, and reviews revised to flip their label."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from probebook_book.chapters.sentiment.reviews import Reviews, in_turns
from probebook_book.datasets.cad import among, load_pairs
from probebook_book.datasets.sst import load_sst


def other_texts(count: int | None, seed: int, download: bool = True) -> pd.DataFrame:
    """All or ``count`` of SST's test sentences and the pairs: ``id``, ``text``, ``label``, ``set``.

    The sets are ``sst``, ``originals`` and ``revisions``. The last two list the pairs in one order.
    """
    sentences, pairs = load_sst("test", download), load_pairs(download)
    sentences["id"] = [f"sst/{row}" for row in sentences.index]
    pairs["id"] = pairs["pair"] + "/" + pairs["version"]
    originals = in_turns(pairs[pairs["version"] == "original"], seed)[:count].sort_index()
    sets = {
        "sst": in_turns(sentences, seed)[:count].sort_index(),
        "originals": originals,
        "revisions": pairs.loc[originals.index + 1],
    }
    tables = [table[["id", "text", "label"]].assign(set=name) for name, table in sets.items()]
    return pd.concat(tables, ignore_index=True)


@dataclass
class TransferReviews(Reviews):
    """Up to ``count`` of the training reviews of ``imdb``, with the other texts to test on.

    The pairs were made from IMDB's training reviews, so every review of any pair is left out.
    """

    imdb: Reviews
    count: int
    download: bool = True

    @cached_property
    def parts(self) -> dict[str, pd.DataFrame]:
        """The ``train`` reviews, and the other texts as ``test``."""
        s, train = self.settings, self.imdb.parts["train"]
        allowed = train[~among(train["text"], load_pairs(self.download)["text"])]
        return {
            "train": in_turns(allowed, s.seed)[: self.count].sort_index(),
            "test": other_texts(s.transfer_test, s.seed, self.download),
        }
