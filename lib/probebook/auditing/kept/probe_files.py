"""Keep an audit's linear probes in its folder, without pickle, and load one again."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from probebook.auditing import predictions
from probebook.auditing.probe import Layout, Probe, Threshold
from probebook.backbones.recipe import Recipe
from probebook.inputs.places import InputError
from probebook.storage.runs import Run, load_run, read_config

ABOUT, WEIGHTS, DIRECTIONS = "probes.json", "probes.safetensors", "directions.csv"
THRESHOLDS = "thresholds.json"
Weights = tuple[np.ndarray, np.ndarray]


def put_probes(run: Run, probes: Sequence[Probe], best: int) -> None:
    """Store each layer's weights and intercepts, and what they read and answer."""
    arrays: dict[str, np.ndarray] = {}
    for probe in probes:
        name = f"layer{probe.layer}"
        arrays |= {f"{name}.coef": probe.coef, f"{name}.intercept": probe.intercept}
    run.put_arrays(WEIGHTS, arrays)
    about = {"best_layer": best} | asdict(probes[0].layout)
    run.files[ABOUT] = (json.dumps(about, indent=2) + "\n").encode()


def load_probe(
    folder: str | Path,
    layer: int | None = None,
    *,
    model: str | Path | None = None,
    device: str = "auto",
) -> Probe:
    """The kept probe of a saved audit, with any threshold that was stored. Nothing is unpickled.

    Parameters
    ----------
    folder : str or Path
        Where the audit was saved.
    layer : int, optional
        By default the one at which the probe did best on validation data.
    model : str or Path, optional
        The folder of the audit's model, if it has moved. Its files must be the same.
    device : str
        Where that model runs, if the probe is given texts, words or images.

    Returns
    -------
    Probe
        With ``predict``, ``predict_proba`` and ``evaluate``.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from probebook import audit, load_probe
    >>> Z = np.random.default_rng(0).normal(size=(200, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     audit(Z, np.where(Z[:, 0] > 0, "up", "down")).save(folder)
    ...     probe = load_probe(folder)
    >>> probe.predict([[2.0, 0.0, 0.0], [-2.0, 0.0, 0.0]]).tolist()
    ['up', 'down']
    """
    folder = Path(folder).expanduser()
    if ABOUT in audit_config(folder)["files"]:
        weights, best, layout = _stored(load_run(folder, only=(ABOUT, WEIGHTS)))
    else:
        weights, best, layout = _from_directions(folder)
    layer = best if layer is None else check_layer(layer, layout)
    if layer not in weights:
        others = f" It holds one for layer {', '.join(map(str, weights))}." if weights else ""
        raise InputError(
            f"{folder} holds no probe for layer {layer}, as an earlier version kept one only where "
            f"the verdict was linear.{others} Run the audit again."
        )
    if model is not None:
        if layout.recipe is None:
            raise InputError(f"{folder} audited stored features, so its probe runs no model.")
        layout = replace(layout, recipe=replace(layout.recipe, model=str(model)))
    return Probe(layer, *weights[layer], layout, device, stored_thresholds(folder).get(layer))


def stored_thresholds(folder: Path) -> dict[int, Threshold]:
    """By layer, those that were set for the probes of an audit."""
    stored = json.loads(load_run(folder, only=[THRESHOLDS]).files.get(THRESHOLDS, b"{}"))
    return {int(layer): Threshold(**each) for layer, each in stored.items()}


def audit_config(folder: Path) -> dict[str, Any]:
    """The ``config.json`` of a folder that must hold an audit."""
    config = read_config(folder)
    if config["chapter"] != "audit":
        raise InputError(f"{folder} holds a run of {config['chapter']!r}, not an audit.")
    return config


def check_layer(layer: int, layout: Layout) -> int:
    """The number of an audited layer. A negative one counts from the end of all layers."""
    whole = isinstance(layer, int | np.integer)
    number = int(layer) + layout.layer_count * int(layer < 0) if whole else -1
    if number not in layout.layers:
        audited = ", ".join(map(str, layout.layers))
        raise InputError(f"layer must be one that was audited ({audited}), not {layer!r}.")
    return number


def _stored(run: Run) -> tuple[dict[int, Weights], int, Layout]:
    about, arrays = json.loads(run.files[ABOUT]), run.arrays(WEIGHTS)
    best, recipe = about.pop("best_layer"), about.pop("recipe")
    layout = Layout(**about, recipe=recipe and Recipe(**recipe))
    weights = {n: (arrays[f"layer{n}.coef"], arrays[f"layer{n}.intercept"]) for n in layout.layers}
    return weights, best, layout


def _from_directions(folder: Path) -> tuple[dict[int, Weights], int, Layout]:
    """Audits without ``probes.json`` have their probes in ``directions.csv``, if anywhere."""
    run = load_run(folder, only=(DIRECTIONS, predictions.FILE, "choices.csv"))
    settings, count = run.config["settings"], run.config["data"]["layers"]
    losses = run.table("choices.csv").query("kind == 'linear'").groupby("layer")["validation_loss"]
    layout = Layout(list(range(count)), count, None, None, None, {}, None)
    if DIRECTIONS not in run.files:
        return {}, int(losses.mean().idxmin()), layout
    table = predictions.read_text(run, DIRECTIONS)
    weights = {
        int(str(layer)): (rows.iloc[:, 3:].to_numpy(float), rows["intercept"].to_numpy(float))
        for layer, rows in table.groupby("layer", sort=False)
    }
    classes = list(dict.fromkeys(table["class"]))
    if len(classes) == 1:  # The row names the class for which its score is positive.
        labels = predictions.read_text(run, predictions.FILE)["label"]
        classes.insert(0, labels[labels != classes[0]].iloc[0])
    names = [name.removeprefix("weight.") for name in table.columns[3:]]
    recipe = None
    if settings["model"]:
        how = {key: settings.get(key) for key in ("pooling", "max_length", "truncation_side")}
        how = {key: value for key, value in how.items() if value} | run.config["model"]
        recipe = Recipe("texts", settings["model"], **how)
    layout = replace(
        layout,
        classes=_typed(classes),
        feature_names=None if names == list(map(str, range(len(names)))) else names,
        columns={role: settings[role] for role in ("label", "text", "group") if settings[role]},
        recipe=recipe,
    )
    return weights, int(losses.mean().loc[list(weights)].idxmin()), layout


def _typed(words: list[str]) -> list[Any]:
    """A CSV file does not say whether its classes were numbers or truth values; their look does."""
    if set(words) == {"False", "True"}:
        return [word == "True" for word in words]
    whole = all(re.fullmatch(r"0|-?[1-9]\d*", word) for word in words)
    return list(map(int, words)) if whole else words
