"""The parameters of the Othello chapter."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from probebook.settings import Listed, Positive, Seed, Sorted
from probebook_book.runner.settings import StudySettings

_SAVE_EVERY = 256
Steps = Annotated[tuple[NonNegativeInt, ...], Listed, Sorted]
Doses = Annotated[tuple[Positive, ...], Listed, Sorted, Field(min_length=1)]


def stops(steps: int) -> list[int]:
    """The steps after which training keeps a checkpoint: at doubling distances, then even ones."""
    early = (2**power for power in range(3, 8))
    return sorted(
        {step for step in (*early, *range(0, steps, _SAVE_EVERY), steps) if step <= steps}
    )


class OthelloSettings(StudySettings):
    """The network, its training, and the games that probe it."""

    chapter: ClassVar[str] = "othello"
    quick: ClassVar[dict[str, Any]] = {
        "blocks": 2,
        "width": 48,
        "steps": 256,
        "batch_size": 64,
        "learning_rate": 0.01,
        "checkpoints": (0, 32),
        "kept": (32,),
        "n_train": 400,
        "n_validation": 80,
        "n_test": 120,
        "n_audit": 1200,
        "doses": (0.2, 0.8),
        "random_edits": 3,
    }

    blocks: int = Field(5, ge=2)
    """Of the GPT-2. Each has eight heads."""
    width: int = Field(128, ge=8, multiple_of=8)
    """Of its layers."""
    steps: PositiveInt = 16_384
    """Of training, each on fresh games. The default takes up to two hours of one core."""
    batch_size: PositiveInt = 128
    """The games in a step."""
    learning_rate: Positive = 0.002
    """Constant for half of the steps, after which it falls to zero."""
    checkpoints: Steps = (0, 16, 64, 256, 1024, 4096)
    """The steps that are probed beside the first and the last: 8, 16, 32, 64, 128, or multiples of
    256. Those past `steps` are left out."""
    kept: Steps = (64, 256, 1024)
    """Those of the `checkpoints` whose weights the run keeps, beside the last."""
    n_train: int = Field(2000, ge=200)
    """The games on which probes are fitted."""
    n_validation: int = Field(250, ge=50)
    """The games that choose layers and doses."""
    n_test: int = Field(750, ge=50)
    """The games that are scored."""
    per_game: int = Field(8, ge=4, le=31)
    """The positions that are drawn from each game."""
    square: Literal["c3", "d3", "c4", "d4"] = "c3"
    """The square that is audited: one of the four that are never empty."""
    n_audit: int = Field(5000, ge=200)
    """The most training positions in an audit."""
    doses: Doses = (0.1, 0.2, 0.3, 0.5)
    """The sizes of edit that are tried, as shares of the mean length of a layer's features."""
    random_edits: PositiveInt = 8
    """The random directions that are tried on each position."""
    seed: Seed = 0
    """For the first weights, all games, the MLPs and the random edits."""

    @property
    def probed_steps(self) -> list[int]:
        """The checkpoints that training reaches, with the first and the last."""
        return sorted({0, *(step for step in self.checkpoints if step < self.steps), self.steps})

    @property
    def folders(self) -> dict[int, str]:
        """Where the run keeps the weights of a step."""
        early = (step for step in self.probed_steps[:-1] if step in self.kept)
        return {step: f"checkpoints/step-{step}" for step in early} | {self.steps: "model"}

    @model_validator(mode="after")
    def _saved_in_training(self) -> Self:
        if missing := set(self.probed_steps) - set(stops(self.steps)):
            raise ValueError(f"checkpoints has {min(missing)}, after which training keeps none")
        return self
