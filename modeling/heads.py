"""The encoder with a task on top."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoder import Encoder
from .layers import ACTIVATIONS, ModernLayer
from .packing import Packed, mean_of
from .products import Linear, Norm, keyed_dropout, linear
from .shape import Shape


class TaskModel(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = Encoder(shape)

    def add_word_head(self) -> None:
        self.word_transform = Linear(self.shape.hidden, self.shape.embedding, bias=not self.shape.modern)
        self.word_activation = ACTIVATIONS[self.shape.activation]()
        self.word_norm = Norm(self.shape.embedding, self.shape.norm_eps, bias=not self.shape.modern)

    def word_head(self, states: Tensor) -> Tensor:
        return self.word_norm(self.word_activation(self.word_transform(states)))

    def initialise(self) -> None:
        """BERT's starting weights. Where no norm follows the residual sum, what is added to it starts smaller."""
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)
        for layer in (layer for layer in self.modules() if isinstance(layer, ModernLayer)):
            for output in (layer.mix, layer.contract):
                output.weight.data /= (2 * self.shape.layers) ** 0.5


class PretrainingModel(TaskModel):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.pooler = Linear(shape.hidden, shape.hidden)
        self.pair_head = nn.Linear(shape.hidden, 2)
        self.add_word_head()
        self.word_bias = nn.Parameter(torch.zeros(shape.vocab_size))
        self.initialise()

    def word_logits(self, states: Tensor, halves: Tensor | None = None) -> Tensor:
        """Of a two-way state, only the half named is read: 0 tells of the next word, and 1 of the one before."""
        if halves is not None:
            states = (states.unflatten(-1, (2, -1)) * F.one_hot(halves, 2)[..., None]).flatten(-2)
        return linear(self.word_head(states), self.encoder.embeddings.words.weight, self.word_bias)

    def pair_logits(self, first_states: Tensor) -> Tensor:
        return self.pair_head(self.pooler(first_states).tanh())


class ClassificationModel(TaskModel):
    """As the stock classifiers: BERT's goes through its pooler, and ModernBERT's through its word head."""

    def __init__(self, shape: Shape, classes: int, pooling: str = "first") -> None:
        super().__init__(shape)
        self.pooling = pooling
        if shape.modern:
            self.add_word_head()
        else:
            self.pooler = Linear(shape.hidden, shape.hidden)
        self.classifier = nn.Linear(shape.hidden, classes)

    def forward(self, batch: Packed) -> Tensor:
        pooled = self.encoder(batch) if self.pooling == "first" else mean_of(self.encoder(batch.wanting_all()), batch)
        pooled = self.word_head(pooled) if self.shape.modern else self.pooler(pooled).tanh()
        dropout = self.shape.dropout if self.training else 0.0
        return self.classifier(keyed_dropout(pooled, batch.noise_keys[batch.wanted], dropout))


class TaggingModel(TaskModel):
    """As the stock token classifiers. It gives the logits of every token, end to end."""

    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__(shape)
        if shape.modern:
            self.add_word_head()
        self.classifier = nn.Linear(shape.hidden, classes)

    def forward(self, batch: Packed) -> Tensor:
        states = self.encoder(batch.wanting_all())
        states = self.word_head(states) if self.shape.modern else states
        return self.classifier(keyed_dropout(states, batch.noise_keys, self.shape.dropout if self.training else 0.0))
