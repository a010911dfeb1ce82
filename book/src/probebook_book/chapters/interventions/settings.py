"""The parameters of the interventions chapter."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from probebook.interventions.settings import Margin
from probebook.settings import Listed, Seed, Sorted
from probebook_book.runner.settings import StudySettings

SST_TRAIN, SST_TEST = 6920, 1821


class InterventionsSettings(StudySettings):
    """The questions put to two models on SST, and how often the constructed networks are asked."""

    chapter: ClassVar[str] = "interventions"
    quick: ClassVar[dict[str, Any]] = {
        "n_train": 120,
        "n_test": 60,
        "layers": (5, 6),
        "main_draws": 1,
        "other_draws": 1,
    }

    n_train: int = Field(SST_TRAIN, ge=100, le=SST_TRAIN)
    """SST's training sentences, which fit the erasers and the probes."""
    n_test: int = Field(SST_TEST, ge=40, le=SST_TEST)
    """Its test sentences, which are scored."""
    language_model: str = Field("distilbert/distilbert-base-uncased", min_length=1)
    """A masked or causal model: a name on the Hugging Face Hub, or a folder."""
    template: str = "{text} it was [MASK] ."
    """What it reads. A causal model needs one without `[MASK]`."""
    words: Annotated[tuple[str, str], Listed] = ("terrible", "great")
    """Its answers for a negative and for a positive sentence."""
    classifier: str = Field(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", min_length=1
    )
    """A sequence classifier whose output 0 is negative and 1 positive."""
    layers: Annotated[tuple[NonNegativeInt, ...], Listed, Sorted, Field(min_length=1)] = tuple(
        range(1, 7)
    )
    """Edited one at a time, in both models."""
    precision: Literal["float32", "bfloat16"] = "bfloat16"
    """A processor without `bfloat16` warns, and uses `float32`."""
    margin: Margin = 0.02
    """A cost that is shown to be smaller is no effect."""
    main_draws: PositiveInt = 60
    """Trials of each main kind of constructed network."""
    other_draws: PositiveInt = 20
    """The same for the other kinds."""
    seed: Seed = 2026
    """For the samples, the parts, the controls and the trials."""
