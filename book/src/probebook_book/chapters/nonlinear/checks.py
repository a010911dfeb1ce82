"""Execute the pages of the five experiments again, and compare their tables with the run's."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from probebook.storage.runs import Run, load_run
from probebook_book.runner.checking.findings import Finding, attempt
from probebook_book.runner.checking.tables import Tolerance, differences
from probebook_book.runner.locations import pages

# Only what rests on an iterative fit has more room than rounding. A network that stops an epoch
# later may answer one of the 240 test points differently, or move a code by a few bits.
_SHARE, _BITS = Tolerance(0.005, 0), Tolerance(0, 0.005)
_TRAPS = (
    *("noise, against a uniform code", "noise, against the no-feature code"),
    *("real labels of the types", "control labels"),
)
TOLERANCES = {
    "exp1_seeds.csv": {"MLP probe": _SHARE},
    "exp2_seeds.csv": {"MLP": _SHARE},
    "exp3_draws.csv": {"real": _SHARE, "control": _SHARE},
    "exp3_widths.csv": {"real": _SHARE, "control": _SHARE},
    "exp4_bits.csv": {"as_published": _BITS, "calibrated": _BITS},
    "exp4_seeds.csv": {"bits": _BITS, "compression": _BITS},
    "exp4_traps.csv": dict.fromkeys(_TRAPS, _BITS),
    "exp5_directions.csv": {"rising": _SHARE},
    "exp5_flips.csv": {"probe": _SHARE},
    "exp5_walks.csv": {"probability": _SHARE},
}
_FOLLOWING = ("p_value", "MLP_low")


def check(run: Run, name: str, rng: np.random.Generator) -> Iterator[Finding]:
    """Whether each page, ``nonlinear-NUMBER-TOPIC``, still gives its experiment's tables."""
    if not (found := [page for page in pages() if page.startswith("nonlinear-")]):
        raise FileNotFoundError("The notebooks of the five experiments were not found.")
    return (_check_page(run, name, page) for page in found)


def _check_page(run: Run, name: str, page: str) -> Finding:
    from probebook_book.runner.launch import execute  # Jupyter's libraries take seconds to load.

    prefix = f"exp{page.split('-')[1]}_"

    def mismatches() -> Iterator[str]:
        with tempfile.TemporaryDirectory() as scratch:
            execute(page, {}, Path(scratch))
            fresh = load_run(scratch)
        for file in sorted(each for each in run.files | fresh.files if each.startswith(prefix)):
            if file not in run.files:
                yield f"{name}/{file} is missing"
            elif file not in fresh.files:
                yield f"{name}/{file} is not among the tables of {page}"
            else:
                tables = run.table(file), fresh.table(file)
                yield from differences(f"{name}/{file}", *tables, TOLERANCES.get(file), _FOLLOWING)

    return attempt(name, f"{page}, executed again, gives the tables {prefix}*.csv", mismatches)
