"""Change one probe setting and run a study's steps again, counting what the backbone does."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.measure import empty_cache, require, timed
from probebook_book.runner.cells import run_visible_cells


def sentiment(given: dict[str, Any]) -> np.ndarray:
    """Extract, tune and fit. Return the answers of a probe that the change leaves alone."""
    page = run_visible_cells("sentiment", "predictions", **given, random_seeds="none")
    return page["predictions"]["layer6.own"].to_numpy()


def readability(given: dict[str, Any]) -> np.ndarray:
    """Train, embed and fit. Return the answers of a head that the change leaves alone."""
    page = run_visible_cells("readability", "predictions", **given, heads="logistic,random_forest")
    return page["predictions"]["epoch8.tuned.logistic"].to_numpy()


def compare(steps: Callable[[dict[str, Any]], np.ndarray], change: dict[str, Any]) -> None:
    """Print both runs' seconds, calls of torch modules, and steps of an optimiser."""
    answers, calls = [], list[str]()
    with (
        empty_cache(),
        tempfile.TemporaryDirectory() as out,
        register_module_forward_hook(lambda *_: calls.append("module")),
        register_optimizer_step_post_hook(lambda *_: calls.append("step")),
    ):
        for title, given in {"first run": {}, f"with {change}": change}.items():
            calls.clear()
            seconds, answer = timed(steps, {"profile": "quick", "out_dir": out} | given)
            answers.append(answer)
            print(
                f"{steps.__name__}, {title}: {seconds:.1f} s, {calls.count('module'):,} forward "
                f"calls of a module, {calls.count('step'):,} steps of training"
            )
    require(np.array_equal(answers[0], answers[1]), "the second run gives other answers.")
    require(not calls, "the second run used the backbone.")


def main() -> None:
    """Both heavy studies, under the quick profile."""
    compare(sentiment, {"bootstrap_fits": 8})
    compare(readability, {"trees": 50})
