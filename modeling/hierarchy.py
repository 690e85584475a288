"""Summarizers that read a text at two levels: the words of each sentence, and then the sentences."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from .encoder import Encoder, sinusoids
from .layers import Layer
from .packing import Packed, mean_of
from .products import keyed_dropout
from .shallow.pooling import LearntQuery
from .shape import Shape

Method = Literal["supervised", "siamese", "shte", "sha-nn"]
SURFACE_FEATURES = 20
WORD_BUCKETS = 1 << 18


@dataclass(frozen=True)
class HierarchyShape:
    method: Method
    encoder: Shape  # the pretrained one; `shte` takes only its vocabulary, and `sha-nn` its word vectors
    positions: Literal["sentences", "words", "both", "none"] = "sentences"
    head: int | None = None  # whose attention ranks the sentences; None for the mean of all
    dropout: float = 0.0

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "HierarchyShape":
        return replace(cls(**values), encoder=Shape.from_dict(values["encoder"]))


class TransformerLevel(nn.Module):
    """Like every level, it maps a packed batch of vectors to states, and to one vector for each sequence."""

    def __init__(self, shape: Shape, positions: bool, pooling: Literal["max", "mean"], head: int | None = None) -> None:
        super().__init__()
        self.shape, self.positions, self.pooling, self.head = shape, positions, pooling, head
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))

    def forward(self, states: Tensor, batch: Packed) -> tuple[Tensor, Tensor]:
        states = self._through(states, batch, len(self.layers))
        return states, batch.layout.padded(states)[0].amax(dim=1) if self.pooling == "max" else mean_of(states, batch)

    def attention_received(self, states: Tensor, batch: Packed) -> Tensor:
        """In the last layer, summed over the sequence: 1 is an even share, whatever its length."""
        last: Any = self.layers[-1]
        weights = last.attention(self._through(states, batch, len(self.layers) - 1), batch.layout)
        received = (weights.mean(dim=1) if self.head is None else weights[:, self.head]).sum(dim=1)
        return received.flatten()[batch.layout.rectangle.unpad]

    def _through(self, states: Tensor, batch: Packed, layers: int) -> Tensor:
        if self.positions:
            states = states + sinusoids(batch.positions, self.shape.hidden)
        for layer in list(self.layers)[:layers]:
            states = layer(states, batch, self.shape.dropout if self.training else 0.0, last=False)
        return states


def through_lstm(lstm: nn.LSTM, states: Tensor, batch: Packed) -> Tensor:
    """Padding follows the real steps, so it cannot reach them."""
    padding = batch.layout.padding
    rectangles = states.index_select(0, padding.pad).split([real.numel() for real in padding.real])
    # Under any autocast cuDNN would run it in fp16, with no loss scale to protect its gradients.
    with torch.autocast(states.device.type, enabled=False):
        read = [
            lstm(part.float().unflatten(0, real.shape))[0].flatten(0, 1)
            for part, real in zip(rectangles, padding.real, strict=True)
        ]
    return torch.cat(read).index_select(0, padding.unpad)


class LstmLevel(nn.Module):
    """A forward LSTM, pooled by learnt attention."""

    def __init__(self, inputs: int, width: int, dropout: float, *attention: str) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(inputs, width, batch_first=True), dropout
        self.scorer = LearntQuery(width, *attention)

    def forward(self, states: Tensor, batch: Packed) -> tuple[Tensor, Tensor]:
        states = self.read(states, batch)
        return states, self.scorer.pool(*batch.layout.padded(states))[0]

    def attention_received(self, states: Tensor, batch: Packed) -> Tensor:
        states, real = batch.layout.padded(self.read(states, batch))
        received = self.scorer.weights(states, real) * real.sum(dim=1, keepdim=True)
        return received.flatten()[batch.layout.rectangle.unpad]

    def read(self, states: Tensor, batch: Packed) -> Tensor:
        states = keyed_dropout(states, batch.noise_keys, self.dropout if self.training else 0.0)
        return through_lstm(self.lstm, states, batch)


class PretrainedWords(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.encoder = Encoder(shape)

    def forward(self, batch: Packed) -> Tensor:
        return mean_of(self.encoder(batch), batch)


class ShallowWords(nn.Module):
    def __init__(self, vocab_size: int, width: int, level: nn.Module) -> None:
        super().__init__()
        self.embeddings, self.level = nn.Embedding(vocab_size, width), level

    def forward(self, batch: Packed) -> Tensor:
        return self.level(self.embeddings(batch.ids), batch)[1]


class Hierarchy(nn.Module):
    """`words` makes a vector of each sentence, `sentences` reads them in context, and `head` serves the loss."""

    word_rarity: Tensor

    def __init__(self, shape: HierarchyShape) -> None:
        super().__init__()
        self.shape, encoder = shape, replace(shape.encoder, dropout=shape.dropout)
        on_words, on_sentences = (shape.positions in (level, "both") for level in ("words", "sentences"))
        plain = replace(encoder, position_encoding="learned", attention="softmax")
        self.adapter: nn.Module = nn.Identity()
        self.sentences: TransformerLevel | LstmLevel
        match shape.method:
            case "sha-nn":
                self.words = ShallowWords(encoder.vocab_size, encoder.embedding, LstmLevel(encoder.embedding, 512, 0.3))
                self.sentences = LstmLevel(512, 512, 0.3)
                self.head = nn.Linear(3 * 512, 1)
            case "shte":
                level = replace(plain, layers=2, hidden=128, heads=3, head_size=64, feed_forward=128, activation="relu")
                self.words = ShallowWords(encoder.vocab_size, 128, TransformerLevel(level, on_words, "max"))
                self.sentences = TransformerLevel(level, on_sentences, "max", shape.head)
                self.head = nn.Sequential(
                    nn.LayerNorm(3 * 128), nn.Linear(3 * 128, 256), nn.ReLU(), nn.LayerNorm(256), nn.Linear(256, 1)
                )
            case "siamese":
                self.words = PretrainedWords(encoder)
                self.sentences = TransformerLevel(replace(plain, layers=1), on_sentences, "mean", shape.head)
            case "supervised":
                self.words = PretrainedWords(encoder)
                level = replace(plain, layers=1, hidden=64, heads=4, feed_forward=128)
                self.adapter = nn.Linear(encoder.hidden, 64)
                nn.init.zeros_(self.adapter.weight)
                self.surface = nn.Sequential(nn.Linear(SURFACE_FEATURES, 128), nn.GELU(), nn.Linear(128, 64))
                self.sentences = TransformerLevel(level, on_sentences, "mean")
                self.head = nn.Linear(64, 2)
                self.register_buffer("word_rarity", torch.zeros(WORD_BUCKETS))

    def forward(self, vectors: Tensor, batch: Packed, surface: Tensor | None = None) -> Tensor:
        """From sentence vectors: two estimates of each sentence's worth if supervised, else each text's vector."""
        if surface is None:
            return self.sentences(vectors, batch)[1]
        vectors = keyed_dropout(vectors, batch.noise_keys, self.shape.dropout if self.training else 0.0)
        return self.head(self.sentences(0.1 * self.adapter(vectors) + self.surface(surface), batch)[0])

    def match(self, documents: Tensor, summaries: Tensor) -> Tensor:
        """The logit that each summary belongs to its document."""
        if self.shape.method == "siamese":
            return 20 * torch.cosine_similarity(documents.float(), summaries.float())
        return self.head(torch.cat([documents, summaries, (documents - summaries).abs()], dim=1)).squeeze(1)
