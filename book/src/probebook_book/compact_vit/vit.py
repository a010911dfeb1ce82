"""A compact vision transformer (Dosovitskiy et al., 2021) for small images."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.numpy
import torch
from torch import nn
from torch.nn import functional

from probebook.backbones.device import pick_device
from probebook.storage import sealed
from probebook.storage.locations import cache_folder


@dataclass(frozen=True)
class Architecture:
    """The network's sizes."""

    image_size: int = 32
    patch_size: int = 4
    width: int = 64
    blocks: int = 4
    attention_heads: int = 4
    classes: int = 10


class Block(nn.Module):
    """Self-attention, then an MLP four times as wide; each is pre-normalised and residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.attention_out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        """Update the first ``keep`` tokens (by default all), attending to every token."""
        projected = self.attention_in(tokens).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query[:, :, :keep], key, value)
        tokens = tokens[:, :keep] + self.attention_out(mixed.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class ViT(nn.Module):
    """Maps images of bytes to the class token after the final norm; ``head`` serves training."""

    def __init__(self, shape: Architecture, channels: int) -> None:
        super().__init__()
        self.image_size = shape.image_size
        patches = (shape.image_size // shape.patch_size) ** 2
        self.patches = nn.Conv2d(channels, shape.width, shape.patch_size, stride=shape.patch_size)
        self.class_token = nn.Parameter(0.02 * torch.randn(1, 1, shape.width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, patches + 1, shape.width))
        self.blocks = nn.ModuleList(
            Block(shape.width, shape.attention_heads) for _ in range(shape.blocks)
        )
        self.norm = nn.LayerNorm(shape.width)
        self.head = nn.Linear(shape.width, shape.classes)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Features of shape (images, width)."""
        planes = pixels[:, None] if pixels.ndim == 3 else pixels.permute(0, 3, 1, 2).contiguous()
        images = planes / 127.5 - 1
        images = functional.interpolate(images, size=self.image_size, mode="bilinear")
        patches = self.patches(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(pixels), -1, -1), patches], dim=1)
        tokens = tokens + self.positions
        for block in self.blocks:
            # Only the class token is read from the last block, so the others need no update.
            tokens = block(tokens, keep=1 if block is self.blocks[-1] else None)
        return self.norm(tokens[:, 0])


def build_vit(shape: Architecture, pixels: np.ndarray, seed: int) -> ViT:
    """A fresh network for images like ``pixels``. It leaves torch's global random state alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ViT(shape, channels=1 if pixels.ndim == 3 else pixels.shape[3])


def embed(
    weights: Mapping[str, np.ndarray],
    shape: Architecture,
    pixels: np.ndarray,
    device: str = "auto",
    every_block: bool = False,
) -> np.ndarray:
    """The frozen features of ``pixels`` under one checkpoint's ``weights``.

    With ``every_block``, the class token after each block instead: (images, blocks, width).
    """
    where = pick_device(device)
    model = build_vit(shape, pixels, seed=0)
    model.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    model.to(where).eval()
    tokens: list[torch.Tensor] = []
    for block in model.blocks if every_block else ():
        block.register_forward_hook(lambda _, __, output: tokens.append(output[:, 0]))
    with torch.inference_mode():
        parts = []
        for batch in torch.tensor(pixels).split(128):
            tokens.clear()
            features = model(batch.to(where))
            parts.append((torch.stack(tokens, dim=1) if every_block else features).cpu())
        return torch.cat(parts).numpy()


def embed_cached(
    weights: Mapping[str, np.ndarray], shape: Architecture, pixels: np.ndarray, device: str
) -> np.ndarray:
    """``embed``, through the cache."""
    arrays = safetensors.numpy.save({**weights, "pixels": np.ascontiguousarray(pixels)})
    digest = hashlib.sha256(arrays).hexdigest()
    path = cache_folder() / "vit" / "features" / f"{sealed.key(of=digest, shape=asdict(shape))}.npy"
    if (found := sealed.find(path)) is None:
        np.save(content := io.BytesIO(), embed(weights, shape, pixels, device))
        found = sealed.write(path, content.getvalue())
    return np.load(found)
