"""The wheel works by itself, outside the checkout. Building it needs the package index."""

import os
import subprocess
import sys

import numpy as np
import pytest

from probebook_book.runner.locations import book_root

pytestmark = pytest.mark.built


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_wheel_carries_the_book_and_writes_nothing_into_itself(tmp_path):
    target, work = tmp_path / "installed", tmp_path / "work"
    install = ["pip", "install", "--quiet", "--no-deps", "--target", target, book_root()]
    subprocess.run([sys.executable, "-m", *install], check=True)
    book, before = target / "probebook_book" / "_book", snapshot(target)
    for pattern in ("_*.yml", "book/**/*.md", "book/_static/*", "notebooks/*.ipynb", "data/**/*.*"):
        wanted = {path.relative_to(book_root()) for path in book_root().glob(pattern)}
        assert wanted and wanted == {path.relative_to(book) for path in book.glob(pattern)}

    def probebook(words):
        command = [
            sys.executable,
            "-c",
            "from probebook_book.cli import app; app()",
            *words.split(),
        ]
        environment = os.environ | {"PYTHONPATH": str(target)}
        return subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)

    work.mkdir()
    Z = np.random.default_rng(0).normal(size=(400, 4))
    np.savez(work / "features.npz", Z=Z, y=Z[:, 0] * Z[:, 1] > 0)
    assert "Verdict: nonlinear" in probebook("audit features.npz --out audit").stdout
    assert probebook("run calibration -p committed calibration --out run").returncode == 0
    assert "data/calibration-verdicts" in (work / "run" / "calibration.html").read_text()
    assert "only be replaced in a clone" in probebook("reproduce scorecard").stderr
    assert snapshot(target) == before
