"""Say why a model could not be had, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError, RevisionNotFoundError

_USE_A_FOLDER = (
    "put config.json, the weights and the tokenizer's or image processor's files in a folder and "
    "give that folder as the model."
)


class ModelError(OSError):
    """A model could not be had, or cannot be used."""


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn a failure to load into a ``ModelError``, with advice that fits its cause."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:  # The hub, its HTTP client and the parsers share no narrower class.
        local = Path(name).is_dir()
        tried = "that folder" if local else "a local folder, then the Hugging Face Hub"
        message = f"Could not load model {name!r}. Tried {tried}: {error}\n{_advice(error)}"
        raise ModelError(message) from error


def _advice(error: BaseException | None) -> str:
    while error is not None:  # transformers wraps the hub's errors in a plain OSError.
        if isinstance(error, GatedRepoError):
            return "The model is gated. Ask for access on its page, then run `hf auth login`."
        if isinstance(error, RevisionNotFoundError):
            return "Check the revision: it must be one of the model's branches, tags or commits."
        # The hub's versions use different HTTP clients, which agree on this class's name.
        broke_off = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
        if broke_off or isinstance(error, LocalEntryNotFoundError | ConnectionError | TimeoutError):
            return f"The Hub could not be reached. Check the connection, or {_USE_A_FOLDER}"
        if isinstance(error, ImportError):
            return "Install the package that this model needs."
        error = error.__cause__
    return f"Check the name, or {_USE_A_FOLDER}"
