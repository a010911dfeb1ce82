"""Build the site. This package is also the Sphinx extension that ``_config.yml`` names."""

from probebook_book.site.build import BuildError, build_site
from probebook_book.site.pages import setup

__all__ = ["BuildError", "build_site", "setup"]
