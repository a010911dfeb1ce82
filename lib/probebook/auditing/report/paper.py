"""What a paper takes from an audit: a methods paragraph, its citations, and the main table."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from probebook.auditing import wording
from probebook.auditing.controls import evidence
from probebook.auditing.features.layers import PARTS
from probebook.auditing.scores import metric_of
from probebook.auditing.splits.folds import Plan
from probebook.auditing.verdicts import ALPHA, is_widened
from probebook.backbones.recipe import SPANS, Recipe

# The paragraph marks a citation as [@key], with the key that it has in references.bib.
CITATIONS = {
    "probebook": "The probebook maintainers, 2026",
    "alain2016": "Alain and Bengio, 2016",
    "hoerl1970": "Hoerl and Kennard, 1970",
    "williams2001": "Williams and Seeger, 2001",
    "westfall1993": "Westfall and Young, 1993",
    "voita2020": "Voita and Titov, 2020",
    "hewitt2019": "Hewitt and Liang, 2019",
}
_CITATION = re.compile(rf"\[@({'|'.join(CITATIONS)})\]")
_POOLINGS = {
    "mean": "the mean over the {part}s",
    "max": "the maximum over the {part}s",
    "first": "the first token's state",
    "last": "the last token's state",
}
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "−": "$-$",
    "≤": r"$\le$",
    "²": "$^2$",
}


def methods(
    config: dict[str, Any],
    plan: Plan,
    recipe: Recipe | None,
    layers: list[int],
    tables: dict[str, pd.DataFrame],
    reach: int | None,
    regrouped: bool,
) -> str:
    """How this very audit was done, from its ``config.json`` and what it computed.

    ``regrouped`` says that the repair of its split formed groups.
    """
    settings, row = config["settings"], tables["verdicts"].to_dict("records")[0]
    grouped, several = regrouped or "group" in tables["predictions"], len(layers) > 1
    linear = "logistic regression with an L2 or L1 penalty, ridge regression [@hoerl1970]"
    if plan.targets is not None:
        linear = "ridge regression [@hoerl1970], the lasso"
    variance = "They include the jackknife's variance of tuning and fitting."
    if len(plan.folds) > 1:
        variance = "They are widened by the square root of 2 for cross-fitting"
        variance += "." if is_widened(row) else ", except that of the gain."
    parts = [
        f"We compared linear probes [@alain2016] with nonlinear ones on {_data(config, recipe)}, "
        f"using probebook {config['versions']['probebook']} [@probebook] with seed "
        f"{settings['seed']}.",
        _features(recipe, layers, config["data"]),
        _split(plan, grouped, regrouped),
        f"The linear probe was {linear}, or the mean gradient of a network. The nonlinear probe "
        "was a weighted sum of a linear one and either a network with one hidden layer, or ridge "
        "regression on products of the leading principal components or on an RBF kernel in the "
        "Nyström approximation [@williams2001].",
        f"Feature scaling, the type of probe{', the layer' if several else ''} and all "
        "hyperparameters were chosen on validation data, without the test examples.",
        f"We report {metric_of(row).name} with 95% intervals that treat each "
        f"{'group' if grouped else 'distinct input'} as one unit. {variance}",
        "A probe counted as above chance if its interval was, and if p ≤ "
        f"{ALPHA} in a permutation test corrected for all probes{' and layers' if several else ''} "
        "[@westfall1993].",
        "We judged a linear probe sufficient if the paired interval of the nonlinear probe's gain "
        f"ended below a margin of {wording.amount(row, settings['margin'])}.",
    ]
    if "linear_auroc" in row:
        within = " compares examples of one fold, and" if len(plan.folds) > 1 else ""
        averaged = ", averaged over each class against the rest" if len(plan.classes) > 2 else ""
        parts.append(f"AUROC{within} is that of the held-out scores{averaged}.")
    if "monitor" in tables:
        parts.append(
            f"Recall at a false-positive rate of {100 * settings['fpr']:g}% is read from the ROC "
            "curve of all held-out scores."
        )
    if name := wording.MEAN_DIFFERENCES.get(settings["probe"]):
        parts.append(f"The probe that we kept is {name}; it was scored on the same splits.")
    if plan.flaws:
        parts.append("Labels could leak across this split, so we drew no conclusion from it.")
    if reach is not None:
        found = f"found it within the first {reach:,} principal components"
        parts.append(
            "As a positive control, we planted an interaction worth "
            f"{wording.planted(row, settings['margin'])} in the same features, and the nonlinear "
            f"probes {found if reach else 'missed it'}."
        )
    if "code_lengths" in tables:
        parts.append("Code lengths are those of the online code [@voita2020].")
    if "selectivity" in tables:
        parts.append(f"Selectivity is over {evidence.CONTROL_DRAWS} control tasks [@hewitt2019].")
    if "baselines" in tables:
        names = " and ".join(wording.BASELINES[name] for name in tables["baselines"]["baseline"])
        parts.append(f"The baselines, on the same splits, were {names}.")
        if recipe and recipe.tokens:
            parts.append("TF-IDF counted the pooled tokens apart from their context.")
        if (count := tables["baselines"]["examples"].min()) < len(plan.codes):
            parts.append(
                f"The random and the trained model were compared on a subsample of {count:,} "
                "examples, on which the probes of both were fitted and scored."
            )
    if "transfer" in tables:
        counts = tables["transfer"].groupby("test_set")["examples"].first()
        sets = "a second set" if len(counts) == 1 else f"{len(counts)} other sets"
        parts.append(
            f"To measure transfer, we scored {counts.sum():,} examples of {sets}, each with probes "
            "that had seen neither its input nor its group."
        )
    return " ".join(parts)


def _data(config: dict[str, Any], recipe: Recipe | None) -> str:
    data = config["data"]
    what = "conversations" if "conversations" in data else recipe.reads if recipe else "examples"
    count = f"{data['examples']:,} {what}"
    if targets := data.get("targets"):
        return f"{count} with {len(targets)} continuous target{'s' if len(targets) > 1 else ''}"
    return f"{count} in {data['classes']} classes"


def _features(recipe: Recipe | None, layers: list[int], data: dict[str, Any]) -> str:
    at, width = f"at {wording.layers(layers)}", data["features"]
    if recipe is None:
        return f"Each had {width:,} features{'' if layers == [0] else f' {at}'}."
    local = Path(recipe.model).is_absolute()
    model = Path(recipe.model).name if local else f"{recipe.model} at commit {recipe.revision!s:.7}"
    part = {"texts": "token", "words": "word's piece", "images": "position"}[recipe.reads]
    cut = ""
    if recipe.reads == "texts":
        cut = f", and texts were cut to {recipe.max_length} tokens on the {recipe.truncation_side}"
    if "conversations" in data:
        cut += ". Conversations went through the model's chat template"
    elif recipe.behind_bos:
        cut += ". The model read behind a BOS token, whose state was left out"
    pooled = _POOLINGS[str(recipe.pooling)].format(part=part)
    if recipe.tokens == SPANS:
        pooled += " within a given span of each text,"
    elif recipe.tokens is not None:
        pooled += f" within the content of the {recipe.tokens} messages,"
    layer = "layer 0 is the embedding"
    if recipe.site != "residual":
        layer = f"layer k is the output of the {PARTS[recipe.site]} in block k"
    return (
        f"Features were {pooled} {at} of the frozen model {model}, where {layer}; it ran in "
        f"{recipe.precision}{cut}."
    )


def _split(plan: Plan, grouped: bool, regrouped: bool) -> str:
    formed = " The groups were formed from the data, to keep related examples together."
    formed = formed if regrouped else ""
    if len(plan.folds) > 1:
        folds = "folds" if regrouped else "stratified folds"
        whole = f" of {len(set(plan.units)):,} whole groups" if grouped else ""
        return f"Probes were cross-fitted in {len(plan.folds)} {folds}{whole}.{formed}"
    return (
        f"Probes were trained on {len(plan.folds[0].train):,} examples and scored on "
        f"{len(plan.scored):,} others.{formed}"
    )


def as_prose(paragraph: str) -> str:
    """With citations as author and year."""
    return _CITATION.sub(lambda match: f"({CITATIONS[match[1]]})", paragraph)


def as_latex(paragraph: str) -> str:
    """With citations for natbib."""
    text = _CITATION.sub(r"\\citep{\1}", _escaped(paragraph))
    return f"% Needs \\usepackage{{natbib}} and references.bib.\n{text}\n"


def bibtex(paragraph: str) -> str:
    """The entries that the paragraph cites."""
    text = Path(__file__).with_name("references.bib").read_text(encoding="utf-8")
    entries = {m[1]: m[0] for m in re.finditer(r"^@\w+\{(\w+),.*?^\}", text, re.M | re.S)}
    return "\n\n".join(entries[key] for key in dict.fromkeys(_CITATION.findall(paragraph))) + "\n"


def latex_table(table: pd.DataFrame, row: dict[Any, Any], margin: float) -> str:
    """The formatted main ``table``, whose overall ``row`` says what it measures."""
    rows = [" & ".join(map(_escaped, each)) + r" \\" for each in (table.columns, *table.to_numpy())]
    metric = metric_of(row).name
    caption = _escaped(
        f"{metric[0].upper()}{metric[1:]} of tuned linear and nonlinear probes, with 95% intervals "
        f"and permutation p-values. The margin is {wording.amount(row, margin)}."
    )
    lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering\footnotesize"]
    lines += [rf"\caption{{{caption}}}", r"\begin{tabular}{llrrrrr}", r"\toprule", rows[0]]
    lines += [r"\midrule", *rows[1:], r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in text)
