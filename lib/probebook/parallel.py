"""Run independent tasks, here through joblib or on a Dask cluster, and yield results in order.

joblib's own Dask backend is not used: it leaves large arguments on one worker only, so a task is
lost with that worker. Here the scheduler keeps each task, and hands it to another.
"""

import pickle
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from joblib import Parallel, delayed

T = TypeVar("T")
CONNECT_SECONDS = 10
# Warning filters, torch's random state and a loaded model all belong to the whole process.
_ONE_TASK = threading.Lock()


class ClusterError(OSError):
    """The cluster cannot be reached, or could not finish a task."""


def parallel_map(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    scheduler: str | None = None,
    jobs: int = 1,
    threads: bool = False,
) -> Generator[T, None, None]:
    """``function(*task)`` for each task. Tasks are drawn only a little ahead of the results.

    Without a ``scheduler``, they run in this process, or in ``jobs`` processes or ``threads``.
    With one, they travel by cloudpickle, so ``function`` may be defined in a notebook.
    """
    if scheduler is not None:
        return _on_cluster(function, tasks, scheduler)
    pool = Parallel(jobs, backend="threading" if threads else None, return_as="generator")
    return pool(delayed(function)(*task) for task in tasks)


@contextmanager
def connect(scheduler: str) -> Iterator[Any]:
    """A client of the Dask scheduler at that address."""
    try:
        import dask
        import distributed
    except ImportError:
        raise ClusterError("A scheduler needs Dask: install probebook's extra `cluster`.") from None
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    # Dask would advise leaving the features on a worker, which is what we avoid.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        yield client


def _on_cluster(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], scheduler: str
) -> Generator[T, None, None]:
    with connect(scheduler) as client:
        import cloudpickle  # It comes with Dask.

        if not client.nthreads():
            print(f"Waiting for a worker to join {scheduler}.", file=sys.stderr)
        pending: deque[Any] = deque()
        for task in tasks:
            # As bytes, so that the scheduler neither searches the task nor imports torch for it.
            pending.append(client.submit(_call, cloudpickle.dumps((function, task)), pure=False))
            while len(pending) > 2 * len(client.nthreads()):
                yield _result(pending.popleft(), scheduler)
        while pending:
            yield _result(pending.popleft(), scheduler)


def _call(task: bytes) -> tuple[Any, list[tuple[str, type[Warning]]]]:
    with _ONE_TASK, warnings.catch_warnings(record=True) as caught:
        function, arguments = pickle.loads(task)
        result = function(*arguments)
    return result, [(str(each.message), each.category) for each in caught]


def _result(future: Any, scheduler: str) -> Any:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        result, caught = future.result()
    except KilledWorker:
        raise ClusterError("A task ended several workers in turn. Give them more memory.") from None
    except CancelledError:
        raise ClusterError(f"The scheduler at {scheduler} is gone. Run again to resume.") from None
    for message, category in caught:  # A worker's log is no place for "did not converge".
        warnings.warn(message, category, stacklevel=2)
    return result
