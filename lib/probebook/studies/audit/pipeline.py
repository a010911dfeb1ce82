"""A public path of the class ``Audit``."""

from probebook.auditing.pipeline import Audit

__all__ = ["Audit"]
