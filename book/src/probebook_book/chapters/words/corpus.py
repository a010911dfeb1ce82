"""A treebank's labelled words, in its three parts."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probebook.inputs.places import Place, shown
from probebook.inputs.roles import find
from probebook.inputs.treebank import read_treebank
from probebook.inputs.words import label_of, labels_in
from probebook.sentences import WordsInText
from probebook.storage import sealed
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.datasets.ewt import ewt_file

SPLITS = {"train": "train", "dev": "validation", "test": "test"}
FEWEST_SENTENCES = 10


@dataclass(frozen=True)
class Words:
    """``table`` has a row for each labelled word: training, then validation, then test words.

    Its ``sentence`` is a place in ``forms``, which has every word, labelled or not, and ``word`` a
    place in that sentence. A ``type`` is a word's form in lower case. Each of the ``notes`` is a
    file's name, with a sentence on how it was read or which of its words were left out.
    """

    table: pd.DataFrame
    forms: list[WordsInText]
    notes: list[tuple[str, str]]

    def __getitem__(self, column: str) -> np.ndarray:
        return np.array(self.table[column].tolist())

    def part(self, split: str) -> slice:
        """The rows of a split. A slice of the features takes no memory of its own."""
        rows = np.flatnonzero(self.table["split"] == split)
        return slice(rows[0], rows[-1] + 1)

    @property
    def sentences(self) -> list[WordsInText]:
        """The sentences that hold one of these words. Each carries its text."""
        return [self.forms[number] for number in self.table["sentence"].unique()]

    @property
    def positions(self) -> np.ndarray:
        """Where each of these words stands among all words of ``sentences``."""
        starts = np.cumsum([0, *map(len, self.sentences)])
        return starts[pd.factorize(self.table["sentence"])[0]] + self.table["word"].to_numpy()

    def sample(self, split: str, count: int | None, seed: int) -> "Words":
        """Cut one split down to the fewest random sentences that have ``count`` words."""
        if count is None:
            return self
        own = self.table["split"] == split
        sizes = self.table[own].groupby("sentence").size().sample(frac=1, random_state=seed)
        needed = max((sizes.cumsum() < count).sum() + 1, FEWEST_SENTENCES)
        return self.keep(~own | self.table["sentence"].isin(sizes.index[:needed]))

    def keep(self, rows: pd.Series) -> "Words":
        """Some of the words."""
        return replace(self, table=self.table[rows].reset_index(drop=True))


class Corpus:
    """The words that the settings name. They are read when a step first needs them."""

    def __init__(self, settings: WordsSettings) -> None:
        self.settings = settings

    @cached_property
    def words(self) -> Words:
        """All words of the three parts."""
        return load_words(self.settings)

    @cached_property
    def sample(self) -> Words:
        """The same, with fewer training words."""
        return self.words.sample("train", self.settings.n_sample, self.settings.seed)

    def describe(self) -> dict[str, Any]:
        """The entry ``data`` of a run's ``config.json``."""
        table = self.words.table
        sentences = [(each, each.text, each.spans) for each in self.words.sentences]
        return {
            "words": table["split"].value_counts(sort=False).to_dict(),
            "sample": int(self.sample.part("train").stop),
            "classes": sorted(set(table["label"][self.words.part("train")])),
            "digest": sealed.key(sentences=sentences, labels=table["label"].tolist()),
        }


def load_words(settings: WordsSettings, download: bool = True) -> Words:
    """The words that the settings ask for.

    A validation word whose label no training word has is left out, as it can choose nothing. Such
    a test word stays, and counts as an error.
    """
    files = settings.files or {part: ewt_file(part, download) for part in SPLITS}
    column, tables, forms = settings.column, [], list[WordsInText]()
    notes = list[tuple[str, str]]()
    for part, file in files.items():
        sentences = read_treebank(file, remarks := list[str]())
        notes += [(file.name, remark) for remark in remarks]
        if part == "train":
            column = find(column, labels_in(sentences), "column", Place(str(file)))
        rows = [
            (f"{sentence.id}:{word['id']}", number, at, word["form"].lower(), label)
            for number, sentence in enumerate(sentences, len(forms))
            for at, word in enumerate(sentence.words)
            if (label := label_of(word, column)) is not None
        ]
        table = pd.DataFrame(rows, columns=["id", "sentence", "word", "type", "label"])
        _check(table, file, column)
        tables.append(table.assign(split=SPLITS[part]))
        forms += [sentence.forms for sentence in sentences]
    words = Words(pd.concat(tables, ignore_index=True), forms, notes)
    words = words.sample("train", settings.n_train, settings.seed)
    for split in ("validation", "test"):
        words = words.sample(split, settings.n_test, settings.seed)
    table = words.table
    learnt = table["label"].isin(table["label"][words.part("train")])
    for part, split in SPLITS.items():
        if not learnt[words.part(split)].any():
            problem = f"none of its values of {shown(column)} occurs in the training part."
            raise Place(str(files[part])).error(problem)
    return words.keep(learnt | (table["split"] != "validation"))


def _check(table: pd.DataFrame, file: Path, column: str) -> None:
    if (count := table["sentence"].nunique()) < FEWEST_SENTENCES:
        raise Place(str(file)).error(
            f"{count} of its sentences have a word with {shown(column)}, and each part needs at "
            f"least {FEWEST_SENTENCES}."
        )
    if table["label"].nunique() < 2:
        raise Place(str(file)).error(f"every word has the same {shown(column)}.")


def describe_test_words(words: Words) -> pd.DataFrame:
    """Each test word's ``id``, ``sentence`` and ``label``, and what training says of its type.

    ``most_frequent`` is the type's commonest training label, or the commonest of all if the type is
    ``unseen``. It is ``ambiguous`` if it has several. Ties go to the commoner label overall.
    ``repeated`` marks a sentence that also stands among the training sentences.
    """
    train, test = (words.table[words.part(split)] for split in ("train", "test"))
    overall = train["label"].value_counts()
    counts = train.value_counts(["type", "label"]).unstack(fill_value=0)[overall.index]
    trained = {tuple(words.forms[number]) for number in train["sentence"].unique()}
    return pd.DataFrame(
        {
            "id": test["id"],
            "label": test["label"],
            "most_frequent": test["type"].map(counts.idxmax(axis=1)).fillna(overall.index[0]),
            "sentence": pd.factorize(test["sentence"])[0],
            "unseen": (~test["type"].isin(counts.index)).astype(int),
            "ambiguous": (test["type"].map((counts > 0).sum(axis=1)) > 1).astype(int),
            "repeated": [int(tuple(words.forms[number]) in trained) for number in test["sentence"]],
        }
    ).reset_index(drop=True)
