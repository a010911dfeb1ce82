"""Choose where a network runs."""

import getpass
import re
import tempfile
import warnings
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

import filelock
import torch


def pick_device(name: str = "auto") -> torch.device:
    """``"auto"`` is the first that works of CUDA, MPS and the CPU. One named outright must work."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpus += ["mps"] * torch.backends.mps.is_available()
    if name == "auto":
        for gpu in gpus:
            if (fault := _fault(gpu)) is None:
                return torch.device(gpu)
            warnings.warn(f"{gpu} is left unused, as it does not work: {fault}", stacklevel=2)
        return torch.device("cpu")
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ValueError(f"device must be auto, cpu, cuda, cuda:N or mps, not {name!r}.")
    if ("cuda:0" if name == "cuda" else name) not in (present := [*gpus, "cpu"]):
        raise ValueError(f"device {name!r} is not available here. Present: {', '.join(present)}.")
    if name != "cpu" and (fault := _fault(name)) is not None:
        raise ValueError(f"device {name!r} is present, but does not work: {fault}")
    # Each thread has a current GPU of its own, and the passes do not run in the caller's.
    return torch.device(name, torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def worker_device(name: str) -> str:
    """Where a worker runs. Unless a GPU is named, a machine's workers take its GPUs in turn."""
    if name not in ("auto", "cuda") or (gpus := torch.cuda.device_count()) < 2:
        return name
    own = f"cuda:{_worker_number()[0] % gpus}"
    return own if _fault(own) is None else name


@cache
def _worker_number() -> tuple[int, filelock.BaseFileLock]:
    """The lowest number that no living worker of this machine has, and the lock that holds it."""
    folder = Path(tempfile.gettempdir(), f"probebook-workers-{getpass.getuser()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    for number in count():
        with suppress(filelock.Timeout):
            lock = filelock.FileLock(folder / f"{number}.lock", thread_local=False)
            lock.acquire(blocking=False)
            break
    return number, lock


def _fault(gpu: str) -> str | None:
    """Why a sum fails there. A GPU is counted even if its driver is too old, or it is taken."""
    try:
        torch.ones(2, device=gpu).sum().item()
    except Exception as error:  # torch raises anything from AssertionError to its own classes.
        return str(error).strip().partition("\n")[0]
    return None
