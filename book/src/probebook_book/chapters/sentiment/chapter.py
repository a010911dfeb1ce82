"""The chapter on sentiment. Each of its runs is computed with the others loaded."""

from functools import partial

from probebook_book.chapters.sentiment.checks import Splits, check
from probebook_book.chapters.sentiment.settings import BOOK_SIZES, SentimentSettings
from probebook_book.chapters.sentiment.statistics import tables
from probebook_book.runner.chapter import Chapter, NamedRun

_DEFAULTS = SentimentSettings.parse({})
_ALONE: dict[str, object] = {"random_seeds": "none"}
_NO_PARTS: dict[str, object] = {"layer0_seeds": "none", "subsample_seeds": "none"}
RUNS = {
    "sentiment-imdb-pretrained": NamedRun(_ALONE, "pretrained"),
    "sentiment-imdb-lexical": NamedRun(_ALONE, "lexical"),
    "sentiment-imdb-layer0": NamedRun(
        _ALONE | {"layer0_seeds": [*_DEFAULTS.layer0_seeds]}, "layer0"
    ),
    "sentiment-imdb-random": NamedRun(_NO_PARTS, "random-0"),
    "sentiment-imdb-subsample": NamedRun(
        _ALONE | {"subsample_seeds": [*_DEFAULTS.subsample_seeds]}, "subsample"
    ),
    "sentiment-imdb-transfer": NamedRun(
        _NO_PARTS | {"transfer_reviews": BOOK_SIZES["transfer_reviews"]}, "transfer"
    ),
    "sentiment-imdb-finetuned": NamedRun(
        _ALONE | {"finetune_reviews": BOOK_SIZES["finetune_reviews"]}, "finetuned"
    ),
}
SENTIMENT = Chapter(
    "sentiment",
    SentimentSettings,
    RUNS,
    tables,
    partial(check, splits=Splits()),
    shown="sentiment-imdb",
)
