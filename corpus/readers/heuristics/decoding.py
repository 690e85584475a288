"""Guesses about how a file's bytes become lines: its encoding and its line endings."""

import codecs
import re
from contextlib import suppress

# Mac Roman and cp850 are left out. Any bytes fit them, so a UTF-8 dump with one cut character would be taken for them.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Their Spanish letters as Windows-1252 shows them. A dash or an apostrophe counts only where English would have none.
_WRONG_ACCENT = re.compile(
    r"[A-Za-z](?:[Ž‡œ¢£¤]|[‚¡][a-z]|—[ns]\b|’as?\b)|[aeiouAEIOU]–[aeiou]|\b[b-df-hj-np-tv-z]—[a-z]|\bm\xa0s\b"
)


def guess_encoding(sample: bytes, is_whole: bool) -> str | None:
    # chardet takes as long to load as 50,000 tweets take to read. The sample may end inside a character.
    with suppress(UnicodeDecodeError):
        if b"\0" not in sample and codecs.utf_8_decode(sample, "strict", is_whole):
            return "utf-8"
    import chardet

    return chardet.detect(
        sample,
        max_bytes=len(sample) or 1,
        include_encodings=ENCODINGS,
        no_match_encoding="utf-8",
        prefer_superset=False,
        compat_names=False,
    )["encoding"]


def looks_like_legacy_encoding(sample: bytes, encoding: str, text: str) -> bool:
    """Return whether a sample that `encoding` decodes to `text` is more likely to be Mac Roman or cp850."""
    is_invalid = text.count("\ufffd") > sample.count("\ufffd".encode())  # tweets have that character too
    if encoding != "cp1252" and not (encoding == "utf-8-sig" and is_invalid):
        return False
    return len(_WRONG_ACCENT.findall(sample.decode("cp1252", "replace"))) > len(re.findall("[áéíóúñ]", text))


def guess_newline(text: str) -> str:
    """Return the `newline` argument with which to open a file that starts with `text`.

    Tweets can hold a bare carriage return. With `newline=""` throughout, such a tweet would silently become two in a
    plain list, or lose its end in the last column of a table. So it ends a line only in a file whose lines end so.
    """
    endings = re.findall(r"\r*\n|\r", text[: 1 << 16])
    is_classic_mac = endings[:1] == ["\r"] and (endings[-1] == "\r" or 2 * endings.count("\r") > len(endings))
    return "" if is_classic_mac else "\n"
