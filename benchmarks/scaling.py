"""Ten times the examples: the time of the sweep and of extraction, and extraction's memory."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import inputs, solver
from benchmarks.measure import empty_cache, require, timed
from probebook import extract


def extraction(count: int) -> tuple[float, np.ndarray]:
    """Print the peak memory, which needs Linux and a new process; return seconds and features."""
    texts = inputs.reviews(count)["text"].tolist()
    with empty_cache():
        extract(["Load the libraries."], inputs.MODEL, layers=[0])
    with empty_cache() as cache:
        seconds, Z = timed(extract, texts, inputs.MODEL, 256, "mean", [inputs.LAYER])
        stored = sum(file.stat().st_size for file in cache.rglob("*.npy"))
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    print(
        f"Extracting {count:,} reviews: {seconds:.1f} s; a peak of {peak / 1e6:.0f} MB, with "
        f"{(stored + Z.nbytes) / 1e6:.0f} MB of features mapped or returned"
    )
    return seconds, Z


def main() -> None:
    """Print both sizes' costs, and their ratio."""
    seconds = []
    for count in (2_500, 25_000):
        features, y = inputs.text_features(count)
        Z, counts = solver.prepare(features)
        seconds.append(timed(solver.sweep, Z, y, counts, repeats=3)[0])
        print(f"The sweep on {count:,} reviews: {seconds[-1]:.2f} s")
    print(f"  {seconds[1] / seconds[0]:.1f}× the time")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (short, few), (long, many) = pool.map(extraction, (500, 5_000))
    require(np.allclose(few, many[: len(few)], atol=1e-4), "the two sizes give other features.")
    print(f"  {long / short:.1f}× the time")
