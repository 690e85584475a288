from typing import Annotated

from pydantic import Field

from ..core.settings import Count, Input, Seed, ShardedSettings

MIN_TWEETS_METRIC = "fewest_tweets"  # its presence shows that a vocabulary was screened for personal values
MAX_TRIMMED_PIECES = 32_768


class TokenizerSettings(ShardedSettings):
    """Trains a WordPiece tokenizer that carries the tweet normalisation inside it."""

    corpus: Annotated[str, Input(("corpus",))]
    """The corpus to train on."""
    vocab_size: Annotated[int, Field(ge=300)] = 30_000
    """The number of pieces in the vocabulary, special tokens included. A small corpus may yield fewer."""
    lowercase: bool = True
    """Lowercase the text. Accents and ñ are kept either way."""
    sample: Count = 5_000_000
    """Train on at most this many tweets, which bounds memory."""
    seed: Seed = 0
    """The seed of the sample."""
