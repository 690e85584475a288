"""The words of a raw text, which are the same for every tokenizer, and their alignment with a tokenizer's pieces."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache

from tokenizers import Encoding, Regex, pre_tokenizers

from .normalizer import build_normalizer

# A link, a mention, an HTML entity, a run of letters and digits, or a sign or emoji with its repetitions.
_WORD = (
    r"(?i:https?://|www\.|pic\.twitter\.com/)[!-~\p{L}]*+|(?<![\p{L}\p{N}])@\w++|&(?:amp;)*(?:amp|lt|gt|quot|#\d+);"
    r"|(?:[\p{L}\p{N}\p{Mn}\p{Mc}](?!\x{FE0F}?\x{20E3}))++|(?=\S)(\X)(?:\1(?![\p{M}\p{Sk}\x{200D}]))*+"
)
_PRE_TOKENIZER = pre_tokenizers.Split(Regex(_WORD), behavior="removed", invert=True)
_NORMALIZER = build_normalizer(lowercase=True)


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int
    pieces: tuple[int, ...] = ()  # its positions in the model's input

    @property
    def form(self) -> str:
        """The normalised spelling, under which its occurrences are counted together."""
        return _form(self.text)


@cache
def _form(text: str) -> str:
    return " ".join(_NORMALIZER.normalize_str(text).split())


def split_words(text: str) -> list[Word]:
    return [Word(word, *span) for word, span in _PRE_TOKENIZER.pre_tokenize_str(text)]


def align_words(text: str, encoding: Encoding) -> list[Word]:
    """Return the words that survive truncation, each with its pieces. Words that share a piece are merged."""
    words = split_words(text)
    starts, ends = [word.start for word in words], [word.end for word in words]
    merged: list[Word] = []
    for piece, ((start, end), sequence) in enumerate(zip(encoding.offsets, encoding.sequence_ids, strict=True)):
        # Special tokens and the context are skipped. A piece of nothing but space goes with the word that follows it.
        if sequence != 0 or (first := bisect_right(ends, start)) == len(words):
            continue
        start, end, pieces = starts[first], ends[max(first, bisect_left(starts, end) - 1)], (piece,)
        if merged and start < merged[-1].end:
            earlier = merged.pop()
            start, end, pieces = earlier.start, max(end, earlier.end), (*earlier.pieces, piece)
        merged.append(Word(text[start:end], start, end, pieces))
    return merged
