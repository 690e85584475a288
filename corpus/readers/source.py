"""A file as lines of text, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.errors import UserError

SAMPLE_BYTES = 1 << 22
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError, tarfile.TarError)
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    """A file on disk or, with `content`, a member of an archive that `path` only names."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.content = path, content
        with self.opened() as file:
            self.sample: bytes = file.read(SAMPLE_BYTES)

    @cached_property
    def encoding(self) -> str:
        return _encoding(self.sample)

    @cached_property
    def head(self) -> list[str]:
        """The whole lines of the sample."""
        lines = io.StringIO(self.sample.decode(self.encoding, "replace"), newline=None).readlines()
        return lines if len(self.sample) < SAMPLE_BYTES else lines[:-1] or lines

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The bytes, decompressed."""
        try:
            with self.path.open("rb") if self.content is None else io.BytesIO(self.content) as raw:
                magic = raw.read(8)
                raw.seek(0)
                opener = next((opener for start, opener in _DECOMPRESSORS.items() if magic.startswith(start)), None)
                yield opener(raw) if opener else raw
        except READ_ERRORS as error:
            raise UserError(f"{self.path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error

    def lines(self) -> Iterator[str]:
        """Each line, ending in a plain newline. See `undecodable` for bytes that fit no character."""
        with self.opened() as file, io.TextIOWrapper(file, self.encoding, "surrogateescape") as text:
            yield from text

    def text(self) -> str:
        lines = list(self.lines())
        for number, line in enumerate(lines, 1):
            if reason := self.undecodable(line):
                raise UserError(f"{self.path}, line {number}: {reason}.")
        return "".join(lines)

    def undecodable(self, text: str) -> str | None:
        if _UNDECODED.search(text):
            return f"it is not valid {self.encoding.removesuffix('-sig')}, unlike the file's start; save it as UTF-8"
        return None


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
