"""The atlas's base rates, from its table of verdicts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict

import pandas as pd

from probebook.metrics.intervals import Estimate
from probebook_book.chapters.atlas.families import family_mean, family_share
from probebook_book.chapters.atlas.standings import STANDINGS

ALL = "all"


def rates(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Shares and means, ``over`` all audits, each model's and each kind's. Each audit counts once.

    A share has its number of ``hits``. A measure that ends in ``_if_read`` takes only the
    audits in which the concept is readable.
    """
    rows = []
    for over, name, part in _parts(verdicts):
        for measure, (values, estimate) in _measures(part).items():
            families = part["family"][values.index]
            sizes = {"audits": values.count(), "families": families.nunique()}
            count = values.sum() if estimate is family_share else None
            row = {"over": over, "name": name, "measure": measure, "hits": count}
            rows.append(row | sizes | asdict(estimate(values, families)))
    return pd.DataFrame(rows).astype({"hits": "Int64"})


def curves(scans: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """For each kind and model, the mean score by layer. Each scan has the pooling it chose."""
    chosen = scans.merge(verdicts[["concept", "model", "kind", "pooling"]])
    return chosen.groupby(["kind", "model", "layer"], sort=False)["score"].mean().reset_index()


def _parts(verdicts: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    yield ALL, ALL, verdicts
    for over in ("model", "kind"):
        for name, part in verdicts.groupby(over, sort=False):
            yield over, str(name), part


def _measures(part: pd.DataFrame) -> Mapping[str, tuple[pd.Series, Callable[..., Estimate]]]:
    readable = part["standing"] != "unread"
    read = part[readable]
    shares = {"readable": readable} | {name: part["standing"] == name for name in STANDINGS}
    shares |= {f"{name}_if_read": read["standing"] == name for name in ("enough", "more", "open")}
    shares |= {f"{word}_than_tfidf": part["against_tfidf"] == word for word in ("better", "worse")}
    means = {name: part[name] for name in ("linear", "tfidf", "lead", "random", "together")}
    means |= {
        "gap_if_read": read["gap"],
        "depth_if_read": read["depth"],
        "seen": part["random_seen"],
        "by_copies": part["random"] - part["together"],
        "by_test_layer": part["by_test"] - part["by_validation"],
    }
    found = {name: (each, family_share) for name, each in shares.items()}
    return {**found, **{name: (each, family_mean) for name, each in means.items()}}
