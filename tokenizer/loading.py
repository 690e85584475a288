"""Opening a transformers folder, ours or anyone's, and encoding text the way our own commands do."""

from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast

from ..core.errors import UserError


def load_tokenizer(folder: str | Path) -> PreTrainedTokenizerFast:
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} holds no tokenizer that transformers can load: {error}") from error
    # Given only a config.json, transformers makes up a tokenizer of nothing but special tokens.
    if not isinstance(tokenizer, PreTrainedTokenizerFast) or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{folder} holds no fast tokenizer. Save one beside the model with save_pretrained.")
    return tokenizer


class TextEncoder:
    """Raw text to ids. A "[MASK]" or "[SEP]" that someone typed is only text."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast) -> None:
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.encode_special_tokens = True
        self.backend.no_padding()

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        """Each whole text, without special tokens."""
        self.backend.no_truncation()
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts, add_special_tokens=False)]

    def sequences(self, texts: Sequence[str], max_length: int) -> tuple[list[list[int]], int]:
        """Each text as a model reads it, and how many were cut to fit."""
        self.backend.enable_truncation(max_length)
        encodings = self.backend.encode_batch_fast(texts)
        return [encoding.ids for encoding in encodings], sum(bool(encoding.overflowing) for encoding in encodings)


def continues_word(tokenizer: PreTrainedTokenizerFast) -> list[bool]:
    """For each id, whether its piece continues the word before it."""
    pieces = [piece or "" for piece in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))]
    if prefix := getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
        return [piece.startswith(prefix) for piece in pieces]
    # SentencePiece and byte-level vocabularies mark the start of a word instead.
    return [not piece.startswith(("▁", "Ġ")) for piece in pieces]


def load_config(folder: str | Path) -> PreTrainedConfig:
    try:
        return AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} holds no model that transformers can load: {error}") from error
