"""What one sentiment run states, as a function of its own records."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.sentiment import transfer
from probebook_book.chapters.sentiment.baselines import BASELINES
from probebook_book.chapters.sentiment.comparisons import column_accuracies, layer_curve
from probebook_book.chapters.sentiment.records import LAYERS, OTHER_TEXTS, PREDICTIONS, joined
from probebook_book.runner.chapter import Tables
from probebook_book.runner.checking.tables import as_stored


def tables(run: Run) -> Tables:
    """The accuracies and the summary of a model's run, or of the baselines'."""
    recorded = run.config["settings"]
    model, dataset, seed = recorded["model"], recorded["dataset"], recorded["seed"]
    part, random_seed = recorded.get("part"), recorded.get("random_seed")
    backbone = "pretrained" if random_seed is None else f"random-{random_seed}"
    if "transfer_test" in recorded:  # The run is scored on several sets of texts.
        title = f"{model} ({backbone if part == 'transfer' else part}), fitted on {dataset}"
        return _with_summary("accuracy.csv", _accuracies(run, part, seed), title)
    if part == "lexical":
        predictions = run.table(PREDICTIONS)
        accuracy = predictions[list(BASELINES)].eq(predictions["label"], axis=0).mean()
        table = accuracy.rename("accuracy").to_markdown()
        return {"summary.md": f"# Lexical baselines on {dataset}\n\n{table}\n".encode()}
    # The comparisons take the films from the backbone of this name; every backbone has the same.
    alone = {"pretrained": run}
    curve = layer_curve(joined(alone, "tuning.csv"), joined(alone, PREDICTIONS), seed)
    title = f"{model} ({backbone}) on {dataset}"
    return _with_summary("layer_accuracy.csv", curve.assign(backbone=backbone), title)


def _with_summary(file: str, table: pd.DataFrame, title: str) -> Tables:
    summary = f"# {title}\n\n{as_stored(table).to_markdown(index=False)}\n"
    return {file: table, "summary.md": summary.encode()}


def _accuracies(run: Run, part: str, seed: int) -> pd.DataFrame:
    predictions = run.table(PREDICTIONS)
    if part == "lexical":
        return transfer.accuracies(predictions, transfer.LEXICAL, seed)
    if part == "transfer":
        return transfer.accuracies(predictions, predictions.filter(regex=r"\.own$"), seed)
    layers = run.table(LAYERS)
    each = [
        column_accuracies(predictions, ["finetuned"], seed).assign(measure="imdb"),
        column_accuracies(layers, layers.filter(regex=r"\.own$"), seed).assign(measure="subsample"),
        transfer.accuracies(run.table(OTHER_TEXTS), ["finetuned"], seed),
    ]
    return pd.concat(each)[each[-1].columns]
