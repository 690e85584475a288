"""The sizes and options of the encoder that a pretraining builds, and their presets."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..core.errors import did_you_mean
from ..core.settings import Count, Settings, Share
from ..modeling.config import Architecture, EncoderConfig
from ..modeling.families import FAMILIES

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"layers": 2, "hidden": 128},
    "mini": {"layers": 4, "hidden": 256},
    "small": {"layers": 4, "hidden": 512},
    "medium": {"layers": 8, "hidden": 512},
    "bert-base": {"layers": 12, "hidden": 768},
    "bert-large": {"layers": 24, "hidden": 1024},
    "albert-base": {"architecture": "albert", "layers": 12, "hidden": 768},
    "albert-large": {"architecture": "albert", "layers": 24, "hidden": 1024},
    "modern-mini": {"architecture": "modernbert", "layers": 4, "hidden": 256},
    "modern-base": {"architecture": "modernbert", "layers": 12, "hidden": 768},
    "modern-large": {"architecture": "modernbert", "layers": 24, "hidden": 1024},
    # The published base model has six heads of 64; in a stock BERT the heads must fill the hidden width.
    "twilbert-base": {"layers": 6, "hidden": 768, "heads": 6},
    "twilbert-large": {"layers": 12, "hidden": 768, "heads": 12},
}


class MemorySettings(Settings):
    layers: list[Annotated[int, Field(ge=0)]] = []
    """The layers, from 0, whose feed-forward block is replaced by a product-key memory."""
    keys: Count = 256
    """The number of sub-keys in each of the two sets. The table has this many squared rows."""
    heads: Count = 4
    """The number of queries for each token."""
    nearest: Count = 32
    """The number of rows that each query reads."""
    width: Annotated[int, Field(ge=4, multiple_of=2)] = 512
    """The size of a query."""


class ModelSettings(Settings):
    preset: str | None = None
    """One of tiny, mini, small, medium, bert-base, bert-large, albert-base, albert-large, modern-mini, modern-base,
    modern-large, twilbert-base and twilbert-large. The other keys override it."""
    architecture: Architecture | None = None
    """ALBERT factorises the embeddings and shares one layer. ModernBERT has rotary positions, pre-norm layers, a
    gated feed-forward block and no biases. Default: bert."""
    layers: Count | None = None
    """The number of layers. Default: 12."""
    hidden: Count | None = None
    """The hidden size. Default: 768."""
    heads: Count | None = None
    """The number of attention heads. Default: one for every 64 of `hidden`."""
    feed_forward: Count | None = None
    """The intermediate size. Default: four times `hidden`; in ModernBERT 8/3 of it, which costs the same."""
    embedding: Count | None = None
    """The embedding size. Below `hidden` they are factorised. Default: `hidden`, and in ALBERT at most 128."""
    share_layers: bool | None = None
    """Whether one layer's weights serve every depth. Default: only in ALBERT."""
    position_encoding: Literal["learned", "sinusoidal", "relative", "none"] | None = None
    """How positions are encoded. Default: learned."""
    attention: Literal["softmax", "sparsemax", "entmax"] | None = None
    """Sparsemax and entmax (α = 1.5) give irrelevant tokens a weight of exactly zero. Default: softmax."""
    window: Count | None = None
    """Sliding-window attention: in every layer a token attends to this many others on each side. Default: all."""
    memory: MemorySettings = MemorySettings()
    """Product-key memory."""
    dropout: Share = 0.0
    """The dropout rate on hidden states. Attention weights are never dropped."""

    def stated_sizes(self) -> dict[str, Any]:
        """Return the sizes that the recipe states, directly or through the preset."""
        others = {"preset", "dropout"} if self.memory.layers else {"preset", "dropout", "memory"}
        return PRESETS.get(self.preset or "", {}) | self.model_dump(exclude_none=True, exclude=others)

    def encoder_config(self, vocab_size: int, positions: int, pad_id: int = 0) -> EncoderConfig:
        given = {"vocab_size": vocab_size, "positions": positions, "pad_id": pad_id, "dropout": self.dropout}
        return EncoderConfig.from_dict(self.sizes() | given)

    def sizes(self) -> dict[str, Any]:
        """Return every size, with the architecture's defaults for those that are not stated."""
        stated = self.stated_sizes()
        hidden, architecture = stated.get("hidden", 768), stated.get("architecture", "bert")
        return {
            "architecture": architecture,
            "layers": 12,
            "hidden": hidden,
            "heads": max(1, hidden // 64),
            "feed_forward": 4 * hidden,
            "embedding": hidden,
            **FAMILIES[architecture].default_sizes(hidden),
        } | stated

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ValueError(f"there is no preset '{self.preset}'. {did_you_mean(self.preset, PRESETS)}")
        sizes = self.sizes()
        if sizes["hidden"] % sizes["heads"]:
            raise ValueError(f"hidden ({sizes['hidden']}) must be a multiple of heads ({sizes['heads']})")
        if sizes["architecture"] == "modernbert":
            unsupported = {"position_encoding", "embedding", "share_layers", "memory"}
            if others := sorted(self.stated_sizes().keys() & unsupported):
                raise ValueError(f"{others[0]} is an option of bert and albert, and not of modernbert")
            if sizes["hidden"] // sizes["heads"] % 2:
                raise ValueError("rotary positions rotate pairs of numbers, so hidden divided by heads must be even")
        if max(self.memory.layers, default=0) >= sizes["layers"]:
            raise ValueError(f"memory.layers counts from 0, so the last layer is {sizes['layers'] - 1}")
        if self.memory.nearest > self.memory.keys:
            raise ValueError(f"memory.nearest ({self.memory.nearest}) cannot exceed memory.keys ({self.memory.keys})")
        if not self.memory.layers and self.memory != MemorySettings():
            raise ValueError("memory.layers must name the layers that have a memory")
        return self
