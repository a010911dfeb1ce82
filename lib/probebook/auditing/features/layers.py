"""What an audit works on: the features of the chosen layers, as stored or from the user's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from probebook.auditing.features.recipe import raw_inputs
from probebook.auditing.settings import AuditSettings
from probebook.backbones.recipe import LATEST_RULES, Recipe
from probebook.inputs import leaks
from probebook.inputs.examples import Examples
from probebook.inputs.limits import MAX_LAYERS, check_shape
from probebook.inputs.npy import column_in
from probebook.inputs.places import InputError, Place, shown
from probebook.inputs.read import read_examples
from probebook.inputs.stacks import Stack
from probebook.settings import SettingsError

if TYPE_CHECKING:
    from probebook.auditing.features.encoder import Encoder

# Up to so many values, float16 is widened at once. More stay narrow, for their memory.
WIDENED_VALUES = 125_000_000
# What prose calls the sites within a block.
PARTS = {"attention": "attention", "mlp": "MLP"}


@dataclass(frozen=True)
class Material:
    """``Z`` and each of the ``tests`` hold the ``layers`` that were chosen, of ``layer_count``.

    They are the audit's own, and in float16 only if the user's were and are large.
    """

    Z: np.ndarray
    tests: dict[str, np.ndarray]
    layers: list[int]
    layer_count: int
    encoder: "Encoder | None" = None
    notes: list[str] = field(default_factory=list)


def read_files(settings: AuditSettings) -> list[Examples]:
    """The examples of the settings' ``file``, and then those of each ``test`` file."""
    if settings.file is None:
        raise SettingsError("Parameter file must name the features or texts to audit.")
    s, file = settings, settings.file.expanduser()
    # Sentences do not recur, so a treebank's control task goes by word forms.
    control = s.control or ("form" if ".conllu" in file.name.lower() else None)
    examples = read_examples(
        file,
        *(s.label, s.text, s.group, s.split, s.ignore),
        image=s.image,
        control=control,
        continuous=s.continuous,
        span=s.span,
    )
    return [examples, *(_read_test(path.expanduser(), file, examples, s) for path in s.test)]


def _read_test(path: Path, first: Path, examples: Examples, s: AuditSettings) -> Examples:
    label, group = s.label, s.group
    if first.suffix.lower() == ".npy":  # A file that these name describes the first array alone.
        label, group = column_in(label), column_in(group)
    return read_examples(
        path,
        label,
        s.text,
        group,
        image=None if path.is_dir() else s.image,
        continuous=s.continuous,
        purpose="score",
        features=examples.feature_names,
        classes=None if s.continuous else np.unique(examples.y).tolist(),
        span=s.span,
    )


def gather(examples: Examples, tests: Mapping[str, Examples], settings: AuditSettings) -> Material:
    """Read the chosen layers of stored features, or else run the settings' model."""
    for name, test in tests.items():
        if _holds(test) != _holds(examples):
            problem = f"it holds {_holds(test)}, where the training set has {_holds(examples)}."
            raise Place(name).error(problem)
    check_model(examples, settings.model is not None)
    if examples.Z is None:
        return _encoded(examples, tests, settings)
    count, names = examples.Z.shape[1], examples.layer_names
    layers, notes = stored_layers(examples, settings.layers)
    Z, others = _own_copy(examples.Z, layers), {}
    for name, test in tests.items():
        by_name = set(names or ()) & set(test.layer_names or ())
        others[name] = _own_copy(test.Z.named(names) if by_name else test.Z, layers)
    if isinstance(examples.Z, Stack):  # An array was searched when it was checked.
        notes += leaks.suspects(Z, examples.y, examples.feature_names)
    return Material(Z, others, layers, count, notes=notes)


def check_model(examples: Examples, is_named: bool) -> None:
    """Texts, words and images need a model, and stored features take none."""
    if examples.Z is None and not is_named:
        reads = raw_inputs(examples)[0]
        raise SettingsError(f"Parameter model must name a model that reads the {reads}.")
    if examples.Z is not None and is_named:
        raise SettingsError(
            "Parameter model has nothing to read: name the column of texts with text, or that of "
            "images with image."
        )


def stored_layers(examples: Examples, wanted: Sequence[int] | None) -> tuple[list[int], list[str]]:
    """The chosen layers of stored features, and a note on their names if they have any."""
    count, names = examples.Z.shape[1], examples.layer_names
    try:
        layers = choose_layers(wanted, count)
    except SettingsError as error:
        raise SettingsError(f"{error} {_numbering(names, range(count))}".strip()) from None
    return layers, [_numbering(names, layers)] if names else []


