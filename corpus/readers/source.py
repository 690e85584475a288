"""The content of one file, as bytes or as text in whatever encoding it was saved."""

import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ...core.errors import UserError
from ...core.progress import warn
from . import limits
from .layout import Layout
from .repairs import Repairs, repaired

SAMPLE_BYTES = 1 << 22
# Not Mac Roman or cp850: any bytes fit those, so a UTF-8 dump with one cut character would be taken for them.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_UNDECODED = re.compile("[\udc80-\udcff]")
# Those letters as Windows-1252 shows them. A dash or an apostrophe counts only where English would have none.
_ODD_ACCENT = re.compile(
    r"[A-Za-z](?:[Ž‡œ¢£¤]|[‚¡][a-z]|—[ns]\b|’as?\b)|[aeiouAEIOU]–[aeiou]|\b[b-df-hj-np-tv-z]—[a-z]|\bm\xa0s\b"
)

SAY_ENCODING = "--encoding (in a recipe, encoding)"
_MENTIONED: set[tuple[Path, str]] = set()


class Stream(io.RawIOBase):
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
    """Can be read through once, since it may be the member of an archive, which `path` then only names."""

    def __init__(self, path: Path, read: Callable[[int], bytes], layout: Layout, on_disk: bool = False) -> None:
        self.path, self.on_disk, self.layout = path, on_disk, layout
        self._rest = io.BufferedReader(Stream(read))
        self.sample = self._rest.read(SAMPLE_BYTES)
        self.file = path  # or the archive that holds it
        self.habits: Repairs = {}
        self.beside: Callable[[re.Pattern[str]], Iterable[Source]] = lambda name: ()  # in its folder or archive

    @property
    def suffixes(self) -> set[str]:
        return {suffix.lower() for suffix in self.path.suffixes}

    @cached_property
    def encoding(self) -> str:
        import chardet

        name = (
            self.layout.encoding
            or chardet.detect(
                self.sample,
                max_bytes=SAMPLE_BYTES,
                include_encodings=ENCODINGS,
                no_match_encoding="utf-8",
                prefer_superset=False,
                compat_names=False,
            )["encoding"]
        )
        return "utf-8-sig" if name in (None, "ascii", "utf-8") else name

    @cached_property
    def start(self) -> str:
        """The sample as text."""
        with self._decoding():
            start = self.sample.decode(self.encoding, "replace")
        misfits = self.encoding == "cp1252" or (self.encoding == "utf-8-sig" and "\ufffd" in start)
        if misfits and not self.layout.encoding and _has_odd_accents(self.sample, start):
            raise UserError(
                f"{self.path} is not UTF-8, and as Windows-1252 its accents look wrong. Save it as UTF-8, or name its "
                f"encoding with {SAY_ENCODING}: mac_roman for Excel's CSV (Macintosh), cp850 for CSV (MS-DOS), "
                "or cp1252 if it is that after all."
            )
        return start

    @cached_property
    def head(self) -> list[str]:
        """The whole lines of the sample, each ending in a plain newline."""
        lines = io.StringIO(self.start, self._newline).readlines()
        whole = lines if len(self.sample) < SAMPLE_BYTES else lines[:-1] or lines
        return [line.rstrip("\r\n") + "\n" for line in whole] if "\r" in self.start else whole

    @cached_property
    def _newline(self) -> str:
        """A carriage return ends a line only in a file that uses it so. Elsewhere it is a break inside a tweet."""
        endings = re.findall(r"\r*\n|\r", self.start[: 1 << 16])
        old_mac = endings[:1] == ["\r"] and (endings[-1] == "\r" or 2 * endings.count("\r") > len(endings))
        return "" if old_mac else "\n"

    def binary(self) -> IO[bytes]:
        sample = io.BytesIO(self.sample)
        return io.BufferedReader(Stream(lambda size: sample.read(size) or self._rest.read(size)), 1 << 16)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For the formats that keep their index at the end."""
        with self.path.open("rb") if self.on_disk else tempfile.TemporaryFile() as file:
            if not self.on_disk:
                shutil.copyfileobj(self.binary(), file)
                file.seek(0)
            yield file

    def chunks(self) -> Iterator[str]:
        text = io.TextIOWrapper(self.binary(), self.encoding, self._errors)
        with self._decoding():
            yield from iter(lambda: text.read(1 << 20), "")

    def lines(self) -> Iterator[str]:
        """Each line, with its own ending. See `undecodable` for bytes that fit no character."""
        text = io.TextIOWrapper(self.binary(), self.encoding, self._errors, self._newline)
        with self._decoding():
            for number, line in enumerate(iter(lambda: text.readline(limits.RECORD_SIZE + 1), ""), 1):
                if len(line) > limits.RECORD_SIZE:
                    raise self.refusal(number, f"{limits.TOO_LONG}. Save one record on each line")
                yield line

    def text(self) -> str:
        """All of it, as one record."""
        text = ""
        for number, line in enumerate(self.lines(), 1):
            text += line
            if reason := self.undecodable(line) or (len(text) > limits.RECORD_SIZE and limits.TOO_LONG):
                raise self.refusal(number, reason)
        return with_plain_breaks(text)

    def repaired(self, text: str) -> str:
        return repaired(text, self.habits, self._mention_repair) if self.layout.repair else text

    def undecodable(self, text: str) -> str | None:
        if not text.isascii() and _UNDECODED.search(text):
            return f"it is not valid {self.encoding.removesuffix('-sig')}. Name the encoding with {SAY_ENCODING}"
        return None

    def mention(self, doubt: str, topic: str = "") -> None:
        """Once for a file and a topic, even if the file is read again or has thousands of members."""
        if (key := (self.file, topic or doubt)) not in _MENTIONED:
            _MENTIONED.add(key)
            warn(f"{self.path}: {doubt}.")

    def _mention_repair(self, damage: str) -> None:
        self.mention(
            f"repaired in its texts: {damage}. --no-repair (in a recipe, repair: false) keeps them as they are"
        )

    def refusal(self, line: int, reason: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {reason}.")

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self.encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise UserError(f"{self.path} cannot be read: {error}. Name its encoding with {SAY_ENCODING}.") from error


def with_plain_breaks(text: Any) -> Any:
    return re.sub(r"\r\n?", "\n", text) if type(text) is str and "\r" in text else text


def _has_odd_accents(sample: bytes, text: str) -> bool:
    """Whether the bytes hold more of Mac Roman's or cp850's Spanish letters than their `text` holds of its own."""
    return len(_ODD_ACCENT.findall(sample.decode("cp1252", "replace"))) > len(re.findall("[áéíóúñ]", text))
