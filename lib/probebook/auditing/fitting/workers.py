"""Where an audit's independent fits run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from probebook.parallel import parallel_map

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """This machine's threads, or a Dask ``scheduler``'s workers; with or without progress bars."""

    scheduler: str | None = None
    progress: bool = False
    threads: int = 8

    def map(
        self, title: str, function: Callable[..., T], tasks: Iterable[Any], count: int, size: int
    ) -> list[T]:
        """Run tasks on ``size`` values each: side by side, unless they are tiny or fill memory."""
        if self == SERIAL:
            return [function(*task) for task in tasks]
        jobs = self._jobs(size)
        with threadpool_limits(1 if jobs else None):
            results = parallel_map(function, tasks, self.scheduler, jobs or 1, threads=True)
            bar = tqdm(results, title, count, leave=False, delay=3, disable=not self.progress)
            return list(bar)

    def leaves_one_over(self, count: int, size: int) -> bool:
        """Whether the last of so many tasks would run alone, while the other threads wait."""
        return self.scheduler is None and count % max(self._jobs(size), 1) == 1

    def _jobs(self, size: int) -> int:
        return min(cpu_count(), self.threads, 60_000_000 // size) if size > 100_000 else 1


LOCAL = Workers()
# For a task that is itself one of several.
SERIAL = Workers(threads=1)
