"""Execute the site's notebooks side by side. Sphinx would take them one after the other."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from joblib import cpu_count
from nbclient import NotebookClient
from nbformat import NotebookNode
from sphinx.util import logging

from probebook_book.reporting.report import FOR_THE_SITE

_MOST_KERNELS = 4  # Each may take a gigabyte.


def execute_all(notebooks: Mapping[Path, NotebookNode], timeout: int) -> None:
    """Fill in their outputs, each in its own folder. The first failure ends the build."""
    kernels = min(cpu_count(), _MOST_KERNELS)
    environment = os.environ | {"OMP_NUM_THREADS": str(cpu_count() // kernels), FOR_THE_SITE: "1"}

    def execute(path: Path) -> Path:
        client = NotebookClient(notebooks[path], timeout=timeout, record_timing=False)
        client.execute(cwd=str(path.parent), env=environment)
        return path

    with ThreadPoolExecutor(kernels) as pool:
        for path in pool.map(execute, notebooks):
            logging.getLogger(__name__).info("executed %s", path.name)
