"""Execute the pages of the five experiments again, and compare their tables with the run's."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from probebook.chapters.checking.findings import Finding, attempt
from probebook.chapters.checking.tables import Tolerance, differences
from probebook.storage.locations import book_root
from probebook.storage.runs import Run, load_run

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
# Runs a page with parameters into a folder.
Execute = Callable[[str, Mapping[str, object], Path], object]


def pages() -> list[str]:
    """The experiments' notebooks, which are named ``nonlinear-NUMBER-TOPIC``."""
    if found := sorted(path.stem for path in book_root().glob("notebooks/nonlinear-*.ipynb")):
        return found
    raise FileNotFoundError("The notebooks of the five experiments were not found.")


def check_page(run: Run, name: str, page: str, execute: Execute) -> Finding:
    """Whether one page still gives the tables that the run holds for its experiment."""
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

    finding = attempt(name, f"{page}, executed again, gives the tables {prefix}*.csv", mismatches)
    # Jupyter's client leaves a loop open in the thread that it ran in.
    with suppress(RuntimeError):
        asyncio.get_event_loop().close()
    return finding
