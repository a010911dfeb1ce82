"""Keep the backbone in the cache after every epoch of the training on the chapter's page."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch
from tqdm import tqdm

from probebook.backbones.device import pick_device
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook.storage.runs import CONFIG, RunError
from probebook_book.chapters.readability.records import checkpoint_file
from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.compact_vit.vit import Architecture
from probebook_book.datasets.images import Images
from probebook_book.runner.checkpoints import Checkpoints, read, restore
from probebook_book.runner.code import fingerprint
from probebook_book.runner.records import Record

# The fingerprint of the page's own training. Whoever edits that training enters the new one here,
# and raises LAYOUT if the edit can change a weight.
BOOK_METHOD, LAYOUT = "a2dd06b23a8fa3b8e5ca", 1


def checkpoints_of(
    method: Callable[..., Record],
    images: Images,
    shape: Architecture,
    settings: ReadabilitySettings,
) -> Checkpoints:
    """The cached epochs of one training.

    The book's ``method`` reads only the recipe, so runs with other heads share its checkpoints. An
    edited one might read any setting, and shares them with no other method or settings.
    """
    recipe = {
        "seed": settings.seed,
        "epochs": settings.epochs,
        "batch_size": settings.train_batch_size,
        "learning_rate": settings.learning_rate,
        "weight_decay": settings.weight_decay,
        "label_smoothing": settings.label_smoothing,
    }
    parts = {"layout": LAYOUT, "images": images.digest(), "shape": asdict(shape), "recipe": recipe}
    if (code := fingerprint(method)) != BOOK_METHOD:
        parts |= {"method": code, "settings": settings.recorded()}
    return Checkpoints(cache_folder() / "vit" / sealed.key(**parts), "epoch")


def missing_epochs(
    cached: Checkpoints, epochs: int, model: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> Iterator[int]:
    """Each epoch that is missing or damaged, with the model and optimiser as they were before it.

    The model must be untrained, as it is saved for epoch 0. The caller saves the other epochs.
    """
    if cached.find(0) is None:
        cached.save(0, model, optimiser, [math.nan, math.nan, 0.0])
    missing = [epoch for epoch in range(1, epochs + 1) if cached.find(epoch) is None]
    for epoch in tqdm(missing, "Training", unit="epoch", disable=not missing):
        restore(_file(cached, epoch - 1), model, optimiser)
        yield epoch


def training_record(
    cached: Checkpoints, shape: Architecture, settings: ReadabilitySettings
) -> Record:
    """The weights to freeze, and each epoch's loss and accuracy. Cached epochs count their time."""
    weights, numbers = {}, []
    for epoch in range(settings.epochs + 1):
        state, record = read(_file(cached, epoch))
        numbers.append((epoch, *record))
        if epoch in settings.checkpoints:
            weights[checkpoint_file(epoch)] = state
    history = pd.DataFrame(numbers[1:], columns=["epoch", "loss", "accuracy", "seconds"])
    about = {
        "architecture": asdict(shape),
        "hardware": {"device": pick_device(settings.device).type},
        "seconds": {"train": round(float(history.pop("seconds").sum()), 1)},
    }
    return {**weights, "training.csv": history, CONFIG: about}


def _file(cached: Checkpoints, epoch: int) -> Path:
    if (path := cached.find(epoch)) is None:
        raise RunError(f"{cached.folder} has no checkpoint of epoch {epoch}. Train again.")
    return path
