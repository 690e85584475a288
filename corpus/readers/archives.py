"""Finds the files inside folders, archives and compressed streams. Nothing is extracted to disk."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from ...core.errors import UserError, lack_of_space
from ...core.files import visible_files
from . import limits
from .layout import DEFAULT_LAYOUT, FileLayout
from .source import Source

ZIP = b"PK\x03\x04"
# zipfile raises RuntimeError for a password and for a method that it lacks.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError)
# A personal Twitter archive also holds private messages, likes and pictures.
_PERSONAL_ARCHIVE_TWEETS = re.compile(r"(^|/)data/(tweets?(-part\d+)?|js/tweets/\d{4}_\d\d)\.js$")
NOT_DATA = re.compile(r"(^|/)(\.[^/]*$|__MACOSX/|(readme|licen[cs]e|l[eé]eme)(\.\w+)?$)", re.IGNORECASE)


class Member(NamedTuple):
    path: Path  # only a name for messages
    content: IO[bytes]
    sibling: Callable[[str], Iterable["Member"]] = lambda name: ()


def _zstd(file: IO[bytes]) -> Any:
    import pyarrow  # unlike the zstandard package, it notices a file that was cut short

    return pyarrow.CompressedInputStream(file, "zstd")


DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": _zstd,
}


def data_files(path: Path) -> list[Path]:
    """Return the file itself, or the files of a folder that hold records."""
    files = visible_files(path)
    return [file for file in files if _PERSONAL_ARCHIVE_TWEETS.search(file.as_posix())] or files


def open_sources(file: Path, layout: FileLayout = DEFAULT_LAYOUT) -> Iterator[Source]:
    """Yield the file, or each file inside it. A source must be read before the next one is requested."""
    with _read_errors(file):
        raw = file.open("rb")
    with raw:
        yield from Unpacker(file, raw, layout).sources()


class Unpacker:
    """Streams the sources inside one file, through nested archives, and enforces the limits on unpacking."""

    def __init__(self, file: Path, raw: IO[bytes], layout: FileLayout) -> None:
        self.file, self.raw, self.layout = file, raw, layout
        self.packed = file.stat().st_size if file.is_file() else float("inf")  # a pipe has no size
        self.unpacked = [0] * limits.ARCHIVE_DEPTH  # bytes, by layer
        self.lines = [0] * limits.ARCHIVE_DEPTH

    def sources(self) -> Iterator[Source]:
        source = Source(self.file, self.raw.read, self.layout, on_disk=self.file.is_file())
        source.sibling = self._folder_sibling
        return self._unpack(source, 0)

    def _folder_sibling(self, name: str) -> Iterable[Source]:
        return open_sources(file, self.layout) if (file := self.file.with_name(name)).is_file() else ()

    def _unpack(self, source: Source, layer: int) -> Iterator[Source]:
        members = self._members(source)
        if members is None:
            yield source
            return
        if layer == limits.ARCHIVE_DEPTH:
            raise UserError(f"{source.path} is packed in more than the limit of {layer} layers. Unpack it first.")
        with _read_errors(source.path):
            for member in members:
                yield from self._unpack(self._open_member(member, layer), layer + 1)

    def _open_member(self, member: Member, layer: int) -> Source:
        source = Source(member.path, self._limited_reader(member.path, member.content, layer), self.layout)
        source.file = self.file
        source.sibling = lambda name: (self._open_member(other, layer) for other in member.sibling(name))
        return source

    def _members(self, source: Source) -> Iterator[Member] | None:
        if source.sample[257:262] == b"ustar":
            return _tar_members(source)
        if source.sample.startswith(ZIP) and not is_workbook(source):
            return _zip_members(source)
        for magic, decompress in DECOMPRESSORS.items():
            if re.match(magic, source.sample):
                return iter([Member(source.path, decompress(source.binary()))])
        return None

    def _limited_reader(self, path: Path, stream: IO[bytes], layer: int) -> Callable[[int], bytes]:
        def read(size: int) -> bytes:
            with _read_errors(path):
                chunk = stream.read(size)
            self.unpacked[layer] += len(chunk)
            check_compression_ratio(self.file, self.packed, self.unpacked[layer])
            self.lines[layer] += chunk.count(b"\n") + chunk.count(b"\r\r")
            if self.lines[layer] > max(limits.EXEMPT_LINES, limits.LINES_PER_BYTE * self.packed):
                raise UserError(
                    f"{self.file} unpacks to more than the limit of {limits.LINES_PER_BYTE} lines for each of its "
                    "bytes. If you trust it, unpack it first."
                )
            return chunk

        return read


def max_unpacked_bytes(packed: float) -> float:
    return max(limits.RATIO_EXEMPT_BYTES, limits.COMPRESSION_RATIO * packed)


def check_compression_ratio(path: Path, packed: float, unpacked: int) -> None:
    if unpacked > max_unpacked_bytes(packed):
        raise UserError(
            f"{path} unpacks to more than the limit of {limits.COMPRESSION_RATIO} times its size. "
            "If you trust it, save it unpacked."
        )


def is_workbook(source: Source) -> bool:
    """Return whether a zip is an xlsx file, by its name or its first member's, which follows a 30-byte header."""
    office = re.match(rb"\[Content_Types\]\.xml|_rels/|docProps/|xl/", source.sample[30:60])
    return source.sample.startswith(ZIP) and (bool(office) or source.path.suffix.lower() == ".xlsx")


def _tar_members(source: Source) -> Iterator[Member]:
    with tarfile.open(fileobj=source.binary(), mode="r|") as archive:
        for member in archive:
            if member.isfile() and not NOT_DATA.search(member.name) and (content := archive.extractfile(member)):
                yield Member(source.path / member.name.lstrip("/"), content)


def _zip_members(source: Source) -> Iterator[Member]:
    with source.seekable() as file, zipfile.ZipFile(file) as archive:
        entries = [each for each in archive.infolist() if not each.is_dir() and not NOT_DATA.search(each.filename)]
        by_path = {Path(entry.filename): entry for entry in entries}
        if Path("mimetype") in by_path:
            raise UserError(f"{source.path} is an OpenDocument file. Save it as xlsx or CSV.")
        tweets = [entry for entry in entries if _PERSONAL_ARCHIVE_TWEETS.search(entry.filename)]
        for entry in tweets or entries:
            yield from _zip_member(source.path, archive, by_path, entry)


def _zip_member(
    path: Path, archive: zipfile.ZipFile, by_path: dict[Path, zipfile.ZipInfo], entry: zipfile.ZipInfo
) -> Iterator[Member]:
    def sibling(name: str) -> Iterable[Member]:
        other = by_path.get(Path(entry.filename).with_name(name))
        return _zip_member(path, archive, by_path, other) if other else ()

    with _read_errors(own := path / entry.filename.lstrip("/")), archive.open(entry) as content:
        yield Member(own, content, sibling)


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        if lack_of_space(error):
            raise
        remedy = "" if getattr(error, "errno", None) else " If it is damaged or cut short, copy it again."
        raise UserError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.{remedy}") from error
