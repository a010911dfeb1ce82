"""Have notebooks executed by the Python in which probebook is installed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ipykernel.kernelspec import KERNEL_NAME, write_kernel_spec


@contextmanager
def own_kernel() -> Iterator[None]:
    """Meanwhile the kernel ``python3`` is this interpreter, here and in child processes.

    Outside a virtual environment, Jupyter would prefer a kernel of that name in the user's home.
    """
    before = os.environ.get("JUPYTER_PATH")
    with tempfile.TemporaryDirectory() as folder:
        write_kernel_spec(Path(folder, "kernels", KERNEL_NAME))
        os.environ["JUPYTER_PATH"] = f"{folder}{os.pathsep}{before}" if before else folder
        try:
            yield
        finally:
            if before is None:
                del os.environ["JUPYTER_PATH"]
            else:
                os.environ["JUPYTER_PATH"] = before
