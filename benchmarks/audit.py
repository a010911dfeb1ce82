"""Time ``probebook audit`` from start to finish, on a small table and on real features.

The features are of each review's first 32 tokens, which keeps their extraction short. Needs Linux.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import inputs
from probebook import extract


def time_command(name: str, file: Path, *options: str) -> None:
    """Audit ``file`` in a process of its own, with an empty cache, and print time and memory."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        command = str(Path(sys.executable).with_name("probebook"))
        arguments = [command, "audit", str(file), *options, "--out", str(out)]
        environment = os.environ | {"PROBEBOOK_CACHE": str(Path(scratch, "cache"))}
        start = time.perf_counter()
        child = os.posix_spawn(command, arguments, environment)
        peak = 0
        # A child inherits this process's peak in getrusage, but not in /proc.
        while not os.waitpid(child, os.WNOHANG)[0]:
            status = Path(f"/proc/{child}/status").read_text().partition("VmHWM:")[2]
            peak = max(peak, int(status.split()[0]) if status else 0)
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        config = json.loads((out / "config.json").read_text())
        print(f"{name}: {seconds:.1f} s, {peak / 1e6:.2f} GB; steps {config['seconds']}")
        print(f"model: {config.get('model')}\n", flush=True)


def measure(name: str, Z: np.ndarray, y: np.ndarray) -> None:
    """Time the audit of the features ``Z``."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch, "features.npz"), Z=Z, y=y)
        time_command(f"{name} {Z.shape}", file)


def main() -> None:
    """Two sizes."""
    Z = np.random.default_rng(0).normal(size=(800, 8))
    measure("XOR", Z, Z[:, 0] * Z[:, 1] > 0)
    reviews = inputs.reviews(10_000)
    Z = extract(reviews["text"], inputs.MODEL, max_length=32, precision="bfloat16")
    measure("DistilBERT", Z, reviews["label"].to_numpy())
