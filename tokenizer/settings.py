from typing import Annotated

from pydantic import Field

from ..core.settings import Count, Input, Seed, ShardedSettings


class TokenizerSettings(ShardedSettings):
    """Trains a WordPiece tokenizer that carries the tweet normalisation inside it."""

    corpus: Annotated[str, Input(("corpus",))]
    """The corpus to learn from."""
    vocab_size: Annotated[int, Field(ge=300)] = 30_000
    """Pieces in the vocabulary, special tokens included. A small corpus may yield fewer."""
    lowercase: bool = True
    """Fold case. Accents and ñ are kept either way."""
    sample: Count = 5_000_000
    """Learn from at most this many tweets, which bounds memory."""
    seed: Seed = 0
    """Chooses the sample."""
