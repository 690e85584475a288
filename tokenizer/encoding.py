"""Raw text to ids, the way all our commands do it. A "[MASK]" or "[SEP]" that someone typed is only text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenizers import Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

FEWEST_CHARACTERS, CHARACTERS_PER_TOKEN = 10_000, 32


class Tokens(NamedTuple):
    ids: list[int]
    segments: list[int]


class TextEncoder:
    def __init__(self, tokenizer: "PreTrainedTokenizerFast | Tokenizer") -> None:
        """A bare tokenizer is taken over, and one of `transformers` is left as it is."""
        if isinstance(tokenizer, Tokenizer):
            self.backend, self.marks_segments = tokenizer, False
        else:
            self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
            self.marks_segments = "token_type_ids" in tokenizer.model_input_names
        self.backend.encode_special_tokens = True
        self.backend.no_padding()

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        """Each whole text, without special tokens."""
        self.backend.no_truncation()
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts, add_special_tokens=False)]

    def sequences(
        self, texts: Sequence[str], max_length: int, contexts: Sequence[str | None] | None = None
    ) -> tuple[list[Tokens], int]:
        """Each text as a model reads it, followed by its context if it has one, and how many were cut to fit."""
        self.backend.enable_truncation(max_length)
        # The library cuts only after it has split the whole text, which takes a hundred bytes for each character.
        enough = max(FEWEST_CHARACTERS, CHARACTERS_PER_TOKEN * max_length)
        pairs = zip(texts, contexts or [None] * len(texts), strict=True)
        starts = [(text[:enough], context[:enough]) if context else text[:enough] for text, context in pairs]
        encodings = self.backend.encode_batch_fast(starts)
        tokens = [Tokens(each.ids, each.type_ids if self.marks_segments else [0] * len(each)) for each in encodings]
        return tokens, sum(
            bool(each.overflowing) or len(text) > enough for each, text in zip(encodings, texts, strict=True)
        )
