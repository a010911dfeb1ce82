"""Where the cache is."""

import os
from pathlib import Path

from platformdirs import user_cache_dir


def cache_folder() -> Path:
    """``PROBEBOOK_CACHE``, or else the user's cache folder."""
    return Path(os.environ.get("PROBEBOOK_CACHE") or user_cache_dir("probebook")).expanduser()
