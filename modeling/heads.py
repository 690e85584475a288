"""The encoder with a task on top."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .dropout import keyed_dropout
from .encoder import ACTIVATIONS, Encoder
from .packing import Packed
from .shape import Shape


class TaskModel(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(shape)
        self.pooler = nn.Linear(shape.hidden, shape.hidden)

    def initialise(self) -> None:
        """BERT's starting weights."""
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)


class PretrainingModel(TaskModel):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.pair_head = nn.Linear(shape.hidden, 2)
        self.word_transform = nn.Linear(shape.hidden, shape.embedding)
        self.word_activation = ACTIVATIONS[shape.activation]()
        self.word_norm = nn.LayerNorm(shape.embedding, shape.norm_eps)
        self.word_bias = nn.Parameter(torch.zeros(shape.vocab_size))
        self.initialise()

    def forward(self, batch: Packed, masked: Tensor, firsts: Tensor) -> tuple[Tensor, Tensor]:
        """Word logits at `masked` and pair logits at `firsts`, both of which index `batch.wanted`."""
        states = self.encoder(batch)
        word_logits = self.word_logits(states.index_select(0, masked))
        return word_logits, self.pair_head(self.pooler(states.index_select(0, firsts)).tanh())

    def word_logits(self, states: Tensor) -> Tensor:
        words = self.word_norm(self.word_activation(self.word_transform(states)))
        return F.linear(words, self.encoder.embeddings.words.weight, self.word_bias)


class ClassificationModel(TaskModel):
    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__(shape)
        self.classifier = nn.Linear(shape.hidden, classes)
        self.initialise()

    def forward(self, batch: Packed) -> Tensor:
        pooled = self.pooler(self.encoder(batch)).tanh()
        dropout = self.shape.dropout if self.training else 0.0
        return self.classifier(keyed_dropout(pooled, batch.noise_keys[batch.wanted], dropout))
