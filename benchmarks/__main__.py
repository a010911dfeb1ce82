"""Run the benchmarks that are named, or else all of them."""

import sys

from benchmarks import (
    agreement,
    audit,
    audit_texts,
    bfloat16,
    extraction,
    first_token,
    interventions,
    rerun,
    scaling,
    solver,
)
from probebook.storage.provenance import provenance

MODULES = (
    *(solver, extraction, bfloat16, agreement, first_token),
    *(rerun, scaling, audit, audit_texts, interventions),
)
ALL = {each.__name__.split(".")[1]: each for each in MODULES}

if __name__ == "__main__":
    names = sys.argv[1:] or list(ALL)
    if unknown := set(names) - ALL.keys():
        raise SystemExit(f"No benchmark is called {min(unknown)!r}. Choose from: {', '.join(ALL)}.")
    print(*provenance().values(), sep="\n")
    for name in names:
        print(f"\n## {name}", flush=True)
        ALL[name].main()
