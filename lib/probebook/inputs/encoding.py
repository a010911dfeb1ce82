"""Text files in the encodings that editors and spreadsheets write, packed or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import chardet
import pyarrow as pa

from probebook.inputs.limits import (
    MAX_LINES,
    MAX_TEXT_BYTES,
    MAX_TREEBANK_LINES,
    at_most,
    count_pieces,
)
from probebook.inputs.places import Place

_BLOCK_BYTES = 2**25
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_UNICODE += ["utf-32", "utf-32-le", "utf-32-be"]
_CODE_PAGES = {
    "cp1252": "Windows-1252 (Western European)",
    "cp1250": "Windows-1250 (Central European)",
    "cp1251": "Windows-1251 (Cyrillic)",
    "gb18030": "GB18030 (Chinese, with GBK)",
    "cp932": "Shift JIS (Japanese)",
}


class TextFile:
    """A file that is checked in one pass, without being held, and can then be read line by line.

    Unless it is ``streamed``, it must lie within the limits, and is one piece.
    """

    def __init__(self, path: Path, notes: list[str], streamed: bool = False) -> None:
        self.path, self.place, self.streamed = path, Place(str(path), "line"), streamed
        self.encoding, self.size, self.line_count, self.commas = "ascii", 0, 0, 0
        if not streamed:
            at_most(path.stat().st_size, MAX_TEXT_BYTES, "bytes", self.place)
        most = MAX_TREEBANK_LINES if ".conllu" in path.name.lower() else MAX_LINES
        try:
            for text in self._decoded():
                self.line_count += text.count("\n")
                self.commas += text.count(",")
                if not streamed and self.size > MAX_TEXT_BYTES:
                    problem = f"unpacked, it is over the limit of {MAX_TEXT_BYTES:,} bytes"
                    raise self.place.error(f"{problem}; use a subset.")
                if not streamed and self.line_count > most:
                    raise self.place.error(f"it has more lines than the limit of {most:,}.")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.place.error("it is cut short, damaged or not packed with gzip.") from error
        except UnicodeDecodeError as error:
            line = self.line_count + error.object[: error.start].count(b"\n") + 1
            problem = "the text is cut short, damaged or in an unknown encoding; save it as UTF-8."
            raise self.place.error(problem, line) from error
        if not self.size:
            raise self.place.error("the file is empty.")
        if self.encoding in _CODE_PAGES:
            notes.append(
                f"The file is not UTF-8, and is read as {_CODE_PAGES[self.encoding]}. "
                "If that is wrong, save it as UTF-8."
            )
        self.pieces = count_pieces(self.line_count, self.size) if streamed else 1

    def open(self, newline: str | None = None) -> TextIO:
        """The text, by default with every kind of line end read as a line feed."""
        return io.TextIOWrapper(self._bytes(), self.encoding, newline=newline)

    def read(self) -> str:
        """The whole text."""
        with self.open() as stream:
            return stream.read()

    def ends_piece(self, first: int, line: int) -> bool:
        """Whether a piece that began after line ``first`` ends here. The last is never short."""
        length = self.line_count // self.pieces
        return self.pieces > 1 and line - first >= length and self.line_count - line > length / 2

    def _bytes(self) -> Any:
        if (suffix := self.path.suffix.lower()) == ".zst":
            return io.BufferedReader(pa.CompressedInputStream(self.path.open("rb"), "zstd"))
        return gzip.open(self.path) if suffix == ".gz" else self.path.open("rb")

    def _decoded(self) -> Iterator[str]:
        """The text in blocks. The first that is not ASCII settles the encoding."""
        decoder = None
        with self._bytes() as stream:
            while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
                if decoder is None or (self.encoding == "ascii" and not block.isascii()):
                    self.encoding = _detect(block, self.place)
                    letters = codecs.getincrementaldecoder(self.encoding)()
                    decoder = io.IncrementalNewlineDecoder(letters, translate=True)
                self.size += len(block)
                yield decoder.decode(block)
        if decoder is not None:
            yield decoder.decode(b"", final=True)


def _detect(content: bytes, place: Place) -> str:
    encoding = chardet.detect(
        content,
        max_bytes=len(content),
        include_encodings=[*_UNICODE, *_CODE_PAGES],
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise place.error("it is not a text file in a known encoding; export it again as UTF-8.")
    return encoding
