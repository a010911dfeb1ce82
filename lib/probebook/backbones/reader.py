"""An open model with its recipe, and the hardware that runs it. All extraction takes one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from probebook.backbones.bit_depth import DEPTHS
from probebook.backbones.device import pick_device
from probebook.backbones.forward import ForwardPass
from probebook.backbones.image_model import ImageModel
from probebook.backbones.model import Model
from probebook.backbones.precision import usable_precision
from probebook.backbones.recipe import (
    IMAGE_POOLINGS,
    LATEST_RULES,
    POOLINGS,
    SITES,
    Recipe,
    first_layer,
)
from probebook.backbones.records import Kept
from probebook.backbones.text_model import TextModel

_MOST_PASSES = 8  # side by side on a CPU, unless a batch size says otherwise


@dataclass(frozen=True)
class Reader:
    """The ``recipe`` leaves nothing open. No feature depends on the other fields.

    Without a ``batch_size``, one is chosen for the device. A ``frugal`` reader caches only what is
    asked for, as one must whose calls have no end.
    """

    recipe: Recipe
    model: Any  # the TextModel or ImageModel that the recipe names
    device: str = "auto"
    batch_size: int | None = None
    scheduler: str | None = None
    kept: Kept | None = None
    frugal: bool = False

    @classmethod
    def of(
        cls,
        opened: Model,
        /,
        device: str = "auto",
        batch_size: int | None = None,
        scheduler: str | None = None,
        **how: Any,
    ) -> Self:
        """Check and settle ``how`` a model is to be read, which is given as fields of a recipe."""
        folder = Path(opened.name)
        name = str(folder.resolve()) if folder.is_dir() else opened.name
        how.setdefault("reads", opened.reads)
        how.setdefault("rules", LATEST_RULES)
        how.update(model=name, revision=opened.revision)
        recipe = Recipe(**how)
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
        device = opened.chosen_device(device)
        if scheduler is None:
            pick_device(device)
        elif not opened.cached:
            raise ValueError("A scheduler's workers cannot open a loaded model. Save it first.")
        check_choice("site", recipe.site, SITES)
        if recipe.tokens is not None and recipe.reads != "texts":
            raise ValueError(f"tokens picks a part of each text, so it is not for {recipe.reads}.")
        if isinstance(opened, ImageModel):
            recipe = _for_images(recipe, opened)
        elif isinstance(opened, TextModel):
            recipe = _for_texts(recipe, opened)
        recipe = replace(recipe, precision=usable_precision(recipe.precision, device, scheduler))
        return cls(recipe, opened, device, batch_size, scheduler)

    @property
    def layers(self) -> range:
        """The numbers of the layers that the site has."""
        return range(first_layer(self.recipe.site), self.model.layer_count)

    @property
    def width(self) -> int:
        """The features of the widest layer, with all its heads side by side."""
        if isinstance(self.model, ImageModel):
            return max(self.model.anatomy.widths)
        if self.recipe.site == "heads":
            return self.model.width_of_heads
        return self.model.config.hidden_size

    @property
    def heads(self) -> int | None:
        """How many heads share the width, at that site. With grouped queries, those of queries."""
        return self.model.config.num_attention_heads if self.recipe.site == "heads" else None

    def by_head(self, features: np.ndarray) -> np.ndarray:
        """If there are ``heads``, the last axis becomes (heads, head width)."""
        return features.reshape(*features.shape[:-1], self.heads, -1) if self.heads else features

    def keeps(self, depth: int) -> Kept:
        """What a pass hands on: what is to be ``kept``, or else all that comes before ``depth``."""
        return self.kept or Kept(tuple(range(self.layers.start, depth)))

    def forward_pass(self, depth: int | None = None) -> ForwardPass:
        """The network on its device, ready to give the layers before ``depth``."""
        device, passes = pick_device(self.device), self.batch_size or _MOST_PASSES
        return self.model.forward_pass(device, passes, self.recipe.precision, depth)


def _for_texts(recipe: Recipe, model: TextModel) -> Recipe:
    pooling = "mean" if recipe.pooling is None else recipe.pooling
    check_choice("pooling", pooling, POOLINGS)
    if (side := recipe.truncation_side) not in ("left", "right"):
        raise ValueError(f"truncation_side must be left or right, not {side!r}.")
    length = recipe.max_length
    if recipe.reads == "texts":
        length = model.usual_length if length is None else length
        prefix = [] if recipe.verbatim else model.prefix
        shortest = model.tokenizer.num_special_tokens_to_add() + len(prefix) + 1
        if not (shortest <= length <= model.longest_input and length == int(length)):
            limits = f"{shortest} to {model.longest_input}"
            raise ValueError(f"max_length must be {limits} for {model.name}, not {length}.")
        length = int(length)
    behind_bos = not recipe.verbatim and model.is_causal
    return replace(recipe, pooling=pooling, max_length=length, behind_bos=behind_bos)


def _for_images(recipe: Recipe, model: ImageModel) -> Recipe:
    if recipe.site != "residual":
        raise ValueError(f"site cannot be {recipe.site!r} for images, only 'residual'.")
    if recipe.bits is not None:
        check_choice("bits", recipe.bits, DEPTHS)
    class_token, pooling = model.anatomy.class_token, recipe.pooling
    if pooling is None:
        pooling = "first" if class_token else "mean"
    check_choice("pooling", pooling, IMAGE_POOLINGS)
    if pooling == "first" and not class_token:
        raise ValueError(f"pooling cannot be 'first', as {model.name} has no class token.")
    return replace(recipe, pooling=pooling)


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a ``value`` of the option ``name`` that is not among the ``choices``."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