def open_encoder(
    recipe: Recipe,
    wanted: Sequence[int] | None,
    device: str,
    batch_size: int | None,
    scheduler: str | None,
) -> tuple["Encoder", list[int]]:
    """The recipe's model and its chosen layers, checked before any forward pass."""
    if recipe.reads == "words" and recipe.pooling not in (None, "mean"):
        raise SettingsError("Parameter pooling must be mean for words, whose pieces are averaged.")
    if recipe.reads != "texts" and recipe.max_length is not None:
        raise SettingsError(f"Parameter max_length is for texts; {recipe.reads} are never cut.")
    from probebook.auditing.features.encoder import Encoder

    encoder = Encoder.open(recipe, device, batch_size, scheduler)
    layers = choose_layers(wanted or encoder.layers, encoder.model.layer_count)
    if layers[0] not in encoder.layers:
        raise SettingsError(
            f"Parameter layers cannot hold 0: the site {recipe.site!r} lies within the blocks, so "
            f"its layers are 1 to {encoder.layers[-1]}."
        )
    return encoder, layers


def _own_copy(Z: Any, layers: list[int]) -> np.ndarray:
    """The caller may go on to change their array, while tables are still to be computed."""
    if not isinstance(Z, Stack):
        return np.array(Z) if len(layers) == Z.shape[1] else Z[:, layers]
    large = len(Z) * len(layers) * Z.shape[2] > WIDENED_VALUES
    try:
        return Z.read(layers, Z.narrowest if large else Z.dtype)
    except MemoryError:
        problem = "it does not fit into this machine's memory; choose fewer layers with --layers."
        raise Z.place.error(problem) from None


def _numbering(names: Sequence[str] | None, layers: Sequence[int]) -> str:
    if not names:
        return ""
    pairs = ", ".join(f"{layer} is {shown(names[layer])}" for layer in layers[:MAX_LAYERS])
    return f"The layers are numbered in their order: {pairs}."


def choose_layers(wanted: Sequence[int] | None, count: int) -> list[int]:
    """Numbers from 0, in order. Negative ones count from the end."""
    if wanted is None:
        return list(range(count))
    if outside := [layer for layer in wanted if not -count <= layer < count]:
        have = "there is only layer 0" if count == 1 else f"the layers are 0 to {count - 1}"
        raise SettingsError(f"Parameter layers cannot hold {outside[0]}: {have}.")
    return sorted({layer % count for layer in wanted})


def _holds(examples: Examples) -> str:
    if examples.Z is None:
        return raw_inputs(examples)[0]
    _, layers, width = examples.Z.shape
    return f"{width} features" + (f" at {layers} layers" if layers > 1 else "")


def _encoded(examples: Examples, tests: Mapping[str, Examples], s: AuditSettings) -> Material:
    assert s.model is not None
    reads = raw_inputs(examples)[0]
    # Images have a default of their own, and a word is always the mean of its pieces.
    pooling = s.pooling if reads == "texts" or "pooling" in s.model_fields_set else None
    how = s.revision, pooling, s.max_length, s.truncation_side, s.precision
    recipe = Recipe(reads, s.model, *how, rules=LATEST_RULES, site=s.site, tokens=s.tokens)
    encoder, layers = open_encoder(recipe, s.layers, s.device, s.batch_size, s.scheduler)
    sets = [(str(s.file), examples), *tests.items()]
    for file, each in sets:
        check_shape((len(each.ids), len(layers), encoder.width), Place(f"{file} under {s.model}"))
    found = []
    for file, each in sets:
        try:
            encoder = encoder.scaled_to(each) if each is examples else encoder
            found.append(encoder.features(each, layers))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    Z, cut_short = found[0]
    others = {name: features for name, (features, _) in zip(tests, found[1:], strict=True)}
    notes = [_reading(encoder.recipe, examples, cut_short)]
    return Material(Z, others, layers, encoder.model.layer_count, encoder, notes)


def has_conversations(examples: Examples) -> bool:
    """Whether the texts are lists of messages."""
    return any(not isinstance(text, str) for text in (examples.texts or [])[:1])


def _reading(recipe: Recipe, examples: Examples, cut_short: float) -> str:
    scale = f" Of 16 bits a value, they fill {recipe.bits}." if recipe.bits else ""
    each = "conversation, through its chat template," if has_conversations(examples) else "text"
    how = {
        "texts": f"The model read up to {recipe.max_length} tokens of each {each} in "
        f"{recipe.precision}, which cuts {cut_short:.1%} of them short on the "
        f"{recipe.truncation_side}. Pooling is {recipe.pooling}{_pooled(recipe, examples)}.",
        "words": f"The model read each sentence's text in {recipe.precision}, and each word is the "
        "mean of its pieces.",
        "images": f"The model read the images with its own preprocessing, in {recipe.precision}."
        f"{scale} Pooling is {recipe.pooling}.",
    }
    if recipe.site != "residual":
        return (
            f"{how[recipe.reads]} Layer k is the output of the {PARTS[recipe.site]} in block k, "
            "counted from 1, before it joins the residual stream."
        )
    return (
        f"{how[recipe.reads]} Layer 0 is the embedding output, and the last layer is the "
        "model's last hidden state as transformers returns it."
    )


def _pooled(recipe: Recipe, examples: Examples) -> str:
    if examples.spans is not None:
        return f", over the tokens of the span in {shown(examples.roles['span'])}"
    if recipe.tokens is not None:
        return f", over the content of the messages of the role {shown(recipe.tokens)}"
    if has_conversations(examples):
        return ", over all messages and the template's own tokens"
    return ", without the BOS token that comes before each text" if recipe.behind_bos else ""
