"""Reading a user's file, by its extension."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from probebook.inputs.columns import table_examples
from probebook.inputs.delimited import read_delimited
from probebook.inputs.examples import Examples
from probebook.inputs.jsonl import read_jsonl
from probebook.inputs.labels import folded
from probebook.inputs.npz import npz_examples
from probebook.inputs.parquet import read_parquet
from probebook.inputs.places import Place
from probebook.inputs.roles import USUAL_NAMES, Request

_SAVEZ = "save the arrays with numpy.savez(file, Z=Z, y=y)"
_REFUSALS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "workbooks are not read; save the sheet as CSV."),
    **dict.fromkeys(
        (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
        f"pickles can run code, so they are never opened; {_SAVEZ}.",
    ),
    ".npy": f"one array cannot hold both features and labels; {_SAVEZ}.",
}


def read_examples(
    path: str | Path,
    label: str | None = None,
    text: str | None = None,
    group: str | None = None,
    split: str | None = None,
    ignore: Iterable[str] = (),
) -> Examples:
    """The examples in a .npz, CSV, TSV, JSON Lines or Parquet file. The rest name its columns."""
    path = Path(path)
    named = {"label": label, "text": text, "group": group, "split": split}
    request = Request(
        {role: name for role, name in named.items() if name is not None},
        (ignore,) if isinstance(ignore, str) else tuple(ignore),
    )
    place = Place(str(path))
    try:
        if not path.is_file():
            problem = "it is a folder; name a file" if path.is_dir() else "there is no such file"
            raise place.error(f"{problem}.")
        with path.open("rb") as stream:
            if not stream.peek(1):
                raise place.error("the file is empty.")
            examples = _read(path, request, place)
            return replace(examples, digest=hashlib.file_digest(stream, "sha256").hexdigest())
    except OSError as error:
        raise place.error(f"it cannot be read ({error.strerror}).") from error


def _read(path: Path, request: Request, place: Place) -> Examples:
    notes: list[str] = []
    match path.suffix.lower():
        case ".npz":
            return npz_examples(path, request, notes)
        case ".csv" | ".tsv" | ".txt":
            label = request.named.get("label")
            labels = USUAL_NAMES["label"] if label is None else (folded(label),)
            table = read_delimited(path, labels, notes)
        case ".jsonl" | ".ndjson":
            table = read_jsonl(path, notes)
        case ".parquet" | ".pq":
            table = read_parquet(path)
        case suffix:
            unknown = "the name must end in .npz, .csv, .tsv, .jsonl or .parquet."
            raise place.error(_REFUSALS.get(suffix, unknown))
    return table_examples(table, request, notes)
