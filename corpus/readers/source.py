"""The content of one file, as bytes or as text in whatever encoding it was saved."""

import codecs
import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from ...core.errors import UserError
from ...core.progress import warn
from . import limits
from .heuristics.decoding import guess_encoding, guess_newline, looks_like_legacy_encoding
from .heuristics.repairs import Repairs, repair_text
from .layout import FileLayout

SAMPLE_BYTES = 1 << 22
BATCH_BYTES = 1 << 14
MAX_BYTES_PER_CHARACTER = 4
ENCODING_OPTION = "--encoding (in a recipe, encoding)"

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # as the `surrogateescape` error handler leaves it
_TOO_LONG = f"{limits.TOO_LONG}. Save one record on each line"
_WARNED: set[tuple[Path, str]] = set()


class CallbackStream(io.RawIOBase):
    """A binary file whose bytes come from a function."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)


class Source:
    """A file, a pipe or a member of an archive. Its sample can be inspected freely, and the whole can be read once."""

    def __init__(self, path: Path, read: Callable[[int], bytes], layout: FileLayout, on_disk: bool = False) -> None:
        self.path, self.on_disk, self.layout = path, on_disk, layout
        self._rest = io.BufferedReader(CallbackStream(read))
        self.sample = self._rest.read(SAMPLE_BYTES)
        self.is_whole = len(self.sample) < SAMPLE_BYTES  # whether the sample is all that there is
        self.file = path  # for a member, the archive that holds it
        self.repairs: Repairs = {}  # those that a reader has inferred from the sample
        # Opens the file of that name in the same folder, on disk or in a zip, if there is one.
        self.sibling: Callable[[str], Iterable[Source]] = lambda name: ()

    @property
    def suffixes(self) -> set[str]:
        return {suffix.lower() for suffix in self.path.suffixes}

    @cached_property
    def encoding(self) -> str:
        name = self.layout.encoding or guess_encoding(self.sample, self.is_whole)
        return "utf-8-sig" if name is None or name in ("ascii", "utf-8") else name

    @cached_property
    def start(self) -> str:
        """The sample as text."""
        with self._decoding():
            # A character that the sample cuts in two is left out.
            start = codecs.getincrementaldecoder(self.encoding)("replace").decode(self.sample, self.is_whole)
        if not self.layout.encoding and looks_like_legacy_encoding(self.sample, self.encoding, start):
            raise UserError(
                f"{self.path} is not UTF-8, and as Windows-1252 its accents look wrong. Save it as UTF-8, or name its "
                f"encoding with {ENCODING_OPTION}: mac_roman for Excel's CSV (Macintosh), cp850 for CSV (MS-DOS), "
                "or cp1252 if it is that after all."
            )
        return start

    @cached_property
    def opening(self) -> str:
        """The first characters after any whitespace, where a text format has its signature."""
        return self.start.lstrip()[:4096]

    @cached_property
    def head(self) -> list[str]:
        """The whole lines of the sample, each ending in a plain newline."""
        lines = io.StringIO(self.start, guess_newline(self.start)).readlines()
        whole = lines if self.is_whole else lines[:-1] or lines
        return [line.rstrip("\r\n") + "\n" for line in whole] if "\r" in self.start else whole

    def most_lines_match(self, pattern: re.Pattern[str]) -> bool:
        """Return whether at least half of the first lines have the pattern."""
        lines = [line for line in self.head[:20] if line.strip()]
        return 2 * sum(bool(pattern.search(line)) for line in lines) >= len(lines) > 0

    def binary(self) -> IO[bytes]:
        sample = io.BytesIO(self.sample)
        return io.BufferedReader(CallbackStream(lambda size: sample.read(size) or self._rest.read(size)), 1 << 16)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the content as a file that can seek, for the formats that keep their index at the end."""
        with self.path.open("rb") if self.on_disk else tempfile.TemporaryFile() as file:
            if not self.on_disk:
                shutil.copyfileobj(self.binary(), file)
                file.seek(0)
            yield file

    def chunks(self) -> Iterator[str]:
        text = io.TextIOWrapper(self.binary(), self.encoding, self._error_handler)
        with self._decoding():
            yield from iter(lambda: text.read(1 << 20), "")

    def lines(self) -> Iterator[str]:
        """Yield each line with its own ending. Undecodable bytes are kept, for `decoding_error` to find."""
        text = io.TextIOWrapper(self.binary(), self.encoding, self._error_handler, guess_newline(self.start))
        with self._decoding():
            for number, line in enumerate(iter(partial(text.readline, limits.RECORD_SIZE + 1), ""), 1):
                if len(line) > limits.RECORD_SIZE:
                    raise self.refusal(number, _TOO_LONG)
                yield line

    def line_batches(self) -> Iterator[tuple[int, Sequence[str | bytes]]]:
        """Yield a few lines at a time, with the first one's number. UTF-8 stays as bytes, for the parser to decode."""
        if self.encoding != "utf-8-sig" or guess_newline(self.start) != "\n":
            yield from enumerate(zip(self.lines()), 1)
            return
        file, limit, number = self.binary(), MAX_BYTES_PER_CHARACTER * limits.RECORD_SIZE, 1
        file.read(len(codecs.BOM_UTF8) * self.sample.startswith(codecs.BOM_UTF8))
        while batch := file.read(BATCH_BYTES) + file.readline(limit):
            lines = batch.removesuffix(b"\n").split(b"\n")
            if len(lines[-1]) > limits.RECORD_SIZE and len(as_text(lines[-1])) >= limits.RECORD_SIZE:
                raise self.refusal(number + len(lines) - 1, _TOO_LONG)
            yield number, lines
            number += len(lines)

    def text(self) -> str:
        """Return the whole content, with its own line endings. It counts as one record for the size limit."""
        lines, size = [], 0
        for number, line in enumerate(self.lines(), 1):
            lines.append(line)
            if reason := self.decoding_error(line):
                raise self.refusal(number, reason)
            if (size := size + len(line)) > limits.RECORD_SIZE:
                raise self.refusal(number, limits.TOO_LONG)
        return "".join(lines)

    def repair(self, text: str) -> str:
        """Undo what an export did to a text, unless the user has turned that off."""
        return repair_text(text, self.repairs, self._warn_of_repair) if self.layout.repair else text

    def decoding_error(self, text: str) -> str | None:
        """Return the reason to give if the text has bytes that could not be decoded."""
        try:
            text.encode()  # this is quicker than the search
        except UnicodeEncodeError:
            if _UNDECODED_BYTE.search(text):
                return f"it is not valid {self.encoding.removesuffix('-sig')}. Name the encoding with {ENCODING_OPTION}"
        return None

    def warn_once(self, message: str) -> None:
        """Warn once for each file, even if it is read again or is an archive of thousands of members."""
        # Files that hold one document each come in thousands too, so their folder counts as the file.
        is_document = self.on_disk and (self.file.suffix == ".story" or bool(self.layout.documents))
        if (key := (self.file.parent if is_document else self.file, message)) not in _WARNED:
            _WARNED.add(key)
            warn(f"{self.path}{', and perhaps others beside it' if is_document else ''}: {message}.")

    def refusal(self, line: int, reason: str) -> UserError:
        """Return the error that refuses the file because of one of its lines."""
        return UserError(f"{self.path}, line {line}: {reason}.")

    def _warn_of_repair(self, damage: str) -> None:
        self.warn_once(
            f"repaired in its texts: {damage}. --no-repair (in a recipe, repair: false) keeps them as they are"
        )

    @property
    def _error_handler(self) -> str:
        return "surrogatepass" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise UserError(
                f"{self.path} cannot be read: {error}. Name its encoding with {ENCODING_OPTION}."
            ) from error


def as_text(line: str | bytes) -> str:
    """Return a line of `line_batches` as text."""
    return line if isinstance(line, str) else line.decode(errors="surrogateescape")


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
