"""Time ``probebook audit`` on real reviews, beside its pass of the model. Needs Linux."""

import tempfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.audit import time_command
from probebook.backbones.precision import has_bfloat16


def main() -> None:
    """From the texts to the report, with the baselines. Without bfloat16 it takes fewer texts."""
    count, precision = (10_000, "bfloat16") if has_bfloat16("cpu") else (2_000, "float32")
    columns = "--text", "text", "--label", "label", "--group", "film"
    model = "--model", inputs.MODEL, "--precision", precision
    with tempfile.TemporaryDirectory() as scratch:
        inputs.reviews(count).to_csv(file := Path(scratch, "reviews.csv"), index=False)
        seconds = time_command(f"{count:,} reviews in {precision}", file, *columns, *model)
    print(f"The whole takes {seconds['whole'] / seconds['extract']:.2f} times the model's pass")
