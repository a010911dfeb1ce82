"""The parameters of a scan."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from probebook.auditing.settings import Name, Names
from probebook.settings import Listed, Scheduler, Seed, Settings


class ScanSettings(Settings):
    """Each means what it means for an audit, but there may be several labels and models."""

    chapter: ClassVar[str] = "scan"

    file: Path | None = Field(None, exclude=True)
    """[Features, texts, words or images](audit-input.md); without it, the worked example."""
    label: Names = ()
    """The columns of labels, as `a,b,c`."""
    task: Literal["classification", "regression"] | None = None
    """`classification` or `regression`. By default a label with fractions is continuous."""
    text: Name | None = None
    """The column of texts or [conversations](chats.md). It needs a `model`."""
    image: Name | None = None
    """The column of paths to images. It needs a `model`."""
    group: Name | None = None
    """The column of groups, whose rows stay on one side of every split."""
    split: Name | None = None
    """The column with your own split."""
    ignore: Names = ()
    """Columns that are no features."""
    model: Names = ()
    """A Hugging Face name or a folder, or several, as `a,b`."""
    site: Literal["residual", "attention", "mlp", "heads"] = "residual"
    """The `residual` stream, the output of `attention` or `mlp`, or each of the `heads`."""
    layers: Annotated[tuple[int, ...], Listed, Field(min_length=1)] | None = None
    """The layers to scan, such as `4,6`; all by default. Negative ones count from the end."""
    tokens: Name | None = None
    """A role, such as `assistant`: only the content of its messages is pooled."""
    span: Name | None = None
    """The column with a [span](chats.md#a-span-at-another-site) of each text, which is pooled."""
    pooling: Literal["mean", "max", "first", "last"] | None = None
    """`mean`, `max`, `first` or `last`. By default texts take `mean`, and images a class token."""
    max_length: PositiveInt | None = None
    """Tokens read from each text: 256 by default, or the model's limit."""
    truncation_side: Literal["right", "left"] = "right"
    """`right` keeps a longer text's beginning, and `left` its end: the default for `last`."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """`bfloat16` is [faster](speed.md) on processors that have it; the others use `float32`."""
    revision: Name | None = None
    """A commit, branch or tag of a model on the Hub, such as a training checkpoint."""
    seed: Seed = 0
    """For the folds."""
    device: str = Field("auto", exclude=True)
    """`auto` (CUDA, else MPS, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`."""
    batch_size: PositiveInt | None = Field(None, exclude=True)
    """The most texts in one forward pass. By default it is chosen for the device."""
    scheduler: Scheduler = Field(None, exclude=True)
    """The address of a [Dask scheduler](cluster.md), whose workers then run the models."""

    def options(self) -> dict[str, Any]:
        """What the chapter gives ``scan_file`` beside the file. It saves even unasked."""
        given = {name: getattr(self, name) for name in self.model_fields_set - {"file"}}
        return {"out_dir": Path("out", self.chapter)} | given

    def single_labels(self) -> list[str]:
        """Each label as it is given alone. Beside an array, ``labels.csv:a,b`` names one file."""
        if not self.label or self.file is None or self.file.suffix.lower() != ".npy":
            return list(self.label)
        first, *others = self.label
        file, colon, _ = first.rpartition(":")
        return [first, *(file + colon + name for name in others)]

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: dict[str, Any]) -> dict[str, Any]:
        label, model = values.get("label"), values.get("model")
        if isinstance(label, str):
            values = values | {"label": [name.strip() for name in label.split(",")]}
        # Only a folder's name can hold a comma.
        if isinstance(model, str) and not Path(model).expanduser().is_dir():
            values = values | {"model": [name.strip() for name in model.split(",")]}
        return {"truncation_side": "left"} | values if values.get("pooling") == "last" else values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("text", "image", "tokens", "span", "pooling", "max_length", "revision"):
            if getattr(self, name) and not self.model:
                raise ValueError(f"{name} needs a model")
        if self.site != "residual" and not self.model:
            raise ValueError("site needs a model")
        for name in ("label", "group", "split", "ignore", "model") if self.file is None else ():
            if getattr(self, name):
                raise ValueError(f"{name} needs a file")
        if self.tokens and self.span:
            raise ValueError("tokens and span both pick a part of each text: give one of them")
        if len(set(self.model)) < len(self.model):
            raise ValueError("model names a model twice")
        return self
