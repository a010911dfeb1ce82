"""Text files in the encodings that editors and spreadsheets write."""

import codecs
import io
from pathlib import Path

from probebook.inputs.limits import MAX_TEXT_BYTES, at_most
from probebook.inputs.places import Place

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Zip and Excel, old Excel, gzip, Parquet, numpy and pickle.
_BINARY = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15", b"\x93NUMPY", b"\x80\4")


def open_text(path: Path, notes: list[str]) -> io.TextIOWrapper:
    """The file's text, with every kind of line end read as a line feed."""
    place = Place(str(path), "line")
    at_most(path.stat().st_size, MAX_TEXT_BYTES, "bytes", place)
    content = path.read_bytes()
    if content.startswith(_BINARY):
        raise place.error("it is not a text file, whatever its name says; export it again.")
    encoding = _encoding(content, notes)
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        problem = "the text is cut short, damaged or in an unknown encoding; save it as UTF-8."
        raise place.error(problem, line) from error
    return io.TextIOWrapper(io.BytesIO(content), encoding)


def _encoding(content: bytes, notes: list[str]) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    even, odd = content[0:256:2].count(0), content[1:256:2].count(0)
    if abs(even - odd) > len(content[:256]) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    if content.isascii():
        return "utf-8"
    # UTF-8 with a few damaged bytes would pass for Windows-1252, with all its accents garbled.
    text = content.decode(errors="ignore")
    damaged = len(content) - len(text.encode())
    if damaged <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    notes.append("The file is not UTF-8, so it is read as Windows-1252.")
    return "cp1252"
