"""Time and peak memory for large inputs. Each case has a new process, and needs Linux."""

import io
import json
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from benchmarks.measure import require
from probebook.auditing.features.layers import gather
from probebook.auditing.kept.application import apply_probe
from probebook.auditing.probe import Layout, Probe
from probebook.auditing.settings import AuditSettings
from probebook.inputs.examples import InputError, check_examples
from probebook.inputs.limits import MAX_EXAMPLES
from probebook.inputs.read import read_examples

SHAPE, LAYER = (20_000, 33, 4_096), 16
Y = np.arange(SHAPE[0]) % 2
MOST_BYTES = 4e9


class _Sparse(io.FileIO):
    """A file in which long runs of zeros are holes, and take no disk."""

    def write(self, data: Any) -> int:
        if len(data) < 2**16 or data != bytes(len(data)):
            return super().write(data)
        self.truncate(self.seek(len(data), io.SEEK_CUR))
        return len(data)


def _layer() -> np.ndarray:
    Z = np.random.default_rng(0).standard_normal(SHAPE[::2], np.float32)
    Z[:, :8] += Y[:, None]
    return Z.astype("<f2")


def _write_values(stream: IO[bytes], layer: np.ndarray, with_header: bool = True) -> None:
    """All layers but one are zero."""
    if with_header:
        header = {"descr": "<f2", "fortran_order": False, "shape": SHAPE}
        np.lib.format.write_array_header_1_0(stream, header)
    before, after = (bytes(2 * SHAPE[2] * count) for count in (LAYER, SHAPE[1] - LAYER - 1))
    for row in layer:
        for part in (before, row.tobytes(), after):
            stream.write(part)


def write_stacks(folder: Path) -> None:
    """The same features and labels as X.npy with y.npy, as a.npz and as a.safetensors."""
    layer = _layer()
    np.save(folder / "y.npy", Y)
    with _Sparse(folder / "X.npy", "w") as stream:
        _write_values(stream, layer)
    with _Sparse(folder / "a.npz", "w") as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.write(folder / "y.npy", "y.npy")
        with archive.open("Z.npy", "w", force_zip64=True) as member:
            _write_values(member, layer)
    ends = [Y.nbytes, Y.nbytes + 2 * int(np.prod(SHAPE))]
    tensors = {
        "y": {"dtype": "I64", "shape": Y.shape, "data_offsets": [0, ends[0]]},
        "Z": {"dtype": "F16", "shape": SHAPE, "data_offsets": ends},
    }
    header = json.dumps(tensors).encode().ljust(512)
    with _Sparse(folder / "a.safetensors", "w") as stream:
        stream.write(len(header).to_bytes(8, "little") + header + Y.tobytes())
        _write_values(stream, layer, with_header=False)


def read_layer(path: Path, as_map: bool = False) -> None:
    examples = check_examples(np.load(path, mmap_mode="r"), Y) if as_map else read_examples(path)
    Z = gather(examples, {}, AuditSettings.parse({"layers": [LAYER]})).Z[:, 0]
    require(abs(Z[1::2, :8].mean() - Z[::2, :8].mean() - 1) < 0.05, "another layer was read.")


def audit_layer(path: Path) -> None:
    from probebook import audit_file

    result = audit_file(path, layers=[LAYER])
    result.save(path.with_name("audit"))
    require(result.verdict != "not_detected", "the audit misses the label.")


def write_table(path: Path, rows: int) -> None:
    """Eight features and a label."""
    Z = np.random.default_rng(0).normal(size=(10_000, 8)).round(4)
    table = pd.DataFrame(Z, columns=[*"abcdefgh"]).assign(label=(Z[:, 0] > 0) * 1)
    header, _, body = table.to_csv(index=False).partition("\n")
    path.write_text(f"{header}\n{body * (rows // len(table))}")


def read_table(path: Path, rows: int) -> None:
    require(len(read_examples(path).y) == rows, "rows are missing.")


def apply_to_table(path: Path, rows: int) -> None:
    layout = Layout([0], 1, [0, 1], None, [*"abcdefgh"], {"label": "label"}, None)
    found = apply_probe(Probe(0, np.eye(1, 8), np.zeros(1), layout), path, out=path.with_stem("p"))
    require(found.answered == rows, "rows are missing.")


def refuse(path: Path) -> None:
    try:
        gather(read_examples(path), {}, AuditSettings.parse({}))
    except InputError as error:
        require("the limit" in str(error), str(error))
    else:
        require(False, f"{path.name} is not refused.")


def _measured(work: Callable[..., None], *arguments: Any) -> tuple[float, float, int]:
    start, used = time.perf_counter(), time.process_time()
    work(*arguments)
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    return time.perf_counter() - start, time.process_time() - used, peak


def report(name: str, work: Callable[..., None], *arguments: Any) -> None:
    """Print what some work costs."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, used, peak = pool.submit(_measured, work, *arguments).result()
    print(
        f"{name}: {seconds:.1f} s ({used:.1f} s of this process), a peak of {peak / 1e6:,.0f} MB",
        flush=True,
    )
    require(peak < MOST_BYTES, "that is over 4 GB.")


def main() -> None:
    """A layer of 20,000 × 33 × 4,096 in float16, then long tables, and then that layer's audit."""
    with tempfile.TemporaryDirectory() as name:
        write_stacks(folder := Path(name))
        for file in ("X.npy", "a.npz", "a.safetensors"):
            report(f"Reading layer {LAYER} of {file}", read_layer, folder / file)
        report(f"Reading layer {LAYER} of a memory map", read_layer, folder / "X.npy", True)
        report("Refusing all its layers", refuse, folder / "X.npy")
        for rows in (100_000, 1_000_000):
            write_table(folder / "a.csv", rows)
            report(f"Reading {rows:,} rows of CSV", read_table, folder / "a.csv", rows)
        for rows in (MAX_EXAMPLES * 3 // 20, MAX_EXAMPLES * 3 // 2):
            write_table(folder / "a.csv", rows)
            report(f"Applying a probe to {rows:,} rows", apply_to_table, folder / "a.csv", rows)
        report("Refusing to audit those", refuse, folder / "a.csv")
        report(f"Auditing layer {LAYER} of X.npy", audit_layer, folder / "X.npy")
