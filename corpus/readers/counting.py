"""A quick estimate of how many records some files hold, for a dry run."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...core.errors import UserError
from .archives import DECOMPRESSORS, READ_ERRORS
from .formats import detect_format
from .layout import FileLayout
from .source import Source

HEAD_BYTES, MAX_UNPACKED_BYTES = 1 << 20, 1 << 25
# A file that cannot be read from its start alone, such as a zip, is taken to be as dense as gzipped texts with ids.
BYTES_PER_RECORD = 80
_NEEDS_ITS_END = re.compile(rb"PK\x03\x04|PAR1|ARROW1|.{257}ustar", re.DOTALL)


def estimate_records(files: Iterable[Path], layout: FileLayout) -> int:
    """Count the records at the start of the largest file of each suffix, and take the others to be as dense."""
    sizes: dict[str, dict[Path, int]] = defaultdict(dict)
    for file in filter(Path.is_file, files):
        sizes[file.suffix][file] = file.stat().st_size
    return round(sum(sum(kind.values()) * _density(max(kind, key=kind.__getitem__), layout) for kind in sizes.values()))


def _density(file: Path, layout: FileLayout) -> float:
    """Return the records for each byte of the file."""
    with file.open("rb") as raw:
        head = raw.read(HEAD_BYTES)
    text, records = _unpacked(head), 0
    if not _NEEDS_ITS_END.match(text):
        with suppress(UserError):  # the text may end in the middle of a record
            source = Source(file, io.BytesIO(text[: text.rfind(b"\n") + 1] or text).read, replace(layout, repair=False))
            for _ in detect_format(source).read(source):
                records += 1
    return records / len(head) if records else 1 / BYTES_PER_RECORD


def _unpacked(head: bytes) -> bytes:
    """Return as much as can be decompressed of a file's start."""
    if not (decompress := next((each for magic, each in DECOMPRESSORS.items() if re.match(magic, head)), None)):
        return head
    text = bytearray()
    with suppress(*READ_ERRORS), decompress(io.BytesIO(head)) as stream:
        while len(text) < MAX_UNPACKED_BYTES and (chunk := stream.read(1 << 14)):
            text += chunk
    return bytes(text)
