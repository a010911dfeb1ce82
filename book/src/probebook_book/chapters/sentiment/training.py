"""Run one epoch of fine-tuning, with checkpoints in the cache. The method itself is the page's."""

import io
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from probebook.backbones.device import pick_device
from probebook.backbones.text_model import TextModel, open_model
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook_book.chapters.sentiment.gradients import backward_pass

CHECKPOINT_SECONDS = 180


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
    model = open_model(recipe.model)
    name = sealed.key(
        layout=1,
        recipe=asdict(recipe) | {"model": model.revision},
        reviews=[list(texts), labels.tolist()],
        method=[_instructions(function.__code__) for function in method],
    )
    folder = cache_folder() / "finetuning" / name
    with torch.random.fork_rng(devices=[]):
        last = sealed.find(_checkpoint(folder, math.ceil(len(texts) / recipe.batch_size)))
        if last is None:
            last = _run_epoch(folder, model, texts, labels, recipe, method, pick_device(device))
        return _load(last, recipe)


def _run_epoch(
    folder: Path,
    model: TextModel,
    texts: Sequence[str],
    labels: np.ndarray,
    recipe: Recipe,
    method: Method,
    device: torch.device,
) -> Path:
    """Go on from the latest checkpoint in ``folder``, and return the last one."""
    order = np.random.default_rng(recipe.seed).permutation(len(texts))
    batches = np.split(order, range(recipe.batch_size, len(order), recipe.batch_size))
    tokens, _ = model.tokenize(texts, recipe.max_length, verbatim=True)
    classifier = _classifier(model, recipe.seed).to(device)
    parameters = list(classifier.parameters())
    optimiser = method.new_optimiser(parameters)
    log, saved = _resume(folder, classifier, optimiser), time.perf_counter()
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
                _save(folder, classifier, log, optimiser=optimiser.state_dict())
                saved = time.perf_counter()
    return _save(folder, classifier, log)


def _classifier(model: TextModel, seed: int) -> torch.nn.ModuleDict:
    torch.manual_seed(seed)
    head = torch.nn.Linear(model.config.hidden_size, 2)
    return torch.nn.ModuleDict({"network": model.network, "head": head})


def _instructions(code: CodeType) -> list[object]:
    """What a function does, so that an edited one never takes up another's checkpoint."""
    constants = [_instructions(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def _checkpoint(folder: Path, step: int) -> Path:
    return folder / f"step-{step}.pt"


def _saved_steps(folder: Path) -> list[int]:
    """The latest first."""
    stems = (file.name.partition(".")[0] for file in folder.glob("step-*.pt"))
    return sorted({int(stem.removeprefix("step-")) for stem in stems}, reverse=True)


def _save(folder: Path, classifier: torch.nn.Module, log: list[tuple], **more: Any) -> Path:
    """The checkpoint before stays too, in case the machine stops before this one is on disk."""
    content = io.BytesIO()
    torch.save({"classifier": classifier.state_dict(), "log": log} | more, content)
    path = sealed.write(_checkpoint(folder, len(log)), content.getvalue())
    for step in _saved_steps(folder)[2:]:
        for file in folder.glob(f"step-{step}.*.pt"):
            file.unlink(missing_ok=True)
    return path


def _resume(
    folder: Path, classifier: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> list[tuple]:
    """Restore the latest checkpoint that is intact, and return the log of the steps up to it."""
    for step in _saved_steps(folder):
        if path := sealed.find(_checkpoint(folder, step)):
            state = torch.load(path, "cpu", weights_only=True)
            classifier.load_state_dict(state["classifier"])
            optimiser.load_state_dict(state["optimiser"])
            return state["log"]
    return []


def _load(path: Path, recipe: Recipe) -> FineTuned:
    model, state = open_model(recipe.model), torch.load(path, "cpu", weights_only=True)
    classifier = _classifier(model, recipe.seed)
    classifier.load_state_dict(state["classifier"])
    # The feature cache knows a model by its revision, and the file's name holds its checksum.
    model.revision = path.name
    coef, intercept = (each.detach().numpy() for each in classifier["head"].parameters())
    columns = ["step", "reviews", "learning_rate", "loss", "seconds"]
    return FineTuned(model, coef, intercept, pd.DataFrame(state["log"], columns=columns))
