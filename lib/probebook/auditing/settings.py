"""The parameters of an audit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from probebook.settings import Listed, Scheduler, Seed, Settings
from probebook.storage.runs import check_inputs_stay, check_replaceable


def _name(value: object) -> object:
    """papermill turns a column called 3 into a number."""
    return str(value) if isinstance(value, int) else value


def _joined(value: object) -> object:
    """Several targets may come as a list."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


Name = Annotated[str, BeforeValidator(_name), Field(min_length=1)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)
]
Margin = Annotated[float, Field(gt=0, lt=0.5)]
AFTERWARDS = {"out_dir", "apply_to", "compare_with"}  # what the chapter does with a finished audit


class AuditSettings(Settings):
    """Without a ``file`` the chapter audits its worked example, which ``quick`` makes smaller."""

    chapter: ClassVar[str] = "audit"

    profile: Literal["published", "quick"] = Field("published", exclude=True)
    """`quick` makes the worked example smaller."""
    file: Path | None = Field(None, exclude=True)
    """[Features, texts, words or images](audit-input.md); without it, the worked example."""
    test: Path | None = Field(None, exclude=True)
    """A second file, on which the probes are [scored too](audit-tasks.md#test-on-other-data)."""
    task: Literal["classification", "regression"] = "classification"
    """`classification`, or `regression` for continuous targets."""
    label: Annotated[Name, BeforeValidator(_joined)] | None = None
    """The [column](audit-input.md#columns) of labels. Several targets are written `a,b`."""
    text: Name | None = None
    """The column of texts. It needs a `model`."""
    image: Name | None = None
    """The column of paths to images. It needs a `model`."""
    group: Name | None = None
    """The column of groups, whose rows stay on one side of every split."""
    control: Name | None = None
    """The column of types for the control tasks; by default the groups, or a treebank's forms."""
    split: Name | None = None
    """The column with your own split."""
    ignore: Names = ()
    """Columns that are no features."""
    model: Name | None = None
    """A Hugging Face name or a folder, with safetensors weights. Its own code is never run."""
    layers: Annotated[tuple[int, ...], Listed, Field(min_length=1)] | None = None
    """The layers to audit, such as `4,6`; all by default. Negative ones count from the end."""
    max_length: PositiveInt | None = None
    """Tokens read from each text: 256 by default, or the model's limit."""
    pooling: Literal["mean", "max", "first", "last"] = "mean"
    """`mean`, `max`, `first`, or `last`, which suits decoders. Images use their class token."""
    truncation_side: Literal["right", "left"] = "right"
    """`right` keeps a longer text's beginning, and `left` its end: the default for `last`."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """`bfloat16` is [faster](speed.md) on processors that have it; the others use `float32`."""
    revision: Name | None = None
    """A commit, branch or tag of a model on the Hub, such as a training checkpoint."""
    margin: Margin = 0.02
    """A line is enough if the nonlinear gain, in balanced accuracy or R², is shown to be less."""
    seed: Seed = 0
    """For the folds, the heads, the permutations and the random weights."""
    device: str = Field("auto", exclude=True)
    """`auto` (CUDA, else MPS, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`."""
    batch_size: PositiveInt = Field(8, exclude=True)
    """The most texts in one forward pass."""
    scheduler: Scheduler = Field(None, exclude=True)
    """The address of a [Dask scheduler](cluster.md); without one, all work is done here."""
    apply_to: Path | None = Field(None, exclude=True)
    """A file that the best layer's linear probe then labels, as `applied.csv`."""
    compare_with: Path | None = Field(None, exclude=True)
    """The folder of another audit of the same examples, which this one is then compared with."""

    @property
    def continuous(self) -> bool:
        """Whether the labels are continuous targets."""
        return self.task == "regression"

    @model_validator(mode="before")
    @classmethod
    def _last_token_keeps_the_end(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"truncation_side": "left"} | values if values.get("pooling") == "last" else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("text", "image"):
            if getattr(self, name) and self.model is None:
                raise ValueError(f"{name} and model go together: name the column and its model")
        roles = ("label", "text", "image", "group", "control", "split")
        columns = [name for name in roles if getattr(self, name)]
        if columns and self.file is None:
            raise ValueError(f"{columns[0]} names a column, so it needs a file")
        if self.file is None and (self.model or self.test):
            raise ValueError(f"{'model' if self.model else 'test'} needs a file")
        for name in ("apply_to", "compare_with"):  # They come last, so a slip would cost the audit.
            if (path := getattr(self, name)) and not path.expanduser().exists():
                raise ValueError(f"{name} names {path}, which does not exist")
        return self

    @classmethod
    def _fill(cls, values: dict[str, Any]) -> Self:
        settings = cls(**values)
        if settings.out_dir:
            settings._check_destination()
        return settings

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Unlike ``audit_file``, the chapter saves a file's audit even without ``out_dir``."""
        settings = super().from_notebook(namespace)
        if settings.file and not settings.out_dir:
            settings._check_destination()
        return settings

    def _check_destination(self) -> None:
        check_replaceable(self.destination(), self.chapter)
        inputs = self.file, self.test, self.apply_to, self.compare_with
        check_inputs_stay(self.destination(), inputs)

    def options(self) -> dict[str, Any]:
        """Those that were given and that ``audit_file`` takes beside its file."""
        return {name: getattr(self, name) for name in self.model_fields_set - AFTERWARDS - {"file"}}

    def destination(self) -> Path:
        """Where results go: ``out_dir``, or else ``out/audit``."""
        return self.out_dir or Path("out", self.chapter)
