"""A file's labels, and its features: stored ones, or those of each model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from probebook.auditing.features.layers import check_model, open_encoder, stored_layers
from probebook.auditing.features.recipe import raw_inputs
from probebook.backbones.recipe import LATEST_RULES, SPANS, Recipe
from probebook.inputs.examples import Examples
from probebook.inputs.limits import check_shape
from probebook.inputs.places import InputError, Place
from probebook.inputs.read import read_each
from probebook.inputs.roles import Request
from probebook.scanning.labels import Label, attempt
from probebook.scanning.settings import ScanSettings
from probebook.scanning.sources import Source, stored_source

if TYPE_CHECKING:
    from probebook.auditing.features.encoder import Encoder


def read_labels(settings: ScanSettings) -> dict[str, Label]:
    """All labels in one reading. If that fails, each on its own, so that only the bad ones do."""
    try:
        return dict(_read(settings, settings.label, settings.task == "regression"))
    except InputError as error:
        if len(set(settings.label)) < len(settings.label) or "there is no " in str(error):
            raise
    found: dict[str, Label] = {}
    features = None
    for given, alone in zip(settings.label or [""], settings.single_labels() or [""], strict=True):
        label = attempt(partial(_read_one, settings, alone), settings.task)
        if isinstance(label, Examples):
            features = label.Z if features is None else features
            found[label.roles.get("label", given or "label")] = replace(label, Z=features)
        else:
            found[given] = label
    return found


def _read_one(settings: ScanSettings, name: str, continuous: bool) -> Examples:
    """The other labels are left out, as they would be taken for features."""
    assert settings.file is not None
    has_features = not settings.model and settings.file.suffix.lower() != ".npy"
    others = [other for other in settings.label if other != name and has_features]
    (examples,) = _read(settings, [name] if name else [], continuous, others).values()
    unasked = tuple(f"{other!r} is left out, as asked." for other in others)
    return replace(examples, notes=tuple(n for n in examples.notes if not n.endswith(unasked)))


def _read(
    s: ScanSettings, labels: Sequence[str], continuous: bool, others: Sequence[str] = ()
) -> dict[str, Examples]:
    assert s.file is not None
    named = {"text": s.text, "image": s.image, "span": s.span, "group": s.group, "split": s.split}
    request = Request.of(named, (*s.ignore, *others), continuous)
    return read_each(s.file.expanduser(), labels, request)


def file_features(settings: ScanSettings, examples: Examples) -> list[Source]:
    """Every model is opened and checked before the first one runs."""
    check_model(examples, bool(settings.model))
    if examples.Z is not None:
        layers, notes = stored_layers(examples, settings.layers)
        source = stored_source(None, examples.Z, len(examples.ids), layers)
        return [replace(source, notes=tuple(notes))]
    opened = {name: _open(name, settings, examples) for name in settings.model}
    sources = []
    for name in settings.model:
        try:
            sources.append(_encoded(name, *opened.pop(name), examples))
        except InputError as error:
            raise InputError(f"{settings.file} under {name}: {error}") from None
    return sources


def _open(name: str, s: ScanSettings, examples: Examples) -> tuple["Encoder", list[int]]:
    reads, tokens = raw_inputs(examples)[0], SPANS if s.span else s.tokens
    how = s.revision, s.pooling, s.max_length, s.truncation_side, s.precision
    recipe = Recipe(reads, name, *how, rules=LATEST_RULES, site=s.site, tokens=tokens)
    encoder, layers = open_encoder(recipe, s.layers, s.device, s.batch_size, s.scheduler)
    check_shape((len(examples.ids), len(layers), encoder.width), Place(f"{s.file} under {name}"))
    return encoder, layers


def _encoded(name: str, encoder: "Encoder", layers: list[int], examples: Examples) -> Source:
    encoder = encoder.scaled_to(examples)
    recipe, (Z, cut_short) = encoder.recipe, encoder.features(examples, layers)
    notes = []
    if cut_short:
        notes.append(
            f"{name} read up to {recipe.max_length} tokens of each text, which cuts "
            f"{cut_short:.1%} of them short on the {recipe.truncation_side}."
        )
    count = encoder.model.layer_count
    return Source(name, Z, layers, count, encoder.heads, tuple(notes), asdict(recipe))
