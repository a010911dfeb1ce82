"""Tell a model that has changed since a run from a run that is wrong."""

from typing import TYPE_CHECKING

from probebook.storage.provenance import provenance
from probebook.storage.runs import Run
from probebook_book.runner.checking.findings import Unavailable

if TYPE_CHECKING:
    from probebook.backbones.text_model import TextModel


def skip_if_another_model(run: Run, model: "TextModel") -> None:
    """Where the weights differ for a known reason, their predictions would prove nothing."""
    if model.revision != (revision := run.config["model"]["revision"]):
        raise Unavailable(
            f"{model.name} is at revision {model.revision[:12]} and has other weights than "
            f"{revision[:12]}, which the run used."
        )
    for package in ("torch", "transformers") if model.random_seed is not None else ():
        theirs, ours = (each["versions"][package] for each in (run.config, provenance()))
        if str(theirs).partition("+")[0] != str(ours).partition("+")[0]:
            raise Unavailable(
                f"Seed {model.random_seed} draws other weights under {package} {ours} than under "
                f"{theirs}, which the run used. Install that version."
            )
