"""Check a sentiment run: its labels, and its probes on raw reviews."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from probebook.storage.locations import cache_folder
from probebook.storage.runs import Run
from probebook.storage.sealed import file_digest
from probebook_book.chapters.sentiment.experiments import finetuning_digests
from probebook_book.chapters.sentiment.model_checks import reviews_through_model
from probebook_book.chapters.sentiment.other_texts import TransferReviews
from probebook_book.chapters.sentiment.records import LAYERS, OTHER_TEXTS, PREDICTIONS, TRAINING
from probebook_book.chapters.sentiment.reviews import Reviews
from probebook_book.chapters.sentiment.settings import SentimentSettings
from probebook_book.datasets import imdb
from probebook_book.datasets.fetch import DataError, fetch
from probebook_book.runner.checking.findings import Finding, Unavailable, attempt
from probebook_book.runner.checking.tables import differences

OTHERS = "SST and the counterfactual pairs"


@dataclass
class Splits:
    """The reviews of each split that the runs use. Many share one, which is read once."""

    _read: dict[tuple[object, ...], Reviews] = field(default_factory=dict)

    def of(self, settings: SentimentSettings, count: int = 0) -> Reviews:
        """The split of these settings, if it can be had without a download.

        With a ``count``, it is that many training reviews and the other texts.
        """
        s = settings
        key = (s.dataset, s.n_train, s.n_test, s.seed, count and (count, s.transfer_test))
        if key not in self._read:
            reviews = TransferReviews(s, self.of(s), count, download=False) if count else Reviews(s)
            try:
                if s.dataset == "imdb" and not count:
                    _require_archive()
                reviews.digests()
            except DataError as error:
                files = "sst/ and cad-imdb/" if count else "imdb/aclImdb_v1.tar.gz"
                hint = f"Set PROBEBOOK_DATA to a folder that holds {files}."
                raise Unavailable(f"{error} {hint}") from error
            self._read[key] = reviews
        return self._read[key]


def check(run: Run, name: str, rng: np.random.Generator, splits: Splits) -> Iterator[Finding]:
    """The findings on one run."""
    settings, part = SentimentSettings.of(run), run.config["settings"].get("part")
    if part == "finetuned":
        yield from _check_finetuned(run, name, settings, splits)
        return
    reviews = partial(splits.of, settings, settings.transfer_reviews)
    sources = f"{settings.dataset}, {OTHERS}" if settings.transfer_reviews else settings.dataset
    yield attempt(
        name,
        f"the splits, and every id and label, are those of {sources}",
        lambda: _labels(run, name, reviews()),
    )
    if part != "lexical":
        yield reviews_through_model(
            run, name, settings, lambda: reviews().parts["test"]["text"], rng
        )
    for limit in (
        "fitting and tuning, and the code lengths",
        "the predictions of the lexical baselines, the protocol's variations and the heads for the "
        "nonlinear gap, as their weights are not kept",
    ):
        yield Finding("limit", "sentiment runs", limit)


def _check_finetuned(
    run: Run, name: str, settings: SentimentSettings, splits: Splits
) -> Iterator[Finding]:
    own = partial(splits.of, settings, settings.finetune_reviews)

    def labels() -> Iterator[str]:
        imdb, subsample = splits.of(settings), splits.of(settings.for_part("subsample"))
        yield from _digests(run, name, finetuning_digests(imdb, own(), subsample))
        for file, reviews in {PREDICTIONS: imdb, OTHER_TEXTS: own(), LAYERS: subsample}.items():
            rows = reviews.test_rows()
            yield from differences(f"{name}/{file}", run.table(file)[list(rows)], rows)

    claim = f"the splits, and every id and label, are those of {settings.dataset}, {OTHERS}"
    yield attempt(name, claim, labels)
    claim = "its log is one epoch over the reviews outside the pairs, at the stated learning rates"
    yield attempt(name, claim, lambda: _schedule(run, name, settings, len(own().y)))
    limit = "every prediction and loss of the fine-tuned model and its probes: no weights are kept"
    yield Finding("limit", name, limit)


def _schedule(run: Run, name: str, settings: SentimentSettings, reviews: int) -> Iterator[str]:
    sizes = np.bincount(np.arange(reviews) // settings.finetune_batch)
    steps = np.arange(len(sizes))
    rates = settings.learning_rate * (1 - steps / len(steps))
    plan = pd.DataFrame({"step": steps + 1, "reviews": sizes, "learning_rate": rates})
    return differences(f"{name}/{TRAINING}", run.table(TRAINING)[list(plan)], plan)


def _require_archive() -> None:
    """Stop wherever ``load_imdb`` would download: it also replaces a damaged earlier download."""
    path = fetch("imdb", imdb.ADDRESS, "", ("aclImdb_labelled.tar.gz",), download=False)
    if (
        path.is_relative_to(cache_folder() / "downloads")
        and file_digest(path) != imdb.ARCHIVE_SHA256
    ):
        raise DataError(f"{path} is damaged.")


def _digests(run: Run, name: str, expected: Mapping[str, str]) -> Iterator[str]:
    for part, digest in expected.items():
        if run.config["data"][part] != digest:
            yield f"{name}/config.json: data.{part} is not the digest of the {part} reviews"


def _labels(run: Run, name: str, reviews: Reviews) -> Iterator[str]:
    yield from _digests(run, name, reviews.digests())
    rows = reviews.test_rows()
    for file in sorted(file for file in run.files if file.endswith(".csv.gz")):
        columns = list(rows) if file == PREDICTIONS else ["id", "label"]
        yield from differences(f"{name}/{file}", run.table(file)[columns], rows[columns])
