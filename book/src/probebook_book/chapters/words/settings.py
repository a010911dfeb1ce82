"""The parameters of the words chapter."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from probebook.settings import Listed, Positive, Seed, Sorted
from probebook_book.runner.settings import StudySettings


def _existing(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise ValueError("there is no such file")
    return path.expanduser()


File = Annotated[Path, AfterValidator(_existing)]
Layers = Annotated[tuple[NonNegativeInt, ...], Listed, Sorted, Field(min_length=1)]


class WordsSettings(StudySettings):
    """The model, the treebank and the probes."""

    chapter: ClassVar[str] = "words"
    quick: ClassVar[dict[str, Any]] = {
        "layers": (0, 3, 6),
        "n_train": 1500,
        "n_test": 700,
        "c_grid": (0.01, 0.1),
        "widths": (8, 32),
        "controls": 3,
        "mlp_controls": 2,
    }

    model: str = Field("distilbert/distilbert-base-uncased", min_length=1)
    """A name on the Hugging Face Hub, or a folder. It is also probed with random weights."""
    train_file: File | None = None
    """A treebank's training part, in CoNLL-U. Give all three files, or none for the English Web
    Treebank."""
    dev_file: File | None = None
    """Its development part, which chooses each probe's penalty."""
    test_file: File | None = None
    """Its test part, which is scored."""
    column: str = Field("upos", min_length=1)
    """`upos`, `xpos`, `deprel`, or a feature such as `Number`. Words without it are left out."""
    layers: Layers | None = None
    """By default all. Layer 0, the embedding, is always added."""
    n_train: int | None = Field(None, ge=100)
    """Training words, in whole random sentences; by default all."""
    n_test: int | None = Field(None, ge=100)
    """The same for the development and the test part, each."""
    n_sample: int = Field(30_000, ge=100)
    """The training words behind selectivity, code length and conditional probing."""
    c_grid: Annotated[tuple[Positive, ...], Listed, Sorted, Field(min_length=1)] = (0.003, 0.03)
    """The linear probe's inverse penalties, for accuracy and for conditional probing."""
    fixed_c: Positive = 0.01
    """That of the linear probe for selectivity and code length, the same at every layer."""
    widths: Annotated[tuple[PositiveInt, ...], Listed, Sorted, Field(min_length=1)] = (16, 64, 256)
    """The hidden units of the MLP probes."""
    controls: int = Field(5, ge=2)
    """Control tasks for the linear probe."""
    mlp_controls: int = Field(3, ge=2)
    """The same for each MLP."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the model's matrix products. A processor without `bfloat16` warns, and uses `float32`."""
    random_seed: Seed = 0
    """For the weights of the random model."""
    seed: Seed = 2026
    """For the samples, the control tasks and the MLPs."""

    @property
    def files(self) -> dict[str, Path]:
        """The reader's own files by their part; none for the English Web Treebank."""
        given = {"train": self.train_file, "dev": self.dev_file, "test": self.test_file}
        return {part: file for part, file in given.items() if file is not None}

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len({file.resolve() for file in self.files.values()}) < 3 and self.files:
            raise ValueError("train_file, dev_file and test_file must name three different files")
        if self.layers == (0,):
            raise ValueError("layers must hold a layer above 0, to compare with the embedding")
        return self
