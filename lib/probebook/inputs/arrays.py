"""Lists, data frames, tensors and sparse matrices, as checked numpy arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from probebook.inputs.limits import check_shape
from probebook.inputs.places import Place, shown


@dataclass(frozen=True)
class Column:
    """One plain Python value an example, ``None`` where it is missing."""

    values: list[Any]
    place: Place


def column(values: Any, place: Place) -> Column:
    """``values``, which must have one entry an example."""
    if isinstance(values, list | tuple):
        entries = [_plain(value) for value in values]
    else:
        array: np.ndarray = np.ma.asarray(_untensored(values), dtype=object)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
            raise place.error(f"there must be one entry an example, not the shape {array.shape}.")
        entries = [_plain(value) for value in array.ravel().tolist()]
    return Column(entries, place)


def features(Z: Any, place: Place) -> np.ndarray:
    """``Z`` as finite floats of shape (n, layers, d). Float arrays are not copied."""
    if hasattr(Z, "shape"):
        check_shape(tuple(Z.shape), place)
    Z = Z.toarray() if sparse.issparse(Z) else _untensored(Z)
    if np.ma.is_masked(Z):
        Z = Z.astype(float).filled(np.nan)
    try:
        array = np.asarray(Z)
    except (TypeError, ValueError, RuntimeError) as error:
        raise place.error("it must be one array of numbers, with rows of equal length.") from error
    check_shape(array.shape, place)
    if array.dtype.kind not in "biufOUS":
        raise place.error(f"features must be real numbers, not {array.dtype}.")
    given = array
    if array.dtype.kind in "OUS":
        array = pd.to_numeric(array.astype(object).ravel(), errors="coerce").reshape(array.shape)
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    array = array.astype(np.float32 if narrow else np.float64, copy=False)
    if not np.isfinite([array.min(), array.max()]).all():
        at = np.unravel_index(np.isfinite(array).argmin(), array.shape)
        name = shown(Z.columns[at[-1]]) if isinstance(Z, pd.DataFrame) else at[-1]
        where = f"feature {name}" + (f" of layer {at[1]}" if array.ndim == 3 else "")
        value = shown(given.item(at))
        raise place.error(f"{where} is {value}, not a finite number.", int(at[0]))
    return array if array.ndim == 3 else array[:, None, :]


def _untensored(values: Any) -> Any:
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu().to_dense()
    # numpy has no bfloat16.
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).numpy()


def _plain(value: Any) -> Any:
    if not isinstance(value, str | int) and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list) and len(value) == 1:
        return _plain(value[0])
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return str.__str__(value) if value.strip() else None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if pd.isna(value) is True else value
