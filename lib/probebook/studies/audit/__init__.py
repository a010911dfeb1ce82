"""See ``pipeline``."""
