"""Checks on labels, groups and texts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from probebook.inputs.arrays import Column
from probebook.inputs.limits import MAX_CLASSES, MIN_PER_CLASS
from probebook.inputs.places import Place, listed, shown

NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}
# No leading zeros: 007 is a code, and not the number 7.
_WHOLE = re.compile(r"\s*([+-]?(?:0|[1-9]\d{0,17}))(?:[.,]0{1,2})?\s*")
_WHOLE_IN_FULL = re.compile(r"\s*[+-]?\d+\.0{3,}\s*")
_SCIENTIFIC = re.compile(r"\s*[+-]?\d([.,]\d+)?[eE]\+\d\d\s*")
# R writes a round number so, in full, where that is shorter: 1e+05, 1.2e+07.
_ROUND = re.compile(r"\s*-?\d(\.\d\d?)?e\+\d\d\s*")
# What data sets and loss functions write for an example without a label.
_HIDDEN = ("-1", "-100")
_CONTINUOUS = "bin it into classes, or give --task regression"


def folded(word: str) -> str:
    """``word`` without its case, its stray spaces and its invisible characters."""
    spaced = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFKC", word))
    return " ".join(spaced.casefold().split())


def meaning(word: str) -> object:
    """The whole number or truth value that a word spells, or else the word."""
    if whole := _WHOLE.fullmatch(word):
        return int(whole[1])
    if _WHOLE_IN_FULL.fullmatch(word):
        return int(float(word))
    if (number := _scientific(word)) is not None and _has_every_digit(word, number):
        return number
    return {"true": True, "false": False}.get(word.strip().lower(), word)


def _scientific(word: str) -> int | None:
    """The whole number that a word such as 1.2E+01 spells."""
    if not _SCIENTIFIC.fullmatch(word):
        return None
    number = float(word.replace(",", "."))
    return int(number) if number.is_integer() else None


def _has_every_digit(word: str, number: int) -> bool:
    """1.2E+01 is 12, but 1.2E+04 may have been 12345. A float rounds from 2**53 on."""
    written = sum(map(str.isdigit, word.lower().partition("e")[0]))
    is_full = written >= len(str(abs(number))) or _ROUND.fullmatch(word) is not None
    return is_full and abs(number) < 2**53


def check_labels(
    labels: Column, notes: list[str], learning: bool, classes: Sequence[Any] | None
) -> np.ndarray:
    """Labels of one type, in up to ``MAX_CLASSES`` classes, of which learning takes two.

    A label that spells one of the ``classes`` becomes it: ``true`` is a truth value beside
    ``false`` alone, but was a word if the file that was learnt from had ``maybe`` too.
    """
    if classes is not None:
        known = {_spelling(each): each for each in classes}
        spelt = [None if each is None else _spelling(each) for each in labels.values]
        if known.keys() >= set(spelt):
            return sortable([known[str(each)] for each in spelt])
    values, place = complete(labels, "label"), labels.place
    values = [value.strip() if isinstance(value, str) else value for value in values]
    first = first_seen(values)
    numeric = not labels.tags and all(re.fullmatch(NUMBER, str(each).strip()) for each in first)
    for value, at in first.items():
        if isinstance(value, float) or (numeric and re.search(r"[.,]\d*[1-9]", str(value))):
            problem = f"the label {shown(value)} looks continuous; {_CONTINUOUS}."
            raise place.error(problem, at)
        if not isinstance(value, str | int):
            problem = f"the label {shown(values[at])} is not a word or a whole number."
            raise place.error(problem, at)
        if isinstance(value, str) != isinstance(values[0], str):
            raise place.error(f"the labels {listed([value, values[0]])} mix types.", at)
    if len(first) > MAX_CLASSES:
        raise place.error(
            f"{len(first):,} classes are over the limit of {MAX_CLASSES}; "
            f"if the label is continuous, {_CONTINUOUS}."
        )
    if learning and len(first) < 2:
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
        if folded(value) in _MISSING and not labels.tags:
            notes.append(f"The label {shown(value)} is taken as a class, not as a missing label.")
    return sortable(values)


def check_class_sizes(y: np.ndarray, split: np.ndarray | None, labels: Column) -> None:
    """Require ``MIN_PER_CLASS`` examples of each class to learn from."""
    classes, first, codes = np.unique(y, return_index=True, return_inverse=True)
    counts = np.bincount(codes if split is None else codes[split != "test"], minlength=len(classes))
    if (count := counts.min()) >= MIN_PER_CLASS:
        return
    rarest, at = classes.item(counts.argmin()), int(first[counts.argmin()])
    if str(rarest) in _HIDDEN and not count:
        raise labels.place.error(
            f"the label {rarest} occurs only in the test part, and usually marks a hidden label; "
            "audit the other examples, and then predict these with probebook apply.",
            at,
        )
    problem = "has only 1 example" if count == 1 else f"has only {count} examples"
    if split is not None:
        problem = f"{problem} outside the test part" if count else "occurs only in the test part"
    many = len(classes) > max(10, len(y) / MIN_PER_CLASS)
    advice = f"if the label is continuous, {_CONTINUOUS}" if many else "correct, merge or remove it"
    raise labels.place.error(
        f"the class {shown(rarest)} {problem}, and {MIN_PER_CLASS} "
        f"are needed to learn from; {advice}.",
        at,
    )


def hidden_labels(y: np.ndarray, classes: Sequence[Any] | None) -> list[str]:
    """A warning if a class such as -1 seems to stand for no label. Beside 1 alone it is a sign."""
    counts = Counter(map(str, y.tolist()))
    negative = [name for name in counts if re.fullmatch(r"-\d+", name)]
    if len(negative) != 1 or negative[0] not in _HIDDEN or counts.keys() == {"-1", "1"}:
        return []
    if classes is not None and negative[0] in map(str, classes):
        return []
    return [
        f"Hidden labels: {counts[negative[0]]:,} of {len(y):,} examples have the label "
        f"{negative[0]}, which usually marks an example without one, but is taken as a class. "
        "Remove these examples, or give the class a name if it is real."
    ]


def check_kinds(column: Column, what: str, learning: bool) -> np.ndarray:
    """Groups or a control task's types. They may be anything, but learning takes two."""
    values = complete(column, what)
    if what == "group" and not column.tags:
        _check_not_mangled(values, column.place)
    array = sortable(values)
    if learning and (array == array[0]).all():
        raise column.place.error(f"there is only one {what}, {shown(array.item(0))}; leave it out.")
    return array


