"""Turn an intervention into the files of its folder.

Tables hold codes in place of the user's names, so those reach only JSON and escaped HTML.
"""

import base64
import json
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from probebook.interventions import figures, verdicts
from probebook.metrics.intervals import Estimate
from probebook.plotting.style import pdf, png
from probebook.storage.runs import FORMAT_VERSION, Run


def add_files(
    run: Run, findings: dict[str, Any], layers: pd.DataFrame, steering: pd.DataFrame
) -> None:
    """Put the statistics, figures and reports into ``run``, beside its records."""
    margin = run.config["settings"]["margin"]
    stored = run.put_table("layers.csv", layers).fillna({"reason": ""})
    run.put_table("steering.csv", steering)
    drawn = {
        "erasure": figures.erasure(layers, margin),
        "steering": figures.steering(steering, costliest_layer(layers)),
    }
    for stem, figure in drawn.items():
        run.files |= {f"figures/{stem}.png": png(figure, 200), f"figures/{stem}.pdf": pdf(figure)}
    rows = json.loads(stored.to_json(orient="records"))
    verdict = findings | {"margin": margin, "format_version": FORMAT_VERSION, "layers": rows}
    summary = [
        f"# Intervention: {findings['verdict']}",
        *(f"**Warning.** {warning}" for warning in findings["warnings"]),
        findings["sentence"],
        layer_table(layers).to_markdown(index=False, disable_numparse=True),
    ]
    texts = {
        "verdict.json": json.dumps(verdict, indent=2, ensure_ascii=False),
        "summary.md": "\n\n".join(summary),
        "report.html": _report(run, findings, layer_table(layers)),
    }
    run.files |= {name: f"{text}\n".encode(errors="replace") for name, text in texts.items()}


def costliest_layer(layers: pd.DataFrame) -> int:
    """The layer whose erasure costs most."""
    return int(layers["layer"][layers["cost"].idxmax()])


def layer_table(layers: pd.DataFrame) -> pd.DataFrame:
    """The layers for a reader. Costs are in points."""
    rows = [
        {
            "Layer": row.layer,
            "Probe": f"{row.before:.0%}",
            "After erasure": f"{row.after:.0%}",
            "Returns": _returns(row),
            "Cost": f"{Estimate(100 * row.cost, 100 * row.cost_low, 100 * row.cost_high):z.1f}",
            "Random": f"{100 * (row.unedited - row.random):z.1f}",
            "Shuffled": f"{100 * (row.unedited - row.shuffled):z.1f}",
            "Reversed": f"{100 * row.mirror_cost:z.1f}",
            "Verdict": _verdict(row),
        }
        for row in layers.itertuples()
    ]
    return pd.DataFrame(rows)


def _returns(row: Any) -> str:
    """A concept can return only if it was gone, and if a layer follows."""
    if row.before_low > row.probe_chance and not row.gone:
        return "not erased"
    if pd.isna(row.last):
        return "last layer"
    return "yes" if row.returns else "no"


def _verdict(row: Any) -> str:
    """A layer's ``no_effect`` carries its doubt, which an overall ``used`` would not warn of."""
    if row.verdict == verdicts.NO_EFFECT and (row.returns or row.nonlinear_reads):
        return f"{row.verdict}, but {'the concept returns' if row.returns else 'an MLP reads it'}"
    return f"{row.verdict}: {row.reason}" if row.reason else row.verdict


def _report(run: Run, findings: dict[str, Any], table: pd.DataFrame) -> str:
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    images = {
        stem: base64.b64encode(run.files[f"figures/{stem}.png"]).decode()
        for stem in ("erasure", "steering")
    }
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(findings | run.config, table=table, images=images, kept=verdicts.KEPT)
