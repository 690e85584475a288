"""A file as lines of text, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import UserError

SAMPLE_BYTES = 1 << 22
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_OTHER_CONTAINERS = re.compile(rb"PK\x03\x04|PAR1|\x28\xb5\x2f\xfd|\xd0\xcf\x11\xe0|%PDF|.{257}ustar", re.DOTALL)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._open() as file:
                sample = file.read(SAMPLE_BYTES)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise self._unreadable(error) from error
        if _OTHER_CONTAINERS.match(sample):
            raise UserError(f"{path} is an archive or a binary format. Unpack it, or save it as CSV or JSON lines.")
        self.encoding = _encoding(sample)
        lines = io.StringIO(sample.decode(self.encoding, "replace"), newline=None).readlines()
        self.complete = len(sample) < SAMPLE_BYTES
        self.head = lines if self.complete else lines[:-1] or lines

    def lines(self) -> Iterator[str]:
        """Each line, ending in a plain newline. See `undecodable` for bytes that fit no character."""
        try:
            with io.TextIOWrapper(self._open(), self.encoding, "surrogateescape") as file:
                yield from file
        except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
            raise self._unreadable(error) from error

    def undecodable(self, text: str) -> str | None:
        if _UNDECODED.search(text):
            return f"it is not valid {self.encoding.removesuffix('-sig')}, unlike the file's start; save it as UTF-8"
        return None

    def _open(self) -> Any:
        with self.path.open("rb") as file:
            magic = file.read(8)
        opener = next((opener for start, opener in _DECOMPRESSORS.items() if magic.startswith(start)), open)
        return opener(self.path, "rb")

    def _unreadable(self, error: Exception) -> UserError:
        return UserError(f"{self.path} cannot be read: {getattr(error, 'strerror', None) or error}.")


def _encoding(sample: bytes) -> str:
    """A rule rather than a statistical detector, which can take a file full of emoji for a legacy encoding."""
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if sample.count(0) > len(sample) / 4:
        return "utf-16-le" if sample[1::2].count(0) > sample[::2].count(0) else "utf-16-be"
    text = sample.decode("utf-8", "surrogateescape")
    invalid = len(_UNDECODED.findall(text))
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return "cp1252" if 2 * invalid > beyond_ascii else "utf-8-sig"