def _check_not_mangled(groups: list[Any], place: Place) -> None:
    """A spreadsheet writes 123456789012 as 1.23457E+11, and the code 0E12 as 0.00E+00.

    Different groups then become one, and a group no longer matches itself in another file.
    """
    words = {value: at for value, at in first_seen(groups).items() if isinstance(value, str)}
    all_numbers = all(re.fullmatch(NUMBER, word.strip()) for word in words)
    for word, at in words.items():
        number = _scientific(word)
        if number is not None and not (all_numbers and _has_every_digit(word, number)):
            raise place.error(
                f"the group {shown(word)} looks like an id that a spreadsheet has rounded or taken "
                "for a number; save the column again from its source, as text.",
                at,
            )


def check_texts(texts: Column) -> list[str]:
    """Texts, none of them empty, with one kind of line end and composed accents."""
    for at, text in enumerate(texts.values):
        if not isinstance(text, str):
            problem = "the text is empty" if text is None else f"{shown(text)} is not a text"
            raise texts.place.error(f"{problem}; correct or remove the example.", at)
    return list(map(tidy_text, texts.values))


def tidy_text(text: str) -> str:
    """``text`` with line feeds for its line ends, and with composed accents."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def sortable(values: list[Any]) -> np.ndarray:
    """Numbers as they are, and anything else as text without padding."""
    if all(isinstance(value, int | float) for value in values):
        array = np.array(values)
        # Integers beyond 64 bits would be rounded to floats.
        return array if array.tolist() == values else np.array(values, dtype=object)
    words = [str(value).strip() for value in values]
    # A numpy string array gives each entry the room of the longest.
    return np.array(words, dtype=str if max(map(len, words)) <= 256 else object)


def _spelling(value: object) -> str:
    return str(meaning(unicodedata.normalize("NFC", str(value).strip())))


def complete(column: Column, what: str) -> list[Any]:
    """The values, none missing. Among numbers or truth values, a word such as NA is missing."""
    values = [
        unicodedata.normalize("NFC", value) if isinstance(value, str) else value
        for value in column.values
    ]
    if None in values:
        problem = f"the {what} is missing; fill it in or remove the example."
        raise column.place.error(problem, values.index(None))
    words = {folded(str(value)): at for value, at in first_seen(values).items()}
    gaps = words.keys() & _MISSING
    others = words.keys() - gaps
    if (
        gaps
        and others
        and not column.tags
        and all(re.fullmatch(f"{NUMBER}|true|false", word) for word in others)
    ):
        at = min(words[word] for word in gaps)
        problem = f"the {what} is missing ({shown(values[at])}); fill it in or remove the example."
        raise column.place.error(problem, at)
    return values


def first_seen(values: list[Any]) -> dict[Any, int]:
    """Where each value first occurs. Lists and the like are wrapped, to make them keys."""
    first: dict[Any, int] = {}
    for at, value in enumerate(values):
        first.setdefault(value if isinstance(value, str | int | float) else (str(value),), at)
    return first
