"""The parameters of the two chapters that calibrate the audit."""

from typing import Any, ClassVar

from pydantic import Field, PositiveInt

from probebook.auditing.settings import Margin
from probebook.settings import Seed
from probebook_book.runner.settings import StudySettings


class CalibrationSettings(StudySettings):
    """How many data sets of each kind are drawn, and the margin at which they are audited."""

    chapter: ClassVar[str] = "calibration"
    quick: ClassVar[dict[str, Any]] = {"cheap_draws": 2, "costly_draws": 1}

    cheap_draws: PositiveInt = 80
    """Data sets of each kind."""
    costly_draws: PositiveInt = 20
    """The same for the kinds that the chapter counts as costly."""
    margin: Margin = 0.02
    """The audit's margin."""
    seed: Seed = 2030
    """For the data sets."""
    jobs: PositiveInt | None = Field(None, exclude=True)
    """Data sets audited at once; all cores by default."""


class RegressionSettings(CalibrationSettings):
    """The same, for data sets with continuous targets."""

    chapter: ClassVar[str] = "regression"

    cheap_draws: PositiveInt = 40
    """Data sets of each kind."""
    costly_draws: PositiveInt = 10
    """The same for the kinds that the chapter counts as costly."""
    seed: Seed = 2029
    """For the data sets."""
