"""Parquet files, as tables."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from probebook.inputs.limits import MAX_UNPACKED_BYTES, at_most, check_table
from probebook.inputs.places import InputError, Place
from probebook.inputs.table import Table, tidy_names


def read_parquet(path: Path) -> Table:
    """The table in a file, if its metadata is within the limits. Rows count from 1."""
    place = Place(str(path))
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            about = file.metadata
            check_table(about.num_rows, about.num_columns, place)
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            at_most(size, MAX_UNPACKED_BYTES, "bytes", place)
            names = tidy_names(file.schema_arrow.names, place)
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            table = file.read()
            table.validate(full=True)
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise place.error("it is cut short, damaged or not Parquet; save it again.") from error
    return Table(
        dict(zip(names, map(_plain, table.columns), strict=True)),
        Place(str(path), "row", range(1, len(table) + 1)),
        index=tuple(name for name in names if name in index),
    )


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column
