"""Train the network to predict the next move of fresh random games, with checkpoints in the cache.

A step depends only on the checkpoint before it and on ``(seed, step)``, so a stopped run resumes to
the same weights.
"""

import time
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook_book.chapters.othello.game import random_games
from probebook_book.chapters.othello.network import PAD, Shape, new_network, token_ids
from probebook_book.chapters.othello.optimiser import MuonWithAdam
from probebook_book.chapters.othello.settings import stops
from probebook_book.runner.checkpoints import Checkpoints, restore

# The games of a step are drawn from (seed, TRAINING, step). Other games take another stream.
TRAINING = 0
_WARM_UP = 50


@dataclass(frozen=True)
class Schedule:
    """The learning rate is constant for the first half of the steps, and then falls to zero."""

    steps: int = 16_384
    batch_size: int = 128
    learning_rate: float = 0.002
    weight_decay: float = 0.05
    seed: int = 0

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 1."""
        left = 1 - (step - 1) / self.steps
        return self.learning_rate * min(1, step / _WARM_UP, 2 * left)


def train(shape: Shape, schedule: Schedule) -> dict[int, Path]:
    """The checkpoint at each of the ``stops``. Those in the cache are not trained again.

    Its record is the mean loss since the stop before, and the seconds that those steps took.
    """
    name = sealed.key(layout=2, shape=asdict(shape), schedule=asdict(schedule))
    checkpoints = Checkpoints(cache_folder() / "othello" / name, "step")
    network, paths = new_network(shape, schedule.seed), dict[int, Path]()
    optimiser = MuonWithAdam(network, schedule.weight_decay)
    paths[0] = checkpoints.find(0) or checkpoints.save(0, network, optimiser, (np.nan, 0))
    for done, stop in tqdm(list(pairwise(stops(schedule.steps))), "Training", unit="checkpoint"):
        if (path := checkpoints.find(stop)) is None:
            restore(paths[done], network, optimiser)
            steps, start = range(done + 1, stop + 1), time.perf_counter()
            loss = sum(_step(network, optimiser, schedule, step) for step in steps) / len(steps)
            path = checkpoints.save(stop, network, optimiser, (loss, time.perf_counter() - start))
        paths[stop] = path
    return paths


def _step(network: Any, optimiser: MuonWithAdam, schedule: Schedule, step: int) -> float:
    rng = np.random.default_rng([schedule.seed, TRAINING, step])
    ids = token_ids(random_games(schedule.batch_size, rng).moves)
    read, following = ids[:, :-1], ids[:, 1:]
    logits = network(read, attention_mask=torch.ones_like(read), use_cache=False).logits
    loss = functional.cross_entropy(logits.flatten(0, 1), following.flatten(), ignore_index=PAD)
    if not loss.isfinite():
        raise FloatingPointError(f"Training diverged at step {step}: lower learning_rate.")
    network.zero_grad()
    loss.backward()
    optimiser.follow(schedule.rate(step), step)
    return loss.item()
