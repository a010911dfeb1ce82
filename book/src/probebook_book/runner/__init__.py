"""One way to compute, resume, load, restate and verify a run. It names no chapter."""
