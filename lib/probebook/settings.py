"""Turn what people type into checked settings."""

import ast
import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from probebook.inputs.places import SettingsError
from probebook.storage.runs import check_destination

_OWN_DATA = "This chapter keeps its data set. For your own data, use `probebook audit FILE`."


def _split(value: object) -> object:
    if isinstance(value, str):
        return [] if value.lower() == "none" else re.findall(r"""[^\s,\[\]()'"]+""", value)
    return list(value) if isinstance(value, Iterable) else [value]


def _reachable(address: str | None) -> str | None:
    if address is not None:
        from probebook.parallel import connect  # Other settings are checked without NumPy.

        with connect(address):  # Better to fail now than after an hour of training.
            pass
    return address


Scheduler = Annotated[str | None, Field(min_length=1), AfterValidator(_reachable)]
# A list may be typed as `1,2`, `[1, 2]` or `1`; its order and its repeats carry no meaning.
Listed = BeforeValidator(_split)
Sorted = AfterValidator(lambda values: tuple(sorted(set(values))))
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]


def suggestion(word: object, known: Iterable[str]) -> str:
    """The likely meaning of a misspelt ``word``, or else all that it could be."""
    options = list(known)
    close = difflib.get_close_matches(str(word).lower().replace("-", "_"), options, 1, 0.5)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(options)}."


class Settings(BaseModel):
    """What every chapter takes. A field with ``exclude=True`` has no effect on results.

    The guide's table of parameters is made from the fields' docstrings, which are Markdown.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    out_dir: Path | None = Field(None, exclude=True)
    """Where results go. Without it, what had to be computed goes to `out/CHAPTER`."""

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        """Check ``given``, in which ``None`` means "as the profile says"."""
        for name in given:
            if name not in cls.model_fields:
                own_data = name in ("file", "data", "text", "texts", "label", "labels")
                elsewhere = own_data and not {"file", "train_file"} & cls.model_fields.keys()
                hint = _OWN_DATA if elsewhere else suggestion(name, cls.model_fields)
                raise SettingsError(f"Unknown parameter {name!r}. {hint}")
        # Arrays, series and NumPy's numbers become Python's own.
        plain = {
            name: each.tolist() if hasattr(each, "tolist") else each for name, each in given.items()
        }
        values = {name: value for name, value in plain.items() if value not in (None, "None")}
        try:
            settings = cls._fill(values)
        except ValidationError as error:
            raise SettingsError(_explain(error.errors()[0])) from None
        if settings.out_dir is not None:
            check_destination(settings.out_dir)
        return settings

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Read a notebook's ``globals()``.

        papermill only warns of a name it does not know, so the names are taken from the last cell
        that began with ``# Parameters``: the one it injected, or else the notebook's own.
        """
        cells = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters")]
        nodes = ast.walk(ast.parse(cells[-1] if cells else ""))
        names = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        return cls.parse({name: namespace.get(name) for name in (*names, *cls.model_fields)})

    @classmethod
    def _fill(cls, values: dict[str, Any]) -> Self:
        return cls(**values)

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_values(cls, value: object, info: ValidationInfo) -> object:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("true and false mean nothing here")
        return value

    @field_validator("out_dir", mode="before")
    @classmethod
    def _folder(cls, value: object) -> Path:
        if not str(value).strip():
            raise ValueError("it must name a folder")
        return Path(str(value)).expanduser()


def _explain(problem: Any) -> str:
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if problem["type"] == "literal_error":
        hint = suggestion(problem["input"], re.findall(r"'([^']+)'", problem["ctx"]["expected"]))
        return f"Parameter {problem['loc'][0]} cannot be {problem['input']!r}. {hint}"
    if problem["loc"]:
        reason = reason[0].lower() + reason[1:]
        return f"Parameter {problem['loc'][0]} cannot be {problem['input']!r}: {reason}."
    return f"Parameter {reason}."
