"""Encodes raw text as token ids for every stage and command. A typed "[MASK]" or "[SEP]" is treated as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokenizers import Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

MIN_CHARACTERS, CHARACTERS_PER_TOKEN = 10_000, 32


class Tokens(NamedTuple):
    """One encoded sequence: its `input_ids` and its `token_type_ids`."""

    ids: list[int]
    segments: list[int]


class TextEncoder:
    def __init__(self, tokenizer: "PreTrainedTokenizerFast | Tokenizer") -> None:
        """Wrap a tokenizer. One from `tokenizers` is reconfigured in place, and one from `transformers` is copied."""
        if isinstance(tokenizer, Tokenizer):
            self.backend, self.uses_token_type_ids = tokenizer, False
        else:
            self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
            self.uses_token_type_ids = "token_type_ids" in tokenizer.model_input_names
        self.backend.encode_special_tokens = True
        self.backend.no_padding()

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of each whole text, without special tokens."""
        self.backend.no_truncation()
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts, add_special_tokens=False)]

    def sequences(
        self, texts: Sequence[str], max_length: int, contexts: Sequence[str | None] | None = None
    ) -> tuple[list[Tokens], int]:
        """Return each text as model input, paired with its context if it has one, and how many were truncated."""
        self.backend.enable_truncation(max_length)
        # The library truncates only after tokenizing the whole text, which takes a hundred bytes for each character.
        max_characters = max(MIN_CHARACTERS, CHARACTERS_PER_TOKEN * max_length)
        pairs = zip(texts, contexts or [None] * len(texts), strict=True)
        inputs = [
            (text[:max_characters], context[:max_characters]) if context else text[:max_characters]
            for text, context in pairs
        ]
        encodings = self.backend.encode_batch_fast(inputs)
        tokens = [
            Tokens(each.ids, each.type_ids if self.uses_token_type_ids else [0] * len(each)) for each in encodings
        ]
        truncated = (
            bool(each.overflowing) or len(text) > max_characters for each, text in zip(encodings, texts, strict=True)
        )
        return tokens, sum(truncated)
