"""Match the labels with the model's answers: by their spelling, or else as places."""

import numpy as np

from probebook.inputs.labels import folded, meaning
from probebook.inputs.places import InputError, listed, shown


def places(labels: np.ndarray, answers: list[str], name: str) -> np.ndarray:
    """Each label's place among the answers. All the labels are read in one way."""
    classes, codes = np.unique(labels, return_inverse=True)
    spelt = {label: _spelt_at(label, answers, name) for label in classes.tolist()}
    unspelt = [label for label, place in spelt.items() if place is None]
    if not unspelt:
        return np.array(list(spelt.values()))[codes]
    for label in unspelt:
        if isinstance(label, str) or not 0 <= label < len(answers):
            raise InputError(
                f"{name}: {shown(label)} is none of the model's answers. Give labels that are "
                f"among {listed(answers)}, or their places 0 to {len(answers) - 1}."
            )
    # Labels from 0 for the answers 1, 2, 3 and so on can only be places.
    counted_from_one = answers == [str(place + 1) for place in range(len(answers))]
    for label, place in spelt.items():
        if place not in (None, label) and not (counted_from_one and label < len(answers)):
            raise InputError(
                f"{name}: {shown(label)} spells the answer {shown(answers[place])}, but "
                f"{shown(unspelt[0])} spells none. Write every label as one of {listed(answers)}."
            )
    return labels.astype(int)


def _spelt_at(label: str | int, answers: list[str], name: str) -> int | None:
    """The place of the answer that ``label`` spells, if there is one."""
    found = [place for place, answer in enumerate(answers) if answer == label]
    found = found or [place for place, answer in enumerate(answers) if _spells(label, answer)]
    if len(found) > 1:
        alike = listed([answers[place] for place in found])
        raise InputError(f"{name}: {shown(label)} could be any of the answers {alike}.")
    return found[0] if found else None


def _spells(label: str | int, answer: str) -> bool:
    """A file's ``TRUE`` and ``1.0`` arrive as a truth value and a number, so compare meanings.

    True spells the answer 1. But 1 does not spell the answer true: it may well be a place.
    """
    ours = meaning(folded(label)) if isinstance(label, str) else label
    theirs = meaning(folded(answer))
    return ours == theirs and (isinstance(ours, bool) or not isinstance(theirs, bool))
