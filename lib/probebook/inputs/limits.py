"""How much data the audit takes."""

from probebook.inputs.places import Place

MAX_EXAMPLES = 200_000
MAX_LAYERS = 100
MAX_FEATURES = 16_384
MAX_VALUES = 500_000_000
MAX_CLASSES = 100
MAX_TARGETS = 100
MAX_TEXT_BYTES = 500_000_000
MAX_LINES = 25_000_000
# Python needs about 1,000 bytes for a treebank's word, 300 for a JSON object and 40 for a number.
MAX_TREEBANK_LINES = 2_000_000
MAX_JSON_OBJECTS = 2_000_000
MAX_JSON_COMMAS = 25_000_000
MAX_UNPACKED_BYTES = 5_000_000_000
MIN_PER_CLASS = 5
MIN_FOR_REGRESSION = 10
# Room for labels, ids and the like, before it is known which columns are features.
_OTHER_COLUMNS = 32


def at_most(count: int, limit: int, what: str, place: Place) -> None:
    """Refuse a count beyond its limit."""
    if count > limit:
        raise place.error(f"{count:,} {what} are over the limit of {limit:,}; use a subset.")


def check_shape(shape: tuple[int, ...], place: Place) -> None:
    """Require features of shape (n, d) or (n, layers, d), within the limits."""
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise place.error(f"the shape must be (n, d) or (n, layers, d), not {shape}.")
    layers = shape[1] if len(shape) == 3 else 1
    at_most(shape[0], MAX_EXAMPLES, "examples", place)
    at_most(layers, MAX_LAYERS, "layers", place)
    at_most(shape[-1], MAX_FEATURES, "features", place)
    at_most(shape[0] * layers * shape[-1], MAX_VALUES, "values", place)


def check_table(rows: int, columns: int, place: Place) -> None:
    """Refuse a table that is too large, also one that has been read only up to ``rows``."""
    if rows > MAX_EXAMPLES:
        raise place.error(f"there are more examples than the limit of {MAX_EXAMPLES:,}.")
    if columns - _OTHER_COLUMNS > MAX_FEATURES:
        raise place.error(f"{columns:,} columns are over the limit of {MAX_FEATURES:,} features.")
    if rows * (columns - _OTHER_COLUMNS) > MAX_VALUES:
        raise place.error(f"there are more values than the limit of {MAX_VALUES:,}.")
