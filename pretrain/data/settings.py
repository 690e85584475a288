"""The settings of the encode stage."""

from typing import Annotated

from pydantic import Field

from ...core.settings import Input, ShardedSettings


class EncodeSettings(ShardedSettings):
    """Tokenizes a corpus into memory-mapped ids. A reply with its parent, or a tweet's two halves, make a pair."""

    corpus: Annotated[str, Input(("corpus",))]
    """The corpus of tweets to encode."""
    tokenizer: Annotated[str, Input(("tokenizer", "encode", "pretrain"), external=True)]
    """A tokenizer stage, or an encode stage or a model whose tokenizer to use."""
    normalise: bool = True
    """Put tweet cleaning inside a tokenizer that has none: its model's own conventions if they are known, or ours."""
    trim: bool = False
    """Keep only the pieces that the corpus uses, and at most 32,768. Any text can still be encoded."""
    new_pieces: Annotated[int, Field(ge=0)] | None = None
    """Add pieces for this many of the commonest emoji and words that have none. Default: 512 with `trim`, else 0."""
    heldout: Annotated[int, Field(ge=0)] = 2048
    """The number of tweets held out for evaluation, in whole threads. It is at most a twentieth of the corpus."""

    @property
    def most_new_pieces(self) -> int:
        return 512 * self.trim if self.new_pieces is None else self.new_pieces

    @property
    def changes_vocabulary(self) -> bool:
        return self.trim or self.most_new_pieces > 0
