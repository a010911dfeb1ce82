"""The audit chapter's worked example. The audit itself is ``probebook.auditing``."""
