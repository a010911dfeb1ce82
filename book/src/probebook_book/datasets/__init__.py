"""Loaders for the public data sets that the chapters use."""
