"""Read a user's file as a kept probe needs it, and name the file in what goes wrong."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from probebook.auditing.probe import Probe
from probebook.inputs.examples import Examples
from probebook.inputs.npy import column_in
from probebook.inputs.places import InputError
from probebook.inputs.read import read_pieces
from probebook.inputs.roles import Request

Columns = Mapping[str, str | None]


def input_columns(probe: Probe, file: Path, given: Columns) -> dict[str, str | None]:
    """Those of texts, spans and images: as they are ``given``, or else as in the audit."""
    usual = probe.layout.columns
    text, image, span = map(given.get, ("text", "image", "span"))
    if text is None and image is None and not file.is_dir():
        text, image = usual.get("text"), usual.get("image")
    if probe.recipe and probe.recipe.reads == "images" and not (image or file.is_dir()):
        raise InputError(f"{file}: the probe reads images; name their column with --image.")
    if span and "span" not in usual:
        raise InputError(f"{file}: the probe was not fitted on spans; leave out --span.")
    return {"text": text, "image": image, "span": span or usual.get("span")}


def usual_group(probe: Probe, file: Path) -> str | None:
    """The audit's column of groups. An array has no columns, and a treebank has its own groups."""
    if file.suffix.lower() == ".npy" or (probe.recipe and probe.recipe.reads == "words"):
        return None
    return column_in(probe.layout.columns.get("group"))


def pieces(probe: Probe, file: Path, request: Request, notes: list[str]) -> Generator[Examples]:
    """The file's examples, some at a time, with any named layers in the audit's order."""
    with closing(read_pieces(file, request, notes)) as found:
        for examples in found:
            Z = probe.audited_layers(examples.Z)
            yield examples if Z is examples.Z else replace(examples, Z=Z, digest=None)


def features(probe: Probe, batch: Examples, is_first: bool) -> np.ndarray:
    """An error counts the texts of its batch, so it says where a later batch begins."""
    try:
        return probe.features(batch)
    except InputError as error:
        among = "" if is_first else f"counting from the example {batch.ids[0]}: "
        raise InputError(f"{among}{error}") from None


def units_of(groups: list[np.ndarray | None]) -> np.ndarray | None:
    """A number for each example's group, from the ``groups`` of all pieces, if they have any."""
    if not (named := [each for each in groups if each is not None]):
        return None
    if len(named) < len(groups):
        raise InputError("some of its rows have a group, and others none.")
    # One piece may have numbers alone, and another words too.
    return pd.factorize(np.array([str(group) for each in named for group in each], object))[0]


@contextmanager
def about(file: Path | str) -> Iterator[None]:
    """Let an error name the file."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(file)):
            raise
        raise InputError(f"{file}: {error}") from None
