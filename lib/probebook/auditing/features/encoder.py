"""Turn a user's texts, words or images into features. This is where an audit meets torch."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from probebook.auditing.features.recipe import raw_inputs
from probebook.backbones import extraction, images, words
from probebook.backbones.device import pick_device
from probebook.backbones.image_model import open_image_model
from probebook.backbones.pictures import check_images, common_bits
from probebook.backbones.reader import Reader
from probebook.backbones.recipe import SPANS, Recipe
from probebook.backbones.resumption import check_layers
from probebook.backbones.text_model import open_model
from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError
from probebook.settings import SettingsError


class Encoder(Reader):
    """A reader that takes an audit's examples, and raises an audit's errors."""

    @classmethod
    def open(
        cls,
        recipe: Recipe,
        device: str,
        batch_size: int | None = None,
        scheduler: str | None = None,
    ) -> Self:
        """Check all that can be checked before the forward pass."""
        opener = open_image_model if recipe.reads == "images" else open_model
        try:
            pick_device(device)
            model = opener(recipe.model, safetensors_only=True, revision=recipe.revision)
            return cls.of(model, device, batch_size, scheduler, **asdict(recipe))
        except ValueError as error:
            raise SettingsError(str(error)) from None

    @classmethod
    def reopen(cls, recipe: Recipe, device: str) -> Self:
        """The very model of an earlier audit."""
        folder = Path(recipe.model).expanduser()
        if folder.is_absolute() and not folder.is_dir():
            raise InputError(
                f"The probe's model was in {folder}, which is gone. Say where it is now with "
                "--model (in Python, model=)."
            )
        encoder = cls.open(replace(recipe, revision=None) if folder.is_dir() else recipe, device)
        if encoder.recipe.revision != recipe.revision:
            raise InputError(
                f"The files in {recipe.model} are not those of the model that the probe was fitted "
                "on, or it was fitted without their adapter. Restore them, or run the audit again."
            )
        return encoder

    def scaled_to(self, examples: Examples) -> Self:
        """For all that it reads from now on: these examples' scale of 16-bit images, or spans."""
        if examples.spans is not None and self.recipe.tokens is None:
            return replace(self, recipe=replace(self.recipe, tokens=SPANS))
        if examples.images is None:
            return self
        try:
            bits = common_bits(check_images(examples.images))
        except ValueError as error:
            raise InputError(str(error)) from None
        return replace(self, recipe=replace(self.recipe, bits=bits))

    def untrained(self, seed: int) -> Self:
        """The same architecture, with random weights. The trained ones are let go meanwhile."""
        self.model.release()
        return replace(self, model=replace(self.model, random_seed=seed))

    def encode(
        self, inputs: Sequence[Any], layers: Sequence[int], spans: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """The features (n, layers, width), and the share of the texts that were cut short.

        Texts are strings, which may have ``spans`` (n, 2), or conversations. Any ``heads`` stand
        side by side in the width.
        """
        recipe, cut_short = self.recipe, 0.0
        try:
            layers = check_layers(self.model, layers, recipe.site)
            if spans is not None and recipe.reads != "texts":
                raise ValueError(f"Spans are for texts, not for {recipe.reads}.")
            if recipe.reads == "images":
                found = images.encode_images(inputs, self, layers)
            elif recipe.reads == "words":
                found = words.encode_words(inputs, self, layers)
            else:
                found = extraction.encode(inputs, self, layers, spans)
                cut_short = float((found.column("length") > found.column("tokens")).mean())
        except ValueError as error:
            raise InputError(str(error)) from None
        return found.select(str(recipe.pooling), layers), cut_short

    def features(self, examples: Examples, layers: Sequence[int]) -> tuple[np.ndarray, float]:
        """``encode`` for examples, which need not be all the words of their sentences."""
        Z, cut_short = self.encode(raw_inputs(examples)[1], layers, examples.spans)
        return Z if examples.positions is None else Z[examples.positions], cut_short
