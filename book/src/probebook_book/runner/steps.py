"""The one way to take a costly step: load its committed record, resume, or compute."""

import inspect
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

import probebook
from probebook.parallel import parallel_map
from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook.storage.runs import Run
from probebook_book.runner import records
from probebook_book.runner.code import fingerprint
from probebook_book.runner.committed import run_name
from probebook_book.runner.records import Record

Call = tuple[tuple[Any, ...], dict[str, Any]]
_ACCEPTING: ContextVar[list["ChapterRun"] | None] = ContextVar("accepting", default=None)


class EditError(RuntimeError):
    """A committed record was made by other code than the page now has."""


class later(partial):
    """An argument of a step, ``later(function, *arguments)``, that is computed only if needed."""


@dataclass
class _Loop:
    """The calls of one function. Once they are settled, ``records`` has one for each.

    ``frame`` made the latest call, and ``tried`` says whether the run was read since the first.
    """

    function: Callable[..., Record]
    code: str
    calls: dict[str, Call] = field(default_factory=dict)
    records: list[bytes] = field(default_factory=list)
    frame: object = None
    tried: bool = False
    settled: bool = False


@dataclass(eq=False)
class ChapterRun(Run):
    """A run whose records are made by steps. ``StudySettings.open_run`` gives one.

    The steps named in ``cheap`` are computed at once if their code has been edited, so no other
    step may read or share their files. Those in ``parallel`` use nothing but their arguments, and
    go to the ``scheduler`` or to ``jobs`` processes. ``home`` is the chapter's package.
    """

    home: str = __name__
    cheap: Collection[str] = ()
    parallel: Collection[str] = ()
    scheduler: str | None = None
    jobs: int = 1
    edited: list[str] = field(default_factory=list, init=False)
    _loops: dict[str, _Loop] = field(default_factory=dict, init=False, repr=False)
    _nested: list["ChapterRun"] = field(default_factory=list, init=False, repr=False)
    _cached: set[Path] = field(default_factory=set, init=False, repr=False)
    _waiting: bool = field(default=False, init=False, repr=False)

    def step(self, function: Callable[..., Record], *args: Any, **kwargs: Any) -> None:
        """Add the record that ``function(*args, **kwargs)`` returns to the run's files.

        A loop's calls are gathered, and are settled together when the run is next read. So what
        varies in the loop must be an argument, and the run is read before the loop or after it.
        """
        loop, frame = self._loops.get(function.__name__), inspect.currentframe()
        caller = frame and frame.f_back
        run_again = loop is not None and loop.tried and loop.frame is not caller
        if loop is None or loop.function is not function or run_again:
            loop = self._loops[function.__name__] = _Loop(function, fingerprint(function))
        loop.calls[fingerprint(args, kwargs)] = args, kwargs
        loop.frame, loop.settled = caller, False
        if (accepted := _ACCEPTING.get()) is not None and all(r is not self for r in accepted):
            accepted.append(self)

    def wait(self) -> None:
        """Settle the steps that have been asked for, in their order."""
        if self._waiting:  # A step is reading the records of earlier ones.
            return
        self._waiting = True
        try:
            for name, loop in self._loops.items():
                if not loop.settled:
                    loop.tried = True
                    self._settle(name, loop)
                    loop.settled = True
        finally:
            self._waiting = False

    @property
    def computed(self) -> bool:
        """Whether it holds a record that is not committed. One that only nests has none itself."""
        own = self.fresh and bool(self._loops or not self._nested)
        return own or bool(self.edited) or any(run.computed for run in self._nested)

    @property
    def taken(self) -> dict[str, str]:
        """The entries of ``code`` in ``config.json`` for the steps that this page has taken."""
        return {name: self.config["code"][name] for name in self._loops}

    def nest(self, runs: Mapping[str, "ChapterRun"]) -> None:
        """Have further runs saved within this one, each in a folder of its name."""
        for name, run in runs.items():
            self._nested.append(run)
            self.files |= {f"{name}/{file}": content for file, content in run.contents().items()}
            seconds = run.config["seconds"].items()
            self.config["seconds"] |= {f"{name}/{step}": each for step, each in seconds}

    def forget(self) -> None:
        """Once the run is saved, its records need not wait in the cache any longer."""
        for run in self._nested:
            run.forget()
        while self._cached:
            self._cached.pop().unlink(missing_ok=True)

    def contents(self) -> dict[str, bytes]:
        """Every file of the folder, once all steps are settled."""
        self.wait()
        return super().contents()

    def _content(self, name: str) -> bytes:
        self.wait()
        return super()._content(name)

    def _settle(self, name: str, loop: _Loop) -> None:
        if fingerprint(loop.function) != loop.code:
            raise ValueError(f"{name} uses a name that changed in its loop. Make it an argument.")
        if any(fingerprint(*call) != key for key, call in loop.calls.items()):
            raise ValueError(f"An argument of {name} was changed after its call. Pass a copy.")
        stamp, stamps = sealed.key(code=loop.code, calls=[*loop.calls]), self.config.get("code", {})
        if self.source is None:
            self._compute(name, loop)
        elif stamps.get(name) != stamp and _ACCEPTING.get() is None:
            if name not in self.cheap:
                raise EditError(self._cost_of_edit(name, run_name(self.source)))
            self._compute(name, loop)
            self.edited += [] if name in self.edited else [name]
        self.config["code"] = stamps | {name: stamp}

    def _compute(self, name: str, loop: _Loop) -> None:
        """A finished call waits in the cache, so that a stopped run resumes."""
        earlier = [*self._loops][: [*self._loops].index(name)]
        key = sealed.key(
            about={k: self.config.get(k) for k in ("settings", "versions", "data", "model")},
            code=[self._loops[each].code for each in (*earlier, name)],
            earlier_calls=[[*self._loops[each].calls] for each in earlier],
            packages=[_source_digest(probebook.__name__), _source_digest(self.home)],
        )
        folder = cache_folder() / "steps" / self.config["chapter"] / f"{name}-{key}"
        found = {call: sealed.find(folder / f"{call}.zip") for call in loop.calls}
        missing = [call for call in loop.calls if found[call] is None]
        tasks = ((loop.function, *_evaluated(*loop.calls[call])) for call in missing)
        where = (self.scheduler, self.jobs) if name in self.parallel else (None, 1)
        with closing(parallel_map(_recorded, tasks, *where)) as results:
            bar = tqdm(results, name, len(missing), unit="call", disable=len(missing) < 2)
            for record, call in zip(bar, missing, strict=True):
                found[call] = sealed.write(folder / f"{call}.zip", record)
        paths = [path for path in found.values() if path]
        self._cached.update(paths)
        loop.records = [path.read_bytes() for path in paths]
        for other, each in self._loops.items():
            if other != name and records.with_rows(each.records) & records.with_rows(loop.records):
                raise ValueError(
                    f"{name} adds rows to a table of {other}. If you have renamed a step, run all "
                    "cells again."
                )
        self.config["seconds"][name] = round(sum(map(records.seconds_of, loop.records)), 1)
        so_far = (record for each in self._loops.values() for record in each.records)
        plain = Run(self.config, self.files)
        records.join(so_far, records.files_of(loop.records), plain)

    def _cost_of_edit(self, step: str, name: str) -> str:
        minutes = max(1, round(sum(self.config["seconds"].values()) / 60))
        return (
            f"The step {step} is not the code that made data/{name}, so that run's records are not "
            f"its result. Computing the run took {minutes} min on the machine that made it. To do "
            f'so with your edit, set redo = "{name}". To try it first, profile = "quick" computes '
            "the chapter's own runs on a small sample. If the edit cannot change a record, a "
            f"maintainer runs `make reproduce ACCEPT_EDITS=1 RUN={name}`."
        )


@contextmanager
def accepting_edits() -> Iterator[list[ChapterRun]]:
    """Meanwhile a loaded run takes the page's code for its own. The list gains each such run."""
    token = _ACCEPTING.set(runs := list[ChapterRun]())
    try:
        yield runs
        for run in runs:
            run.wait()
    finally:
        _ACCEPTING.reset(token)


def _evaluated(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    def now(value: Any) -> Any:
        return value() if isinstance(value, later) else value

    return tuple(map(now, args)), {name: now(value) for name, value in kwargs.items()}


def _recorded(function: Callable[..., Record], args: tuple[Any, ...], kwargs: Any) -> bytes:
    start = time.perf_counter()
    record = function(*args, **kwargs)
    return records.packed(record, time.perf_counter() - start)


@cache
def _source_digest(package: str) -> str:
    """A change to the code under a step starts it afresh, unless that code only draws."""
    files = sorted(Path(str(sys.modules[package].__file__)).parent.rglob("*.py"))
    return sealed.key(
        files=[sealed.file_digest(each) for each in files if "figure" not in each.stem]
    )
