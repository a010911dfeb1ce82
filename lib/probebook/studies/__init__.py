"""Keeps ``probebook.studies.audit.pipeline.Audit``, a public name, importable."""
