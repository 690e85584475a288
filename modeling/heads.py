"""The encoder with the heads of the stock classes: for pretraining, sequence classification and tagging."""

import torch
from torch import Tensor, nn

from .config import EncoderConfig
from .encoder import Encoder
from .layers import ACTIVATIONS, ModernBertLayer
from .ops import LayerNorm, Linear, keyed_dropout, linear
from .packing import PackedBatch, mean_pool


class EncoderWithHead(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)

    def add_prediction_head(self) -> None:
        """Add the dense layer, activation and norm that precede the output embeddings of a masked language model."""
        self.word_transform = Linear(self.config.hidden, self.config.embedding, bias=not self.config.modern)
        self.word_activation = ACTIVATIONS[self.config.activation]()
        self.word_norm = LayerNorm(self.config.embedding, self.config.norm_eps, bias=not self.config.modern)

    def prediction_head(self, states: Tensor) -> Tensor:
        return self.word_norm(self.word_activation(self.word_transform(states)))


class PretrainingModel(EncoderWithHead):
    """The counterpart of `BertForPreTraining`, with a masked language model head and a sentence pair head."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.pooler = Linear(config.hidden, config.hidden)
        self.pair_head = nn.Linear(config.hidden, 2)
        self.add_prediction_head()
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self._init_weights()

    def _init_weights(self) -> None:
        """Initialise as BERT does. A pre-norm layer's output projections are scaled down by the depth."""
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)
        for layer in (layer for layer in self.modules() if isinstance(layer, ModernBertLayer)):
            for projection in (layer.out_proj, layer.down_proj):
                projection.weight.data /= (2 * self.config.layers) ** 0.5

    def word_logits(self, states: Tensor) -> Tensor:
        """Return logits over the vocabulary. The output matrix is tied to the word embeddings."""
        return linear(self.prediction_head(states), self.encoder.embeddings.words.weight, self.word_bias)

    def pair_logits(self, first_states: Tensor) -> Tensor:
        return self.pair_head(self.pooler(first_states).tanh())


class ClassificationModel(EncoderWithHead):
    """The stock sequence classifiers. BERT's goes through its pooler, and ModernBERT's through its prediction head."""

    def __init__(self, config: EncoderConfig, classes: int, pooling: str = "first") -> None:
        super().__init__(config)
        self.pooling = pooling
        if config.modern:
            self.add_prediction_head()
        else:
            self.pooler = Linear(config.hidden, config.hidden)
        self.classifier = nn.Linear(config.hidden, classes)

    def forward(self, batch: PackedBatch) -> Tensor:
        if self.pooling == "first":
            pooled = self.encoder(batch)
        else:
            pooled = mean_pool(self.encoder(batch.with_all_outputs()), batch)
        pooled = self.prediction_head(pooled) if self.config.modern else self.pooler(pooled).tanh()
        return self.classifier(keyed_dropout(pooled, batch.dropout_keys[batch.output_rows], self.encoder.dropout))


class TaggingModel(EncoderWithHead):
    """The stock token classifiers. It returns the logits of every token, packed end to end."""

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__(config)
        if config.modern:
            self.add_prediction_head()
        self.classifier = nn.Linear(config.hidden, classes)

    def forward(self, batch: PackedBatch) -> Tensor:
        states = self.encoder(batch.with_all_outputs())
        states = self.prediction_head(states) if self.config.modern else states
        return self.classifier(keyed_dropout(states, batch.dropout_keys, self.encoder.dropout))
