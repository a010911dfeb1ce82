"""The settings that the heavy chapters share, and the committed run that has them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from probebook.settings import Scheduler, Settings, SettingsError
from probebook.storage.runs import Run, RunError, load_run, new_run
from probebook_book.runner.code import settings_of_runs
from probebook_book.runner.committed import committed_runs, run_name
from probebook_book.runner.locations import check_out_dir
from probebook_book.runner.steps import ChapterRun


class StudySettings(Settings):
    """What the heavy chapters share. The defaults are the ``published`` profile.

    A run states every setting. ``formerly`` has the value of each that runs from before it existed
    were made with, so a default is free to change.
    """

    chapter: ClassVar[str]
    quick: ClassVar[dict[str, Any]]
    formerly: ClassVar[dict[str, Any]] = {}

    profile: Literal["published", "quick"] = Field("published", exclude=True)
    """`published` or `quick`: the [profile](running.md#profiles) that fills in the rest."""
    recompute: bool = Field(False, exclude=True)
    """Ignore committed runs. Cached features and checkpoints are still used."""
    redo: str | None = Field(None, exclude=True)
    """Ignore this one committed run, and load the others."""
    committed: str | None = Field(None, exclude=True)
    """Load the runs of `data/` whose names start like this, or fail."""
    device: str = Field("auto", exclude=True)
    """`auto` (CUDA, else MPS, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`."""
    scheduler: Scheduler = Field(None, exclude=True)
    """The address of a [Dask scheduler](cluster.md); without one, all work is done here."""

    @classmethod
    def _fill(cls, values: dict[str, Any]) -> Self:
        return cls(**(cls.quick if values.get("profile") == "quick" else {}) | values)

    @field_validator("device")
    @classmethod
    def _device_exists(cls, name: str) -> str:
        if name not in ("auto", "cpu"):
            from probebook.backbones.device import pick_device

            pick_device(name)
        return name

    @classmethod
    def of(cls, run: Run) -> Self:
        """The settings with which a stored run was made."""
        return cls.model_validate(cls.formerly | run.config["settings"])

    def recorded(self) -> dict[str, Any]:
        """The settings that affect results, as ``config.json`` holds them."""
        return self.model_dump(mode="json")

    def committed_run(self, recorded: Mapping[str, Any]) -> Path | None:
        """The folder of the committed run with the ``recorded`` settings, if one is to be used."""
        if self.committed and self.recompute:
            raise SettingsError("committed and recompute exclude each other.")
        if self.committed or (self.profile == "published" and not self.recompute):
            unstated = {name: value for name, value in self.formerly.items() if name in recorded}
            for folder, stated in committed_runs(self.chapter).items():
                name = run_name(folder)
                named = not self.committed or f"{name}-".startswith(f"{self.committed}-")
                if named and name != self.redo and unstated | stated == recorded:
                    return folder
        return None

    def open_run(self, recorded: Mapping[str, Any] | None = None, **steps: Any) -> ChapterRun:
        """The ``committed_run`` if there is one, else a new run. ``steps`` go to ``with_steps``."""
        recorded = self.recorded() if recorded is None else recorded
        if folder := self.committed_run(recorded):
            return self.with_steps(load_run(folder), **steps)
        if self.committed:
            raise RunError(
                f"committed={self.committed!r}: data/ has no such run with these settings. "
                "`make reproduce` computes the book's own."
            )
        check_out_dir(self.destination(), self.chapter)
        return self.with_steps(new_run(self.chapter, recorded), **steps)

    def with_steps(
        self, run: Run, cheap: Collection[str] = (), parallel: Collection[str] = (), jobs: int = 1
    ) -> ChapterRun:
        """``run``, ready to take steps. ``ChapterRun`` explains the options."""
        settings_of_runs.append(self)
        home = type(self).__module__.rpartition(".")[0]
        given = run.config, run.files, run.source
        cheap = () if self.committed else cheap  # Then nothing but the committed records will do.
        return ChapterRun(*given, home, cheap, parallel, self.scheduler, jobs)

    def destination(self) -> Path:
        """Where computed results go: ``out_dir``, or else ``out/CHAPTER``."""
        return self.out_dir or Path("out", self.chapter)

    def folder_for(self, run: ChapterRun) -> Path | None:
        """Where to save ``run``. What was only loaded is saved only on request."""
        return self.destination() if run.computed else self.out_dir
