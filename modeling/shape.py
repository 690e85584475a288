"""The sizes and options that define an encoder."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

Architecture = Literal["bert", "albert", "modernbert"]


@dataclass(frozen=True)
class MemoryShape:
    layers: tuple[int, ...]  # the depths, from 0, whose feed-forward it replaces
    keys: int  # in each half; the table has this many squared rows
    heads: int
    nearest: int
    width: int  # of a query


@dataclass(frozen=True)
class Shape:
    architecture: Architecture
    vocab_size: int
    positions: int
    layers: int
    hidden: int
    heads: int
    feed_forward: int
    embedding: int  # equals `hidden` in a stock BERT
    activation: str = "gelu"
    norm_eps: float = 1e-12
    segments: int = 2
    pad_id: int = 0
    dropout: float = 0.0
    head_size: int | None = None  # in stock models the heads exactly fill `hidden`
    position_encoding: Literal["learned", "sinusoidal", "relative", "rotary", "none"] = "learned"
    attention: Literal["softmax", "sparsemax", "entmax"] = "softmax"
    share_layers: bool | None = None  # None: as the architecture does
    memory: MemoryShape | None = None
    rotary_base: float = 10_000.0
    # The depths at which a token sees only `reach` others on each side, and has another base.
    local_layers: tuple[int, ...] = ()
    reach: int = 64
    local_rotary_base: float = 10_000.0
    window: int | None = None  # a reach for every layer
    # Two-way: half of the width reads forward and half backward, and the two never meet.
    reading: Literal["whole", "two-way", "forward", "backward"] = "whole"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        if memory := values.get("memory"):
            values = values | {"memory": MemoryShape(**memory | {"layers": tuple(memory["layers"])})}
        return replace(cls(**values), local_layers=tuple(values.get("local_layers", ())))

    @property
    def modern(self) -> bool:
        """Norms before each block, a gated feed-forward, and neither biases nor segments."""
        return self.architecture == "modernbert"

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.hidden

    @property
    def factorised(self) -> bool:
        return self.architecture == "albert" or self.embedding != self.hidden

    @property
    def shared(self) -> bool:
        return self.architecture == "albert" if self.share_layers is None else self.share_layers

    @property
    def memory_layers(self) -> tuple[int, ...]:
        return self.memory.layers if self.memory else ()

    @property
    def layer_at_depth(self) -> list[int]:
        """Which layer's weights serve each depth. A layer with a memory is never shared."""
        owners = [depth if not self.shared or depth in self.memory_layers else -1 for depth in range(self.layers)]
        return [list(dict.fromkeys(owners)).index(owner) for owner in owners]

    @property
    def halves(self) -> tuple[Self, ...]:
        """The two stacks of layers in a two-way encoder."""
        sizes = {"hidden": self.hidden // 2, "heads": self.heads // 2, "feed_forward": -(-self.feed_forward // 2)}
        return tuple(replace(self, reading=reading, **sizes) for reading in ("forward", "backward"))

    @property
    def is_stock(self) -> bool:
        """Whether its architecture's class in `transformers` computes the same."""
        options = (self.position_encoding, self.attention, self.memory, self.head_size, self.window, self.reading)
        albert, positions = self.architecture == "albert", "rotary" if self.modern else "learned"
        return options == (positions, "softmax", None, None, None, "whole") and self.shared == self.factorised == albert
