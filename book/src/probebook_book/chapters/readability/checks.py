"""Check a readability run: its sets, and its checkpoints and linear heads on raw images."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.readability.records import (
    PREDICTIONS,
    SETS,
    checkpoint_file,
    linear_head,
    probe_name,
)
from probebook_book.chapters.readability.settings import LINEAR, ReadabilitySettings
from probebook_book.chapters.readability.splits import split_images
from probebook_book.datasets.fetch import DataError
from probebook_book.datasets.images import Images
from probebook_book.runner.checking import sampling
from probebook_book.runner.checking.boundary import disagreements
from probebook_book.runner.checking.findings import Finding, Unavailable, attempt
from probebook_book.runner.checking.tables import differences, place

IMAGES = 1000  # at each checkpoint, drawn evenly
DOUBTFUL = 5  # more for each linear head


def check(run: Run, name: str, rng: np.random.Generator) -> Iterator[Finding]:
    """The findings on one run."""
    settings = ReadabilitySettings.of(run)
    images = cache(partial(at_hand, partial(split_images, settings), settings.dataset))
    if slim := run.config.get("slim"):
        limit = "the checkpoints before the last, and all conformal tables, as they keep no sets"
        yield Finding("limit", "slim runs", limit)
    else:
        claim = "each conformal set holds its head's prediction"
        yield attempt(name, claim, lambda: _sets(run, name))
    epochs = settings.checkpoints[-1:] if slim else settings.checkpoints
    yield attempt(
        name,
        f"the splits, and every id and label, are those of {settings.dataset}",
        lambda: label_mismatches(run, name, images()),
    )
    yield attempt(
        name,
        "each kept checkpoint and its linear heads give their predictions on "
        f"{min(IMAGES, settings.n_test):,} random images and on doubtful ones",
        lambda: _predictions(run, name, settings, epochs, images()["test"], rng),
    )
    for limit in (
        "training and tuning, and the geometry, PCA, separability and set-size tables",
        "the nonlinear heads' predictions, as their weights are not kept; any conformal threshold",
    ):
        yield Finding("limit", "readability runs", limit)


def at_hand(split: Callable[..., dict[str, Images]], dataset: str) -> dict[str, Images]:
    """The images that ``split`` gives without a download."""
    try:
        return split(download=False)
    except DataError as error:
        hint = f"Set PROBEBOOK_DATA to a folder that holds {dataset}/."
        raise Unavailable(f"{error} {hint}") from error


def _sets(run: Run, name: str) -> Iterator[str]:
    """Every score ranks the most probable class first, so this reaches the nonlinear heads too."""
    predictions, sets = run.table(PREDICTIONS), run.table(SETS)
    ids, file = pd.Index(predictions["id"]), f"{name}/{PREDICTIONS}"
    for (epoch, head), part in sets.groupby(["epoch", "head"], sort=False):
        probe = probe_name(epoch, "tuned", head)
        rows = predictions[["id", "label", probe]].iloc[ids.get_indexer(part["id"])]
        keys = ["id", "label"]
        yield from differences(f"{name}/{SETS}", part[keys], rows[keys])
        # Classes of equal probability share these two scores, so no tie can separate them.
        bits = part.filter(regex="^(lac|rank)@").to_numpy()
        lacking = (bits > 0) & (bits >> rows[[probe]].to_numpy() & 1 == 0)
        for row in np.flatnonzero(lacking.any(axis=1)).tolist():
            yield (
                f"{place(file, rows, row)}: {probe} is {rows[probe].iloc[row]}, "
                f"which a set in {SETS} row {part.index[row] + 1} leaves out"
            )


def label_mismatches(run: Run, name: str, images: dict[str, Images]) -> Iterator[str]:
    """Where the run's digests, ids and labels are not those of ``images``."""
    for part, each in images.items():
        if run.config["data"][part] != each.digest():
            yield f"{name}/config.json: data.{part} is not the digest of the {part} images"
    truth = pd.DataFrame({"id": images["test"].ids, "label": images["test"].labels})
    yield from differences(f"{name}/{PREDICTIONS}", run.table(PREDICTIONS)[list(truth)], truth)


def _predictions(
    run: Run,
    name: str,
    settings: ReadabilitySettings,
    epochs: tuple[int, ...],
    test: Images,
    rng: np.random.Generator,
) -> Iterator[str]:
    from probebook_book.compact_vit import vit

    predictions = run.table(PREDICTIONS)
    shape = vit.Architecture(**run.config["architecture"])
    kinds = list(product(("untuned", "tuned"), (head for head in LINEAR if head in settings.heads)))
    for epoch in epochs:
        probes = [probe_name(epoch, *kind) for kind in kinds]
        right = predictions.filter(like=f"epoch{epoch}.").eq(predictions["label"], axis=0)
        drawn = [sampling.uniform(len(predictions), IMAGES, rng)]
        drawn += [sampling.doubtful(right[p].values, right.values, DOUBTFUL, rng) for p in probes]
        rows = np.unique(np.concatenate(drawn))
        Z = vit.embed(run.arrays(checkpoint_file(epoch)), shape, test.pixels[rows], "cpu")
        for probe in probes:
            mean, scale, coef, intercept = linear_head(run, probe)
            scores = ((Z - mean) / scale) @ coef.T + intercept
            file, sample = f"{name}/{PREDICTIONS}", predictions.iloc[rows]
            yield from disagreements(file, sample, probe, scores)
