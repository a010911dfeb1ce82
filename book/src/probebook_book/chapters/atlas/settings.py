"""The parameters of the atlas."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from probebook.auditing.settings import Margin, Name
from probebook.settings import Listed, Seed, Sorted
from probebook_book.runner.settings import StudySettings

FEWEST_TEXTS = 200


def _at_commas(value: Any) -> object:
    """Names may hold spaces, and papermill turns one that is a number into a number."""
    if isinstance(value, str):
        value = [name.strip(" '\"") for name in value.strip("[] ").split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(_at_commas),
    AfterValidator(lambda names: tuple(dict.fromkeys(names))),
    Field(min_length=1),
]
Poolings = Annotated[
    tuple[Literal["mean", "max", "first", "last"], ...], Listed, Sorted, Field(min_length=1)
]


class AtlasSettings(StudySettings):
    """The concepts, the models, and how each pair of them is probed."""

    chapter: ClassVar[str] = "atlas"
    quick: ClassVar[dict[str, Any]] = {
        "concepts": ("5", "65", "92", "117"),
        "models": ("sentence-transformers/all-MiniLM-L6-v2", "EleutherAI/pythia-70m"),
        "texts": 400,
        "draws": 1,
    }

    models: Names = (
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased",
        "EleutherAI/pythia-70m",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    """Names on the Hugging Face Hub, or folders, with commas between them."""
    add_models: Names | None = Field(None, exclude=True)
    """More models. Only these are computed, if the book has a run for the other settings."""
    concepts: Names | None = None
    """Names such as `92_glue_sst2`, or their numbers, with commas between them. By default all."""
    folder: Path | None = None
    """Your own concepts in place of the book's: a table for each, with texts of two classes.
    Tables in one subfolder are a family."""
    text: Name = "prompt"
    """Their column of texts."""
    label: Name | None = None
    """Their column of labels, unless it has a usual name such as `label` or `target`."""
    texts: int = Field(2000, ge=FEWEST_TEXTS)
    """The most distinct texts of a concept. A quarter of them is scanned, and the rest audited."""
    poolings: Poolings = ("last", "mean")
    """Among which the scan chooses."""
    margin: Margin = 0.02
    """The audit's margin."""
    draws: PositiveInt = 3
    """How often the published split is drawn."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the models' matrix products. A processor without `bfloat16` warns, and uses `float32`."""
    seed: Seed = 2026
    """For the samples, the scans and the audits."""
    jobs: PositiveInt = Field(1, exclude=True)
    """Concepts that are probed at once, each with its own copy of the model."""

    @classmethod
    def _fill(cls, values: dict[str, Any]) -> Self:
        """The profile's concepts are the book's, and not in a reader's folder."""
        return super()._fill({"concepts": None} | values if "folder" in values else values)

    @field_validator("folder")
    @classmethod
    def _existing(cls, folder: Path | None) -> Path | None:
        if folder is not None and not (folder := folder.expanduser()).is_dir():
            raise ValueError("there is no such folder")
        return folder

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.folder is None and (self.text, self.label) != ("prompt", None):
            raise ValueError("text and label name columns of your own files, so they need a folder")
        if known := set(self.models) & set(self.add_models or ()):
            raise ValueError(f"add_models names {min(known)}, which is among the models already")
        return self
