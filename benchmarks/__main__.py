"""Run the benchmarks that are named, or else all of them."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.measure import CheckError
from probebook.storage.provenance import provenance

SHARED = ("__init__", "__main__", "inputs", "measure")
ALL = sorted(file.stem for file in Path(__file__).parent.glob("*.py") if file.stem not in SHARED)

if __name__ == "__main__":
    names = sys.argv[1:] or ALL
    if unknown := set(names) - set(ALL):
        raise SystemExit(f"No benchmark is called {min(unknown)!r}. Choose from: {', '.join(ALL)}.")
    print(*provenance().values(), sep="\n")
    failed = []
    for name in names:
        print(f"\n## {name}", flush=True)
        try:
            import_module(f"benchmarks.{name}").main()
        except CheckError as error:
            print(f"Check failed: {error}", flush=True)
            failed.append(name)
    if failed:
        raise SystemExit(f"\nThese benchmarks failed a check: {', '.join(failed)}.")
