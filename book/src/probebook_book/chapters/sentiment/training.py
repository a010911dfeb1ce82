"""Run one epoch of fine-tuning, with checkpoints in the cache. The method itself is the page's."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from probebook.backbones.device import pick_device
from probebook.backbones.text_model import TextModel, open_model
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook_book.chapters.sentiment.gradients import backward_pass
from probebook_book.runner.checkpoints import Checkpoints, restore
from probebook_book.runner.code import fingerprint

CHECKPOINT_SECONDS = 180
_LOG = ["step", "reviews", "learning_rate", "loss", "seconds"]


class Method(NamedTuple):
    """The page's functions. ``classifier`` has a ``network`` and a linear ``head``."""

    loss_of: Callable[..., torch.Tensor]  # of the classifier, inputs, labels and the precision
    new_optimiser: Callable[..., torch.optim.Optimizer]  # for parameters
    update: Callable[..., None]  # given the classifier, the optimiser and the share that is done


@dataclass(frozen=True)
class Recipe:
    """What the trained weights depend on, beside the reviews and the ``Method``."""

    model: str
    max_length: int
    seed: int
    learning_rate: float
    precision: str
    batch_size: int


@dataclass(frozen=True)
class FineTuned:
    """The trained model, its head for the last layer's mean, and a row of ``log`` for each step."""

    model: TextModel
    coef: np.ndarray
    intercept: np.ndarray
    log: pd.DataFrame


def train(
    texts: Sequence[str], labels: np.ndarray, recipe: Recipe, method: Method, device: str = "auto"
) -> FineTuned:
    """Train on each shuffled batch once, or take from the cache what has been trained.

    A step depends only on the state before it and on ``(seed, step)``, dropout included. So
    training that resumes from a checkpoint ends with the same weights.
    """
    model, where = open_model(recipe.model), pick_device(device)
    name = sealed.key(
        recipe=asdict(recipe) | {"model": model.revision},
        reviews=[list(texts), labels.tolist()],
        method=fingerprint(method),
    )
    checkpoints = Checkpoints(cache_folder() / "finetuning" / name, "step")
    with torch.random.fork_rng(devices=[]):
        last = checkpoints.find(math.ceil(len(texts) / recipe.batch_size))
        if last is None:
            last = _run_epoch(checkpoints, model, texts, labels, recipe, method, where)
        return _load(last, recipe)


def _run_epoch(
    checkpoints: Checkpoints,
    model: TextModel,
    texts: Sequence[str],
    labels: np.ndarray,
    recipe: Recipe,
    method: Method,
    device: torch.device,
) -> Path:
    """Go on from the latest checkpoint, and return the last one.

    Two are kept, in case the machine stops before the newer is on disk.
    """
    order = np.random.default_rng(recipe.seed).permutation(len(texts))
    batches = np.split(order, range(recipe.batch_size, len(order), recipe.batch_size))
    tokens, _ = model.tokenize(texts, recipe.max_length, verbatim=True)
    classifier = _classifier(model, recipe.seed).to(device)
    parameters = list(classifier.parameters())
    optimiser = method.new_optimiser(parameters)
    log, saved = _resume(checkpoints, classifier, optimiser), time.perf_counter()
    loss_of = partial(method.loss_of, classifier, precision=recipe.precision)
    with backward_pass(model, parameters, loss_of, device, recipe.batch_size) as backward:
        steps = range(len(log), len(batches))
        for step in tqdm(steps, "Fine-tuning", len(batches), initial=len(log), unit="batch"):
            began, rows = time.perf_counter(), batches[step]
            loss = backward([tokens[row] for row in rows], labels[rows], (recipe.seed, step))
            if not math.isfinite(loss):
                raise FloatingPointError(f"Step {step + 1} diverged: lower learning_rate.")
            method.update(classifier, optimiser, step / len(batches))
            rate = optimiser.param_groups[0]["lr"]
            log.append((step + 1, len(rows), rate, loss, time.perf_counter() - began))
            if len(log) < len(batches) and time.perf_counter() - saved > CHECKPOINT_SECONDS:
                checkpoints.save(len(log), classifier, optimiser, log, keep=2)
                saved = time.perf_counter()
    return checkpoints.save(len(log), classifier, None, log, keep=2)


def _classifier(model: TextModel, seed: int) -> torch.nn.ModuleDict:
    torch.manual_seed(seed)
    head = torch.nn.Linear(model.config.hidden_size, 2)
    return torch.nn.ModuleDict({"network": model.network, "head": head})


def _resume(
    checkpoints: Checkpoints, classifier: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> list[Sequence[float]]:
    """Restore the latest checkpoint that is intact, and return the log of the steps up to it."""
    for step in checkpoints.numbers():
        if path := checkpoints.find(step):
            log = restore(path, classifier, optimiser).tolist()
            optimiser.param_groups[0]["lr"] = log[-1][_LOG.index("learning_rate")]
            return log
    return []


def _load(path: Path, recipe: Recipe) -> FineTuned:
    model = open_model(recipe.model)
    classifier = _classifier(model, recipe.seed)
    log = pd.DataFrame(restore(path, classifier), columns=_LOG)
    # The feature cache knows a model by its revision, and the file's name holds its checksum.
    model.revision = path.name
    coef, intercept = (each.detach().numpy() for each in classifier["head"].parameters())
    return FineTuned(model, coef, intercept, log.astype({"step": int, "reviews": int}))
