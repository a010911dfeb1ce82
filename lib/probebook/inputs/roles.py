"""Which column or array is the label, the text, the group and the split."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from probebook.inputs.labels import folded
from probebook.inputs.places import Place, listed, shown

USUAL_NAMES = {
    "label": ("label", "labels", "y", "target", "class"),
    "group": ("group", "groups"),
    "split": ("split",),
}


@dataclass(frozen=True)
class Request:
    """The names that the user gave, by role, and those to ignore."""

    named: dict[str, str]
    ignore: tuple[str, ...]


def find(wanted: str, names: Sequence[str], kind: str, place: Place) -> str:
    """The name that is ``wanted``, whatever its case and spacing."""
    if wanted in names:
        return wanted
    known = {folded(name): name for name in names if name}
    if folded(wanted) in known:
        return known[folded(wanted)]
    close = difflib.get_close_matches(folded(wanted), known, 1)
    hint = f"did you mean {shown(known[close[0]])}?" if close else f"it has {listed(names)}."
    raise place.error(f"there is no {kind} {shown(wanted)}; {hint}")


def assign(
    names: Sequence[str], request: Request, kind: str, place: Place, notes: list[str]
) -> tuple[dict[str, str], list[str]]:
    """The name for each role that is filled, and the names that remain."""
    roles = {role: find(name, names, kind, place) for role, name in request.named.items()}
    ignored = dict.fromkeys(find(name, names, kind, place) for name in request.ignore)
    for role, name in roles.items():
        if name in ignored or (role != "label" and name == roles.get("label")):
            other = "ignore" if name in ignored else "label"
            raise place.part(kind, name).error(f"it is given for both --{role} and --{other}.")
    notes += [f"The {kind} {shown(name)} is left out, as asked." for name in ignored]
    rest = [name for name in names if name not in ignored and name not in roles.values()]
    for role, usual in USUAL_NAMES.items():
        found = [name for name in rest if folded(name) in usual]
        if role in roles:
            # A feature may well be called y, but none is called group or split.
            found = [] if role == "label" else found
            reason = f"is left out: the {role} is {shown(roles[role])}"
            notes += [f"The {kind} {shown(name)} {reason}." for name in found]
        elif len(found) == 1:
            roles[role] = found[0]
            if role != "label":
                notes.append(f"The {kind} {shown(found[0])} is used as the {role}.")
        elif found or role == "label":
            raise place.error(
                f"it is not clear which {kind} is the {role}; "
                f"name one of {listed(found or rest)} with --{role}."
            )
        rest = [name for name in rest if name not in found]
    return roles, rest
