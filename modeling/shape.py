"""The sizes and options that define an encoder."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Shape:
    architecture: Literal["bert", "albert"]
    vocab_size: int
    positions: int
    layers: int
    hidden: int
    heads: int
    feed_forward: int
    embedding: int  # equals `hidden` in a BERT
    activation: str = "gelu"
    norm_eps: float = 1e-12
    segments: int = 2
    pad_id: int = 0
    dropout: float = 0.0
    head_size: int | None = None  # in stock models the heads exactly fill `hidden`

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.hidden

    @property
    def factorised(self) -> bool:
        return self.architecture == "albert"

    @property
    def distinct_layers(self) -> int:
        return 1 if self.architecture == "albert" else self.layers
