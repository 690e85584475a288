"""The sizes and options that define an encoder. This module does not import torch, so the planner can read it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

Architecture = Literal["bert", "albert", "modernbert"]

# Relative position embeddings tell distances apart up to this one (Shaw et al., 2018).
MAX_RELATIVE_DISTANCE = 16


@dataclass(frozen=True)
class MemoryConfig:
    """The sizes of a product-key memory."""

    layers: tuple[int, ...]  # the depths, from 0, whose feed-forward block it replaces
    keys: int  # sub-keys in each of the two sets; the table has this many squared rows
    heads: int
    nearest: int  # rows that each query reads
    width: int  # of a query


@dataclass(frozen=True)
class EncoderConfig:
    """An encoder's configuration. A model that no stock class computes stores these fields in its config.json."""

    architecture: Architecture
    vocab_size: int
    positions: int  # max_position_embeddings
    layers: int
    hidden: int
    heads: int
    feed_forward: int  # intermediate_size
    embedding: int  # embedding_size, which equals `hidden` in a stock BERT
    activation: str = "gelu"
    norm_eps: float = 1e-12
    segments: int = 2  # type_vocab_size
    pad_id: int = 0
    dropout: float = 0.0
    head_size: int | None = None  # by default `hidden` divided by `heads`
    position_encoding: Literal["learned", "sinusoidal", "relative", "rotary", "none"] = "learned"
    attention: Literal["softmax", "sparsemax", "entmax"] = "softmax"
    share_layers: bool | None = None  # by default only ALBERT shares its layers
    memory: MemoryConfig | None = None
    rotary_base: float = 10_000.0
    # ModernBERT's sliding-window layers, in which a token attends to `reach` others on each side.
    local_layers: tuple[int, ...] = ()
    reach: int = 64
    local_rotary_base: float = 10_000.0
    window: int | None = None  # a sliding window for every layer
    # `two-way` is a biLM, which is made of one `forward` and one `backward` stack with causal attention.
    reading: Literal["whole", "two-way", "forward", "backward"] = "whole"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        if memory := values.get("memory"):
            values = values | {"memory": MemoryConfig(**memory | {"layers": tuple(memory["layers"])})}
        return replace(cls(**values), local_layers=tuple(values.get("local_layers", ())))

    @property
    def modern(self) -> bool:
        """Whether this is a ModernBERT, with pre-norm layers, a gated feed-forward block and no biases."""
        return self.architecture == "modernbert"

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.hidden

    @property
    def factorised(self) -> bool:
        """Whether the embeddings are projected to the hidden size."""
        return self.architecture == "albert" or self.embedding != self.hidden

    @property
    def shared(self) -> bool:
        """Whether one layer's weights serve every depth."""
        return self.architecture == "albert" if self.share_layers is None else self.share_layers

    @property
    def memory_layers(self) -> tuple[int, ...]:
        return self.memory.layers if self.memory else ()

    @property
    def layer_at_depth(self) -> list[int]:
        """The index of the layer whose weights serve each depth. A layer with a memory is never shared."""
        owners = [depth if not self.shared or depth in self.memory_layers else -1 for depth in range(self.layers)]
        return [list(dict.fromkeys(owners)).index(owner) for owner in owners]

    @property
    def bilm_directions(self) -> tuple[Self, ...]:
        """The configurations of a biLM's two stacks, each of half the width. Other encoders have none."""
        if self.reading != "two-way":
            return ()
        sizes = {"hidden": self.hidden // 2, "heads": self.heads // 2, "feed_forward": -(-self.feed_forward // 2)}
        return tuple(replace(self, reading=reading, **sizes) for reading in ("forward", "backward"))

    @property
    def is_stock(self) -> bool:
        """Whether the architecture's class in `transformers` computes the same function."""
        options = (self.position_encoding, self.attention, self.memory, self.head_size, self.window, self.reading)
        albert, positions = self.architecture == "albert", "rotary" if self.modern else "learned"
        return options == (positions, "softmax", None, None, None, "whole") and self.shared == self.factorised == albert
