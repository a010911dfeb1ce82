"""Run a frozen model, and pool and cache its hidden states."""
