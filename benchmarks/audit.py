"""Time ``probebook audit`` from start to finish, beside the last release. Needs Linux and git."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RELEASE = "6592976"


def time_command(
    name: str, file: Path, *options: str, code: Path | None = None
) -> dict[str, float]:
    """Audit ``file`` in a process of its own, with an empty cache, and print time and memory.

    ``code`` is a folder with another version of the library. Returns the seconds of each step, and
    of the ``whole``.
    """
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        program = [sys.executable, "-c", "from probebook.cli import app; app()"]
        arguments = [*program, "audit", str(file), *options, "--out", str(out)]
        environment = os.environ | {"PROBEBOOK_CACHE": str(Path(scratch, "cache"))}
        environment |= {"PYTHONPATH": str(code)} if code else {}
        start = time.perf_counter()
        child = os.posix_spawn(sys.executable, arguments, environment)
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
    return config["seconds"] | {"whole": seconds}


def features(shape: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    """As a transformer's: variances that fall as a power, and a label that grows by layer."""
    rng, (n, layers, width) = np.random.default_rng(0), shape
    y, spreads = rng.integers(2, size=n), np.arange(1, width + 1, dtype=np.float32) ** -0.5
    Z = rng.standard_normal(shape, np.float32)
    Z[:, :, :64] += y[:, None, None] * np.linspace(0.1, 0.3, layers)[:, None]
    mixing = spreads[:, None] * rng.standard_normal((width, width), np.float32)
    return (Z.reshape(-1, width) @ mixing).reshape(shape), y


def beside_the_release(shape: tuple[int, int, int]) -> None:
    """Time both versions on the same features."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        Z, y = features(shape)
        np.savez(file := Path(scratch, "features.npz"), Z=Z, y=y)
        ours = time_command(f"{shape}", file)
        theirs = time_command(f"{shape} at {RELEASE}", file, code=Path(scratch, "lib"))
    print(f"{shape}: {theirs['whole'] / ours['whole']:.1f} times as fast\n", flush=True)


def main() -> None:
    """Few rows of wide features, and a small model's layers."""
    for shape in ((500, 1, 4096), (2000, 13, 768)):
        beside_the_release(shape)
