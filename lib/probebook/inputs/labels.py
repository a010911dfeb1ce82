"""Checks on labels, groups, the split and texts."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from probebook.inputs.arrays import Column
from probebook.inputs.limits import MAX_CLASSES, MIN_PER_CLASS
from probebook.inputs.places import listed, shown

NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval"), "test"),
}


def folded(word: str) -> str:
    """``word`` without its case, its stray spaces and its invisible characters."""
    spaced = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFKC", word))
    return " ".join(spaced.casefold().split())


def check_labels(labels: Column, notes: list[str]) -> np.ndarray:
    """Labels of one type, in 2 to ``MAX_CLASSES`` classes."""
    values, place = _complete(labels, "label"), labels.place
    first = _first_seen(values)
    numeric = all(re.fullmatch(NUMBER, str(value).strip()) for value in first)
    for value, at in first.items():
        if isinstance(value, float) or (numeric and re.search(r"[.,]\d*[1-9]", str(value))):
            problem = f"the label {shown(value)} looks continuous; bin it into classes."
            raise place.error(problem, at)
        if not isinstance(value, str | int):
            problem = f"the label {shown(values[at])} is not a word or a whole number."
            raise place.error(problem, at)
        if isinstance(value, str) != isinstance(values[0], str):
            raise place.error(f"the labels {listed([value, values[0]])} mix types.", at)
    if len(first) > MAX_CLASSES:
        raise place.error(
            f"{len(first):,} classes are over the limit of {MAX_CLASSES}; "
            "if the label is continuous, bin it."
        )
    if len(first) < 2:
        raise place.error(f"there is only one class, {shown(values[0])}; two are needed.")
    if not isinstance(values[0], str):
        return sortable(values)
    spellings: dict[str, str] = {}
    for value, _ in Counter(values).most_common():
        if (usual := spellings.setdefault(folded(value).replace(" ", ""), value)) != value:
            raise place.error(
                f"the label {shown(value)} differs from {shown(usual)} "
                f"({place.entry(first[usual])}) only in case or spacing; write them alike.",
                first[value],
            )
        if folded(value) in _MISSING:
            notes.append(f"The label {shown(value)} is taken as a class, not as a missing label.")
    return sortable(values)


def check_class_sizes(y: np.ndarray, split: np.ndarray | None, labels: Column) -> None:
    """Require ``MIN_PER_CLASS`` examples of each class to learn from."""
    classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
    counts = np.bincount(codes if split is None else codes[split != "test"], minlength=len(classes))
    if (count := counts.min()) >= MIN_PER_CLASS:
        return
    problem = "has only 1 example" if count == 1 else f"has only {count} examples"
    if split is not None:
        problem = f"{problem} outside the test part" if count else "occurs only in the test part"
    many = len(classes) > max(10, len(y) / MIN_PER_CLASS)
    advice = "if the label is continuous, bin it" if many else "correct, merge or remove it"
    raise labels.place.error(
        f"the class {shown(classes.item(counts.argmin()))} {problem}, and {MIN_PER_CLASS} "
        f"are needed to learn from; {advice}.",
        int(first[counts.argmin()]),
    )


def check_groups(groups: Column) -> np.ndarray:
    """Groups of any type, of which there must be two."""
    array = sortable(_complete(groups, "group"))
    if (array == array[0]).all():
        raise groups.place.error(f"there is only one group, {shown(array.item(0))}; leave it out.")
    return array


def check_split(split: Column, notes: list[str]) -> np.ndarray:
    """Each example's part: ``train``, ``validation`` or ``test``."""
    values, parts = _complete(split, "split"), {}
    for value, at in _first_seen(values).items():
        if (word := folded(str(value))) not in _PARTS:
            unclear = word in ("0", "1", "true", "false")
            problem = "is ambiguous as a split" if unclear else "is not a part of a split"
            raise split.place.error(
                f"{shown(value)} {problem}; write train, validation or test.", at
            )
        parts[value] = _PARTS[word]
    if set(parts.values()) == {"train", "validation"}:
        notes.append("The split has no test part, so its validation part serves as the test part.")
        parts = {value: part.replace("validation", "test") for value, part in parts.items()}
    if not {"train", "test"} <= set(parts.values()):
        raise split.place.error(f"a split needs train and test, but this has only {listed(parts)}.")
    return np.array([parts[value] for value in values])


def check_texts(texts: Column) -> list[str]:
    """Texts, none of them empty, with one kind of line end and composed accents."""
    for at, text in enumerate(texts.values):
        if not isinstance(text, str):
            problem = "the text is empty" if text is None else f"{shown(text)} is not a text"
            raise texts.place.error(f"{problem}; correct or remove the example.", at)
    return [unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text)) for text in texts.values]


def sortable(values: list[Any]) -> np.ndarray:
    """Numbers as they are, and anything else as text without padding."""
    if all(isinstance(value, int | float) for value in values):
        array = np.array(values)
        # Integers beyond 64 bits would be rounded to floats.
        return array if array.tolist() == values else np.array(values, dtype=object)
    words = [str(value).strip() for value in values]
    # A numpy string array gives each entry the room of the longest.
    return np.array(words, dtype=str if max(map(len, words)) <= 256 else object)


def _complete(column: Column, what: str) -> list[Any]:
    """The values, none missing. Among numbers or truth values, a word such as NA is missing."""
    values = [
        unicodedata.normalize("NFC", value) if isinstance(value, str) else value
        for value in column.values
    ]
    if None in values:
        problem = f"the {what} is missing; fill it in or remove the example."
        raise column.place.error(problem, values.index(None))
    words = {folded(str(value)): at for value, at in _first_seen(values).items()}
    gaps = words.keys() & _MISSING
    others = words.keys() - gaps
    if gaps and others and all(re.fullmatch(f"{NUMBER}|true|false", word) for word in others):
        at = min(words[word] for word in gaps)
        problem = f"the {what} is missing ({shown(values[at])}); fill it in or remove the example."
        raise column.place.error(problem, at)
    return values


def _first_seen(values: list[Any]) -> dict[Any, int]:
    """Where each value first occurs. Lists and the like are wrapped, to make them keys."""
    first: dict[Any, int] = {}
    for at, value in enumerate(values):
        first.setdefault(value if isinstance(value, str | int | float) else (str(value),), at)
    return first
