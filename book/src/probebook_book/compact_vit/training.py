"""Train the vision transformer, with a checkpoint in the cache after every epoch."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch.nn import functional
from tqdm import tqdm

from probebook.backbones.device import pick_device
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook_book.compact_vit.vit import Architecture, ViT, build_vit
from probebook_book.datasets.images import Images


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a learning rate that falls to zero along half a cosine."""

    seed: int = 43
    epochs: int = 20
    batch_size: int = 256
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    label_smoothing: float = 0.05


@dataclass(frozen=True)
class Checkpoint:
    """The weights after an epoch, with that epoch's mean loss, accuracy and duration."""

    epoch: int
    weights: dict[str, np.ndarray]
    loss: float
    accuracy: float
    seconds: float


def train(
    images: Images, shape: Architecture, recipe: Recipe, device: str = "auto"
) -> list[Checkpoint]:
    """One checkpoint for each epoch from 0, which is the untrained network.

    An epoch depends only on the checkpoint before it and on ``(seed, epoch)``. So an epoch that
    is missing or damaged is trained again from its predecessor, to the same result.
    """
    name = sealed.key(layout=1, images=images.digest(), shape=asdict(shape), recipe=asdict(recipe))
    folder = cache_folder() / "vit" / name
    wanted = [folder / f"epoch-{epoch:03}.safetensors" for epoch in range(recipe.epochs + 1)]
    found = [sealed.find(path) for path in wanted]
    model = build_vit(shape, images.pixels, recipe.seed).to(pick_device(device))
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=recipe.weight_decay)
    paths = [found[0] or _save(wanted[0], model, optimiser, (math.nan, math.nan, 0.0))]
    total = found[1:].count(None) * len(images)
    with tqdm(total=total, desc="Training", unit="image", mininterval=1, disable=not total) as bar:
        for epoch, path in enumerate(found[1:], start=1):
            if path is None:
                _restore(paths[-1], model, optimiser)
                record = _run_epoch(model, optimiser, images, recipe, epoch, bar)
                path = _save(wanted[epoch], model, optimiser, record)
            paths.append(path)
    return [_read(epoch, path) for epoch, path in enumerate(paths)]


def _run_epoch(
    model: ViT,
    optimiser: torch.optim.Optimizer,
    images: Images,
    recipe: Recipe,
    epoch: int,
    bar: tqdm,
) -> tuple[float, float, float]:
    start, device = time.perf_counter(), model.positions.device
    order = np.random.default_rng([recipe.seed, epoch]).permutation(len(images))
    batches = np.split(order, range(recipe.batch_size, len(order), recipe.batch_size))
    loss_sum = correct = 0.0
    for step, rows in enumerate(batches):
        done = (epoch - 1 + step / len(batches)) / recipe.epochs
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * (1 + math.cos(math.pi * done)) / 2
        labels = torch.from_numpy(images.labels[rows]).to(device)
        logits = model.head(model(torch.from_numpy(images.pixels[rows]).to(device)))
        loss = functional.cross_entropy(logits, labels, label_smoothing=recipe.label_smoothing)
        if not loss.isfinite():
            raise FloatingPointError(f"Training diverged in epoch {epoch}: lower learning_rate.")
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss_sum += loss.item() * len(rows)
        correct += (logits.argmax(1) == labels).sum().item()
        bar.update(len(rows))
    return loss_sum / len(images), correct / len(images), time.perf_counter() - start


def _save(
    path: Path, model: ViT, optimiser: torch.optim.Optimizer, record: tuple[float, float, float]
) -> Path:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    tensors["record"] = torch.tensor(record, dtype=torch.float64)
    content = safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()})
    return sealed.write(path, content)


def _restore(path: Path, model: ViT, optimiser: torch.optim.Optimizer) -> None:
    weights: dict[str, torch.Tensor] = {}
    state: dict[int, dict[str, torch.Tensor]] = {}
    for name, value in safetensors.torch.load(path.read_bytes()).items():
        match name.split("/"):
            case ["model", parameter]:
                weights[parameter] = value
            case ["optimiser", index, moment]:
                state.setdefault(int(index), {})[moment] = value
    model.load_state_dict(weights)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def _read(epoch: int, path: Path) -> Checkpoint:
    arrays = safetensors.numpy.load(path.read_bytes())
    weights = {k.removeprefix("model/"): v for k, v in arrays.items() if k.startswith("model/")}
    return Checkpoint(epoch, weights, *arrays["record"].tolist())
