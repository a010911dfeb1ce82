"""A Hugging Face vision model with its preprocessing, and the trial that shows its layers."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from probebook.backbones.hooks import Inputs
from probebook.backbones.loading import load_once
from probebook.backbones.model import Model
from probebook.backbones.sources import find_source
from probebook.backbones.trial_cache import remembered


@dataclass(frozen=True)
class Anatomy:
    """What a vision model's configuration does not say in any common way."""

    widths: list[int]  # of each layer
    channels_first: list[bool]  # whether a layer comes as (images, width, rows, columns)
    positions: int  # at layer 0
    class_token: bool
    one_size: bool  # whether the preprocessing brings all images to the same size


@dataclass
class ImageModel(Model):
    """A vision model, or the vision part of a larger one."""

    reads, input_name, spare_first = "images", "pixel_values", True

    processor: Any

    @property
    def config(self) -> Any:
        """The configuration of ``network``."""
        whole = self.whole_config
        return getattr(whole, "vision_config", None) or getattr(whole, "encoder", whole)

    @property
    def layer_count(self) -> int:
        """The embedding output, and one layer for each block or stage."""
        return len(self.anatomy.widths)

    @cached_property
    def anatomy(self) -> Anatomy:
        """Found by a trial on images of noise."""
        return Anatomy(**remembered(self, f"anatomy, {self.preprocessing}", self._examine))

    @property
    def preprocessing(self) -> str:
        """transformers resizes with torchvision if it is installed, and else with Pillow."""
        return type(self.processor).__name__

    def prepare(self, images: Sequence[Image.Image]) -> Inputs:
        """The model's own preprocessing of RGB images."""
        if getattr(self.config, "num_channels", 3) == 1:
            images = [image.convert("L") for image in images]
        return dict(self.processor(list(images), return_tensors="pt"))

    def trial(self) -> Inputs:
        """One square image."""
        return self.prepare([self._noise(0)])

    def _noise(self, seed: int, aspect: int = 1) -> Image.Image:
        side = size if isinstance(size := getattr(self.config, "image_size", None), int) else 224
        shape = (side, aspect * side, 3)
        return Image.fromarray(np.random.default_rng(seed).integers(256, size=shape, dtype="u1"))

    def _examine(self) -> dict[str, Any]:
        square, wide = self.trial(), self.prepare([self._noise(0, aspect=2)])
        if not all(each.all() for name, each in wide.items() if name.endswith("mask")):
            raise self.refusal("its preprocessing pads them, and the padding would be pooled.")
        forward = self.forward_pass(torch.device("cpu"))
        states, again = forward.layers(square), forward.layers(square)
        if not all(state.ndim in (3, 4) and len(state) == 1 for state in states):
            raise self.refusal("its hidden states are not one vector for each patch of an image.")
        # Sorted, since a masked autoencoder shuffles the patches even when it hides none.
        first, second = (each[-1].flatten().sort().values for each in (states, again))
        if not torch.allclose(first, second, rtol=1e-3, atol=1e-3):
            raise self.refusal("it gives the same image other states each time.")
        # The image is square, so a map's rows and columns are the two axes of equal length.
        maps = [s.ndim == 4 and not s.shape[1] == s.shape[2] != s.shape[3] for s in states]
        widths = [state.shape[1 if m else -1] for state, m in zip(states, maps, strict=True)]
        # Only a class token is the same at layer 0, whatever the image.
        other = forward.layers(self.prepare([self._noise(1)]))[0]
        return {
            "widths": widths,
            "channels_first": maps,
            "positions": states[0].numel() // widths[0],
            "class_token": other.ndim == 3 and other[0, 0].equal(states[0][0, 0]),
            "one_size": square["pixel_values"].shape == wide["pixel_values"].shape,
        }


def open_image_model(
    model: str | Path,
    random_seed: int | None = None,
    safetensors_only: bool = False,
    revision: str | None = None,
) -> ImageModel:
    """Open a model in a folder, or on the Hugging Face Hub at a commit, branch or tag."""
    source = find_source(model, revision)
    name, revision = source.name, source.revision
    config = copy.deepcopy(load_once(transformers.AutoConfig, source))
    processor = load_once(transformers.AutoImageProcessor, source)
    opened = ImageModel(name, revision, source, random_seed, safetensors_only, config, processor)
    if hasattr(opened.config, "mask_ratio"):  # A masked autoencoder would hide random patches.
        opened.config.mask_ratio = 0.0
    return opened
