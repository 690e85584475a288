"""The hierarchical networks, which encode each sentence's words and then the document's sentences."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from ...modeling.config import EncoderConfig
from ...modeling.encoder import Encoder, sinusoids
from ...modeling.foreign import ForeignEncoder
from ...modeling.layers import BertLayer
from ...modeling.ops import keyed_dropout
from ...modeling.packing import PackedBatch, mean_pool
from ...modeling.word_networks import AttentiveLstm
from .features import SURFACE_FEATURES, WORD_BUCKETS


@dataclass(frozen=True)
class HierarchicalConfig:
    """config.json stores it under `shape`."""

    method: str
    encoder: EncoderConfig  # the pretrained one; `shte` takes only its vocabulary, and `sha-nn` its word embeddings
    positions: Literal["sentences", "words", "both", "none"] = "sentences"
    head: int | None = None  # the head whose attention ranks the sentences, or None for the mean of all
    dropout: float = 0.0
    # The `transformers` configuration of an encoder that runs through its own code. `encoder` then has only its sizes.
    foreign: dict[str, Any] | None = None
    inherits_mask: bool = False  # whether the new layers keep the encoder's causal or sliding-window attention

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), encoder=EncoderConfig.from_dict(values["encoder"]))


class TransformerLevel(nn.Module):
    """New Transformer layers over words or over sentences. It has the interface of `AttentiveLstm`."""

    def __init__(self, config: HierarchicalConfig, over: str, pooling: Literal["max", "mean"], **sizes: Any) -> None:
        """`sizes` are the fields in which the layers differ from the pretrained encoder's."""
        super().__init__()
        plain = {"position_encoding": "learned", "attention": "softmax", "dropout": config.dropout}
        plain |= {} if config.inherits_mask else {"reading": "whole", "window": None}
        self.layer_config = replace(config.encoder, **plain, **sizes)
        self.adds_positions, self.pooling, self.head = config.positions in (over, "both"), pooling, config.head
        self.layers = nn.ModuleList(BertLayer(self.layer_config) for _ in range(self.layer_config.layers))

    def forward(self, states: Tensor, batch: PackedBatch) -> tuple[Tensor, Tensor]:
        states = self._run_layers(states, batch, len(self.layers))
        return states, batch.layout.padded(states)[0].amax(dim=1) if self.pooling == "max" else mean_pool(states, batch)

    def attention_received(self, states: Tensor, batch: PackedBatch) -> Tensor:
        """Return the last layer's attention to each item, summed over the queries, so that the mean is 1."""
        last: Any = self.layers[-1]
        weights = last.attention_weights(self._run_layers(states, batch, len(self.layers) - 1), batch.layout)
        received = (weights.mean(dim=1) if self.head is None else weights[:, self.head]).sum(dim=1)
        return batch.layout.unpadded(received)

    def _run_layers(self, states: Tensor, batch: PackedBatch, count: int) -> Tensor:
        if self.adds_positions:
            states = states + sinusoids(batch.positions, self.layer_config.hidden)
        for layer in list(self.layers)[:count]:
            states = layer(states, batch, self.layer_config.dropout if self.training else 0.0, last=False)
        return states


class PretrainedSentenceEncoder(nn.Module):
    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__()
        self.encoder = (
            ForeignEncoder(config.foreign, config.dropout)
            if config.foreign
            else Encoder(replace(config.encoder, dropout=config.dropout))
        )

    def forward(self, batch: PackedBatch) -> Tensor:
        return mean_pool(self.encoder(batch), batch)


class ShallowSentenceEncoder(nn.Module):
    def __init__(self, vocab_size: int, width: int, level: nn.Module) -> None:
        super().__init__()
        self.embeddings, self.level = nn.Embedding(vocab_size, width), level

    def forward(self, batch: PackedBatch) -> Tensor:
        return self.level(self.embeddings(batch.ids), batch)[1]


