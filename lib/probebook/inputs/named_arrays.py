"""From a file of named arrays to examples."""

from dataclasses import replace

import numpy as np

from probebook.inputs import arrays, targets
from probebook.inputs.examples import Found
from probebook.inputs.labels import folded
from probebook.inputs.npz import NumpyArchive
from probebook.inputs.places import InputError, listed, shown
from probebook.inputs.roles import USUAL_NAMES, Assigned, Request, assign, lookup
from probebook.inputs.stacks import Stack
from probebook.inputs.tensor_file import TensorFile

# Either tells an array's shape before it loads the array, and may refuse both.
Arrays = NumpyArchive | TensorFile
_FEATURES = ("Z", "X", "features", "embeddings", "activations", "hidden_states")


def find_in_arrays(file: Arrays, request: Request, notes: list[str]) -> Found:
    """The features ``Z`` or ``X`` and the labels ``y``, and perhaps groups, a split and ids."""
    request.refuse(("text", "image"), "a file of arrays", file.place)
    features, layered = _features(file, request, notes)
    assigned = _roles(file, features, request, notes)
    roles, labels, answers = assigned.roles, assigned.labels, assigned.answers(request)
    name = features[0]
    place, shape = file.place.part("array", name), file.shape(name)
    others = [*(each for role, each in roles.items() if role != "label"), *labels]
    shapes = {each: file.shape(each) for each in others}
    n = shapes[labels[0]][0] if labels and shapes[labels[0]] else None
    arrays.check_stored(shape, n, request.features, place, request.streamed, notes)
    for each, found in shapes.items():
        several = request.continuous and [each] in answers.values() and len(found) == 2
        if found[:1] != shape[:1] or not (several or found[1:] in ((), (1,))):
            raise file.place.part("array", each).error(
                f"the shape must be ({shape[0]},), one entry for each row of {name}, not {found}."
            )
    if layered:
        Z = Stack({each: file.stored(each) for each in features}, file.place)
    elif (stored := file.stored(name)).dtype.kind in "US":
        Z = arrays.features(file.load(name), place)
    else:
        Z = Stack(stored, place)
    columns = {role: _column(file, each) for role, each in roles.items() if role != "label"}
    taken = {*features, *others} - {roles.pop("id", None)}
    return Found(
        file.place,
        columns,
        {
            each: _targets(file, parts) if request.continuous else _column(file, each)
            for each, parts in answers.items()
        },
        roles,
        _unused(file, taken, shape[0]) if request.purpose == "learn" else {},
        Z=Z,
        feature_names=request.features,
    )


def _features(file: Arrays, request: Request, notes: list[str]) -> tuple[list[str], bool]:
    """The name of the features, or else the names of their layers, and whether it is those."""
    parts = request.named.get("label", "").split(",")
    named = (*request.ignore, *request.named.values(), *request.separate, *parts)
    given = {lookup(name, file.names) for name in named}
    free = [name for name in file.names if name not in given]
    if name := next(filter(None, (lookup(usual, free) for usual in _FEATURES)), None):
        if name.upper() != "Z":
            notes.append(f"The array {shown(name)} is used as the features.")
        return [name], False
    usual = {"id", "ids"}.union(*USUAL_NAMES.values())
    layers = [name for name in free if folded(name) not in usual and _is_layer(file, name)]
    if not layers:
        raise file.place.error(
            "there is no array 'Z' or 'X' for the features, nor one of shape (n, d) for each "
            f"layer; it has {listed(file.names)}."
        )
    return layers, True


def _is_layer(file: Arrays, name: str) -> bool:
    try:
        shape = file.shape(name)
    except InputError:
        return False  # The note on unused arrays names it.
    return len(shape) == 2 and shape[1] > 1


def _roles(file: Arrays, features: list[str], request: Request, notes: list[str]) -> Assigned:
    """The names for the other roles."""
    taken = {lookup(name, file.names) for name in (*request.ignore, *request.named.values())}
    if "y" in file.names and "y" not in taken:
        request = replace(request, named={"label": "y"} | request.named)
    names = [name for name in file.names if name not in features]
    found = assign(names, replace(request, features=None), "array", file.place, notes)
    ids = [name for name in found.rest if folded(name) in ("id", "ids")][:1]
    if unused := [name for name in found.rest if name not in ids]:
        notes.append(f"These arrays are not used: {listed(unused, 50)}.")
    return replace(found, roles=found.roles | ({"id": ids[0]} if ids else {}))


def _column(file: Arrays, name: str) -> arrays.Column:
    return arrays.column(file.load(name), file.place.part("array", name), name)


def _targets(file: Arrays, names: list[str]) -> targets.Targets:
    each = [targets.from_array(file.load(n), file.place.part("array", n), n) for n in names]
    if len(each) == 1:
        return each[0]
    return targets.Targets(np.hstack([one.values for one in each]), tuple(names), file.place)


def _unused(file: Arrays, taken: set[str], n: int) -> dict[str, list[object]]:
    """The other arrays that have an entry for each example, and can be read."""
    found = {}
    for name in file.names:
        try:
            if name not in taken and file.shape(name) == (n,):
                found[name] = file.load(name).tolist()
        except InputError:
            continue  # Nothing depends on them, so they may be anything.
    return found
