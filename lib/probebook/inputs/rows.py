"""Where the rows of a delimited file end, and whether their quotes are in order.

pyarrow accepts any quote and leaves empty rows uncounted, but an error must name the right row.
"""

import re
from collections.abc import Iterator

_QUOTED = '"[^"]*(?:""[^"]*)*"(?!")'


def split_rows(text: str, separator: str, quoted: bool = True) -> Iterator[tuple[int, str]]:
    """The rows that are not blank, numbered as in a spreadsheet."""
    sep = re.escape(separator)
    row = rf'((?:(?<![^{sep}\n]){_QUOTED}|[^"\n]+|")*)\n?' if quoted else r"(.*)\n?"
    for number, match in enumerate(re.finditer(row, text), 1):
        if not is_blank(match[1], separator):
            yield number, match[1]


def is_blank(row: str, separator: str) -> bool:
    """Whether all the cells of a row are empty."""
    return re.fullmatch(rf'(?:[\s{re.escape(separator)}]|"\s*")*', row) is not None


def is_well_quoted(row: str, separator: str) -> bool:
    """Whether each cell that opens with a quote closes with one, and doubles those between."""
    sep = re.escape(separator)
    cell = rf'(?:{_QUOTED}|(?!")[^{sep}]*)'
    return '"' not in row or re.fullmatch(f"{cell}(?:{sep}{cell})*", row) is not None


def unpadded(text: str, separator: str) -> str:
    """The text without the spaces at the start of each cell."""
    return re.sub(rf"(?<![^{re.escape(separator)}\n]) *({_QUOTED})?", r"\1", text)
