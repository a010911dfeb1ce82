"""Draw a concept's texts, and divide them between the scan, the audit and a later check."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from probebook.auditing.splits.folds import stratified_group_folds
from probebook.inputs.places import InputError
from probebook.inputs.read import read_examples
from probebook_book.chapters.atlas.concepts import Concept
from probebook_book.chapters.atlas.settings import FEWEST_TEXTS, AtlasSettings

FEWEST_OF_A_CLASS = 40
# The published protocol trains on so many rows, but leaves at least so many to test on.
TRAINING_ROWS, TEST_ROWS = 1024, 100


class Part(NamedTuple):
    """Distinct texts, their classes 0 and 1, and the file's groups if it has any."""

    texts: list[str]
    y: np.ndarray
    groups: np.ndarray | None


class Split(NamedTuple):
    """Rows, each as the number of its text. ``fit`` and ``validation`` make up ``train``."""

    fit: np.ndarray
    validation: np.ndarray
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Sample:
    """No text or group is in two parts. ``counts`` describe the whole file.

    ``rows`` are a random choice of the file's rows, repeats and all. Each is the number of its
    text, counted through ``scan`` and then ``audit``.
    """

    concept: Concept
    scan: Part
    audit: Part
    unused: Part
    rows: np.ndarray
    counts: dict[str, int]
    notes: tuple[str, ...]

    @property
    def y(self) -> np.ndarray:
        """The class of each text that ``rows`` can name."""
        return np.concatenate([self.scan.y, self.audit.y])

    def split(self, seed: list[int], together: bool) -> Split:
        """A random split of the published size. It may keep the copies of a text ``together``.

        The scan has chosen the layer on its texts, so none of them is tested.
        """
        rng, y, parts = np.random.default_rng(seed), self.y, []
        share = min(TRAINING_ROWS, len(self.rows) - TEST_ROWS) / len(self.rows)
        units = self.rows if together else np.arange(len(self.rows))
        turns = rng.permutation(units.max() + 1)[units]
        for label in (0, 1):
            own = y[self.rows] == label
            first, last = np.quantile(turns[own], [0.8 * share, share], method="lower")
            part = np.digitize(turns[own], [first, last], right=True)
            parts.append([self.rows[own][part == number] for number in range(3)])
        fit, validation, test = map(np.concatenate, zip(*parts, strict=True))
        train = np.concatenate([fit, validation])
        return Split(fit, validation, train, test[test >= len(self.scan.y)])


def draw(concept: Concept, settings: AtlasSettings, download: bool = True) -> Sample:
    """Shuffle the file's rows, and take them until they hold enough distinct texts.

    A text that occurs with both labels is left out.
    """
    file = concept.path(download)
    examples = read_examples(file, settings.label, settings.text)
    if not all(isinstance(text, str) for text in examples.texts or ()):
        raise InputError(f"{file}: the atlas takes plain texts. `probebook audit` reads chats.")
    classes, y = np.unique(examples.y, return_inverse=True)
    if len(classes) != 2:
        raise InputError(f"{file}: a concept has two classes, and this has {len(classes)}.")
    rng = np.random.default_rng([settings.seed, *concept.name.encode(errors="replace")])
    whole = pd.DataFrame({"text": pd.Series(examples.texts, dtype=object), "y": y})
    whole["group"] = pd.factorize(whole["text"] if examples.groups is None else examples.groups)[0]
    conflicting = whole.groupby("text")["y"].transform("nunique") > 1
    rows = whole[~conflicting].sample(frac=1, random_state=rng)
    distinct = rows.drop_duplicates("text")
    taken, rest = distinct[: settings.texts], distinct[settings.texts :]
    _check_enough(taken, str(file))

    scanned = stratified_group_folds(taken["y"].to_numpy(), taken["group"].to_numpy(), rng, 4) == 0
    # Texts that repeat come early in that order, and the audit would take it for a drift.
    scan, audit = (taken[side].sample(frac=1, random_state=rng) for side in (scanned, ~scanned))
    unused = rest[~rest["group"].isin(taken["group"])][: len(audit)]
    numbers = pd.Index([*scan["text"], *audit["text"]], object).get_indexer(rows["text"])
    counts = {
        "rows": len(whole),
        "distinct": whole["text"].nunique(),
        "conflicting": whole["text"][conflicting].nunique(),
    }

    def part(table: pd.DataFrame) -> Part:
        groups = None if examples.groups is None else table["group"].to_numpy()
        return Part(table["text"].tolist(), table["y"].to_numpy(), groups)

    before_the_rest = np.cumsum(numbers < 0) == 0
    notes = *examples.notes, *examples.warnings
    return Sample(
        concept, part(scan), part(audit), part(unused), numbers[before_the_rest], counts, notes
    )


def _check_enough(taken: pd.DataFrame, file: str) -> None:
    rarer = min(taken["group"][taken["y"] == label].nunique() for label in (0, 1))
    if len(taken) < FEWEST_TEXTS or rarer < FEWEST_OF_A_CLASS:
        raise InputError(
            f"{file}: a concept needs {FEWEST_TEXTS} distinct texts, with {FEWEST_OF_A_CLASS} "
            f"texts or groups of each class, and this sample has {len(taken):,} and {rarer}."
        )
