"""Check everything in ``data/``."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from probebook.chapters.calibration import checks as calibration
from probebook.chapters.checking.findings import Finding, attempt
from probebook.chapters.checking.tables import Tolerance, as_stored, differences
from probebook.chapters.interventions import checks as interventions
from probebook.chapters.nonlinear import checks as experiments
from probebook.chapters.readability import checks as readability
from probebook.chapters.readability.dinov2 import checks as dinov2
from probebook.chapters.sentiment import checks as sentiment
from probebook.chapters.words import checks as words
from probebook.publishing.folders import checksums, read_as_is, run_folders
from probebook.publishing.launch import execute
from probebook.publishing.scorecard import all_rows, tabulate
from probebook.storage.runs import Run

_FIVE_DECIMALS = Tolerance(1.1e-5)


def verify(data: Path, seed: int = 0) -> list[Finding]:
    """The findings on every run in ``data``, and on the scorecard that is made from them."""
    shown = Finding("limit", "all runs", "figures and the prose of summary.md, beyond checksums")
    return [*check_runs(data, seed), check_scorecard(data), shown]


def check_runs(data: Path, seed: int = 0) -> list[Finding]:
    """The findings on every run. ``seed`` draws the examples and trials that are done again."""
    import torch

    folders, splits = run_folders(data), sentiment.Splits()
    if not folders:
        raise FileNotFoundError(f"{data} holds no run to verify.")
    found: list[Finding | Future[Finding]] = []
    with ExitStack() as stack, ExitStack() as one_core:
        # The experiments' kernels go first. While they work, this thread keeps to one core.
        kernels = ThreadPoolExecutor(1)
        stack.callback(kernels.shutdown, cancel_futures=True)
        one_core.callback(torch.set_num_threads, torch.get_num_threads())
        one_core.enter_context(threadpool_limits(1))
        torch.set_num_threads(1)
        for folder in sorted(folders, key=lambda folder: folder.name != "nonlinear"):
            found += _check_folder(data, folder, seed, splits, kernels)
            if all(each.done() for each in found if isinstance(each, Future)):
                one_core.close()
        return [each.result() if isinstance(each, Future) else each for each in found]


def check_scorecard(data: Path) -> Finding:
    """Whether ``scorecard.csv`` is what the runs and the published figures give."""
    name = f"{data.name}/scorecard.csv"

    def mismatches() -> Iterator[str]:
        committed = pd.read_csv(data / "scorecard.csv")
        tolerances = dict.fromkeys(("ours", "low", "high"), _FIVE_DECIMALS)
        return differences(name, committed, as_stored(tabulate(all_rows(data))), tolerances)

    return attempt(name, "every row follows from the runs and the published figures", mismatches)


def _check_folder(
    data: Path, folder: Path, seed: int, splits: sentiment.Splits, kernels: Executor
) -> list[Finding | Future[Finding]]:
    name, found = folder.relative_to(data.parent).as_posix(), list[Finding | Future[Finding]]()
    # Each run has a stream of its own, so that adding a run changes no other's sample.
    rng = np.random.default_rng([seed, *folder.relative_to(data).as_posix().encode()])

    def mismatches() -> Iterator[str]:
        run = read_as_is(folder)
        found.extend(_check_content(run, name, rng, splits, kernels))
        return checksums(run, name)

    intact = attempt(name, "the run can be read, and its files match their checksums", mismatches)
    return [intact, *found]


def _check_content(
    run: Run, name: str, rng: np.random.Generator, splits: sentiment.Splits, kernels: Executor
) -> Iterator[Finding | Future[Finding]]:
    match run.config["chapter"]:
        case "nonlinear":
            # The other checks hold a core, and threads that wait for it would spin meanwhile.
            on_one_thread = partial(execute, threads=1)
            for page in experiments.pages():
                yield kernels.submit(experiments.check_page, run, name, page, on_one_thread)
        case "readability":
            yield from readability.check(run, name, rng)
        case "dinov2":
            yield from dinov2.check(run, name, rng)
        case "sentiment":
            yield from sentiment.check(run, name, rng, splits)
        case "calibration" | "regression":
            yield from calibration.check(run, name, rng)
        case "words":
            yield from words.check(run, name, rng)
        case "interventions":
            yield from interventions.check(run, name, rng)
        case other:
            raise ValueError(f"there is no check for a run of the chapter {other!r}")
