"""The words of a raw text, which are the same for every tokenizer, and the pieces that make up each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from tokenizers import Encoding, Regex, pre_tokenizers

from .normalise import normaliser

# A link, a mention, an HTML entity, a run of letters and digits, or a sign or emoji with its repetitions.
_WORD = (
    r"(?i:https?://|www\.|pic\.twitter\.com/)[!-~\p{L}]*+|(?<![\p{L}\p{N}])@\w++|&(?:amp;)*(?:amp|lt|gt|quot|#\d+);"
    r"|(?:[\p{L}\p{N}\p{Mn}\p{Mc}](?!\x{FE0F}?\x{20E3}))++|(?=\S)(\X)(?:\1(?![\p{M}\p{Sk}\x{200D}]))*+"
)
_SPLITTER = pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)
_NORMALISER = normaliser(lowercase=True)


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int
    pieces: tuple[int, ...] = ()  # its positions in the model's input

    @property
    def form(self) -> str:
        """The spelling under which its occurrences are counted together."""
        return _form(self.text)


@cache
def _form(text: str) -> str:
    return " ".join(_NORMALISER.normalize_str(text).split())


def words_of(text: str) -> list[Word]:
    return [Word(word, *span) for word, span in _SPLITTER.pre_tokenize_str(text)]


def words_with_pieces(text: str, encoding: Encoding) -> list[Word]:
    """The words that the model reads: none past its length limit. Words that share a piece become one."""
    words = words_of(text)
    starts, ends = [word.start for word in words], [word.end for word in words]
    merged: list[Word] = []
    for piece, (start, end) in _own_pieces(encoding):
        # A piece of nothing but space goes with the word that follows it.
        if (first := bisect_right(ends, start)) == len(words):
            continue
        start, end, pieces = starts[first], ends[max(first, bisect_left(starts, end) - 1)], (piece,)
        if merged and start < merged[-1].end:
            earlier = merged.pop()
            start, end, pieces = earlier.start, max(end, earlier.end), (*earlier.pieces, piece)
        merged.append(Word(text[start:end], start, end, pieces))
    return merged


def _own_pieces(encoding: Encoding) -> Iterable[tuple[int, tuple[int, int]]]:
    """Neither special tokens nor the context that may follow the text."""
    pieces = enumerate(zip(encoding.offsets, encoding.sequence_ids, strict=True))
    return ((piece, span) for piece, (span, sequence) in pieces if sequence == 0)
