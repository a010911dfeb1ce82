"""What one sentiment run states, recomputed from its own records."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.sentiment import transfer
from probebook_book.chapters.sentiment.backbone import PREDICTIONS
from probebook_book.chapters.sentiment.baselines import baselines_summary
from probebook_book.chapters.sentiment.comparisons import column_accuracies, layer_curve
from probebook_book.chapters.sentiment.pipeline import Sentiment, curve_summary
from probebook_book.chapters.sentiment.settings import SentimentSettings

CURVE, ACCURACY = "layer_accuracy.csv", "accuracy.csv"
# The fine-tuned run's records, beside its predictions on the test reviews.
TRAINING, LAYERS, OTHER_TEXTS = "training.csv", "subsample.csv.gz", "other_texts.csv.gz"


def settings_of(run: Run) -> SentimentSettings:
    """The settings of one run of the chapter."""
    recorded = run.config["settings"]
    known = recorded.keys() & SentimentSettings.model_fields.keys()
    # The further random models' sizes are not this run's concern, and need not fit its own.
    return SentimentSettings(**{key: recorded[key] for key in known}, subsample_seeds=())


def restated(run: Run) -> Run:
    """A copy of the run, with its accuracies and its summary computed again."""
    settings, recorded = settings_of(run), run.config["settings"]
    copy = Run(run.config, dict(run.files))
    if "transfer_test" in recorded:  # The run is scored on several sets of texts.
        table = copy.put_table(ACCURACY, _accuracies(run, settings.seed))
        copy.files["summary.md"] = accuracy_summary(run, table)
        return copy
    if recorded.get("part") == "lexical":
        copy.files["summary.md"] = baselines_summary(settings, run.table(PREDICTIONS))
        return copy
    seed = recorded["random_seed"]
    backbone = "pretrained" if seed is None else f"random-{seed}"
    # The comparisons take the films from the backbone of this name; every backbone has the same.
    tuning, predictions = (
        run.table(each).copy().assign(backbone="pretrained") for each in ("tuning.csv", PREDICTIONS)
    )
    curve = layer_curve(tuning, predictions, settings.seed).assign(backbone=backbone)
    copy.files["summary.md"] = curve_summary(settings, backbone, copy.put_table(CURVE, curve))
    return copy


def keep_accuracies(study: Sentiment) -> None:
    """Give each run that was computed for the transfer study its accuracies and its summary."""
    for run in study.all_runs().values():
        if run.fresh:
            run.files = restated(run).files


def accuracy_summary(run: Run, table: pd.DataFrame) -> bytes:
    """The ``summary.md`` of the fine-tuned run, or of one of the transfer study's."""
    recorded = run.config["settings"]
    seed = recorded.get("random_seed")
    weights = "pretrained" if seed is None else f"random-{seed}"
    kind = weights if recorded["part"] == "transfer" else recorded["part"]
    title = f"# {recorded['model']} ({kind}), fitted on {recorded['dataset']}"
    return f"{title}\n\n{table.to_markdown(index=False)}\n".encode()


def _accuracies(run: Run, seed: int) -> pd.DataFrame:
    predictions, part = run.table(PREDICTIONS), run.config["settings"]["part"]
    if part == "lexical":
        return transfer.accuracies(predictions, transfer.LEXICAL, seed)
    if part == "transfer":
        return transfer.accuracies(predictions, predictions.filter(regex=r"\.own$"), seed)
    layers = run.table(LAYERS)
    tables = [
        column_accuracies(predictions, ["finetuned"], seed).assign(measure="imdb"),
        column_accuracies(layers, layers.filter(regex=r"\.own$"), seed).assign(measure="subsample"),
        transfer.accuracies(run.table(OTHER_TEXTS), ["finetuned"], seed),
    ]
    return pd.concat(tables)[tables[-1].columns]
