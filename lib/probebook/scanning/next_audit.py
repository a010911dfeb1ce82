"""The audit that should follow a scan, as a call or as a command.

It reads the label's best cell. If the label was not detected that cell means nothing, and the audit
reads all layers, where a nonlinear head may yet find it.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from probebook.inputs.examples import Examples
from probebook.scanning.settings import ScanSettings

# What an audit takes just as a scan does.
_SHARED = (
    *("text", "image", "group", "split", "tokens", "span", "pooling", "max_length"),
    *("truncation_side", "precision", "revision", "seed", "device", "batch_size", "scheduler"),
)


def as_call(row: Mapping[str, Any], Z: str, y: str, examples: Examples, s: ScanSettings) -> str:
    """``Z`` and ``y`` are the Python for the row's model and label."""
    options = {name: name for name in ("groups", "split") if getattr(examples, name) is not None}
    if not pd.isna(row["head"]):
        Z += f"[:, {row['layer']}, {row['head']}]"
    elif layers := _layers(row, s):
        options["layers"] = str(layers)
    if row["metric"] == "r2":
        options["task"] = "'regression'"
    if s.seed:
        options["seed"] = str(s.seed)
    return f"probebook.audit({', '.join([Z, y, *(f'{k}={v}' for k, v in options.items())])})"


def as_command(
    row: Mapping[str, Any], label: str | None, examples: Examples, s: ScanSettings, out: Path
) -> str:
    """An audit cannot read a single head, so it reads the attention that the head is part of."""
    assert s.file is not None
    options: list[tuple[str, object]] = [("label", label)] if label else []
    if row["metric"] == "r2":
        options.append(("task", "regression"))
    if s.model:
        options.append(("model", row["model"]))
    if s.site != "residual":
        options.append(("site", "attention" if s.site == "heads" else s.site))
    if layers := _layers(row, s):
        options.append(("layers", ",".join(map(str, layers))))
    defaults = ScanSettings.parse({})
    options += [(k, getattr(s, k)) for k in _SHARED if getattr(s, k) != getattr(defaults, k)]
    if s.pooling == "last" and s.truncation_side == "right":  # This pooling has another default.
        options.append(("truncation_side", "right"))
    # In a table of features, the other labels would be taken for features.
    others = [name for name in s.label if name != label and examples.feature_names]
    options += [("ignore", name) for name in (*s.ignore, *others)]
    options.append(("out", out))
    words = [word for name, value in options for word in (f"--{name.replace('_', '-')}", value)]
    return shlex.join(map(str, ["probebook", "audit", s.file.expanduser().absolute(), *words]))


def folders(labels: Iterable[str], s: ScanSettings) -> dict[str, Path]:
    """A folder for each label's audit. Labels such as ``C++`` and ``C#`` must not share one."""
    assert s.file is not None
    beside = (s.out_dir or s.file.expanduser().with_suffix("")).resolve()
    names: dict[str, str] = {}
    for label in labels:
        name = plain = re.sub(r"\W+", "-", label)[:60]
        number = 1
        while name.casefold() in map(str.casefold, names.values()):
            number += 1
            name = f"{plain}{number}"
        names[label] = name
    return {label: Path(f"{beside}-audit-{name}") for label, name in names.items()}


def _layers(row: Mapping[str, Any], settings: ScanSettings) -> list[int]:
    return [int(row["layer"])] if row["detected"] else list(settings.layers or ())