class HierarchicalModel(nn.Module):
    """`words` gives each sentence a vector, `sentences` puts those in context, and `head` serves the loss.

    By default it learns to match documents with summaries, and a sentence's score is the attention that it receives.
    """

    words: PretrainedSentenceEncoder | ShallowSentenceEncoder
    sentences: TransformerLevel | AttentiveLstm
    head: nn.Module

    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, vectors: Tensor, batch: PackedBatch, surface: Any) -> Tensor:
        """Return one vector for each text, from the vectors of its sentences."""
        return self.sentences(vectors, batch)[1]

    def sentence_scores(self, vectors: Tensor, batch: PackedBatch, surface: Any) -> Tensor:
        return self.sentences.attention_received(vectors, batch)

    def match(self, documents: Tensor, summaries: Tensor) -> Tensor:
        """Return the logit that each summary belongs to its document."""
        return self.head(torch.cat([documents, summaries, (documents - summaries).abs()], dim=1)).squeeze(1)


class SupervisedModel(HierarchicalModel):
    word_rarity: Tensor  # see `hashed_idf`

    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__(config)
        self.words = PretrainedSentenceEncoder(config)
        self.adapter = nn.Linear(config.encoder.hidden, 64)
        nn.init.zeros_(self.adapter.weight)
        self.surface = nn.Sequential(nn.Linear(SURFACE_FEATURES, 128), nn.GELU(), nn.Linear(128, 64))
        self.sentences = TransformerLevel(config, "sentences", "mean", layers=1, hidden=64, heads=4, feed_forward=128)
        self.head = nn.Linear(64, 2)
        self.register_buffer("word_rarity", torch.zeros(WORD_BUCKETS))

    def forward(self, vectors: Tensor, batch: PackedBatch, surface: Any) -> Tensor:
        """Return two values for each sentence: the logit that the oracle picks it, and its ROUGE alone."""
        vectors = keyed_dropout(vectors, batch.dropout_keys, self.config.dropout if self.training else 0.0)
        return self.head(self.sentences(0.1 * self.adapter(vectors) + self.surface(surface), batch)[0])

    def sentence_scores(self, vectors: Tensor, batch: PackedBatch, surface: Any) -> Tensor:
        return self(vectors, batch, surface).sum(dim=1)


class SiameseModel(HierarchicalModel):
    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__(config)
        self.words = PretrainedSentenceEncoder(config)
        self.sentences = TransformerLevel(config, "sentences", "mean", layers=1)

    def match(self, documents: Tensor, summaries: Tensor) -> Tensor:
        return 20 * torch.cosine_similarity(documents.float(), summaries.float())


class ShteModel(HierarchicalModel):
    """The Siamese hierarchical Transformer encoder of González et al."""

    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__(config)
        sizes = {"layers": 2, "hidden": 128, "heads": 3, "head_size": 64, "feed_forward": 128, "activation": "relu"}
        level = TransformerLevel(config, "words", "max", **sizes)
        self.words = ShallowSentenceEncoder(config.encoder.vocab_size, 128, level)
        self.sentences = TransformerLevel(config, "sentences", "max", **sizes)
        self.head = nn.Sequential(
            nn.LayerNorm(3 * 128), nn.Linear(3 * 128, 256), nn.ReLU(), nn.LayerNorm(256), nn.Linear(256, 1)
        )


class ShaNnModel(HierarchicalModel):
    """The Siamese hierarchical attention network of González et al."""

    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__(config)
        width = config.encoder.embedding
        self.words = ShallowSentenceEncoder(config.encoder.vocab_size, width, AttentiveLstm(width, 512, 0.3))
        self.sentences = AttentiveLstm(512, 512, 0.3)
        self.head = nn.Linear(3 * 512, 1)


NETWORKS = {"supervised": SupervisedModel, "siamese": SiameseModel, "shte": ShteModel, "sha-nn": ShaNnModel}
