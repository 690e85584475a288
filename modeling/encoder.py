"""The encoder: BERT or ALBERT arithmetic, on real tokens only."""

from functools import partial

from torch import Tensor, nn

from .attention import attend, attention_weights
from .dropout import keyed_dropout
from .packing import Layout, Packed
from .shape import Shape

ACTIVATIONS = {"gelu": nn.GELU, "gelu_new": partial(nn.GELU, approximate="tanh"), "relu": nn.ReLU}


class Embeddings(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.words = nn.Embedding(shape.vocab_size, shape.embedding)
        self.positions = nn.Embedding(shape.positions, shape.embedding)
        self.segments = nn.Embedding(shape.segments, shape.embedding)
        self.norm = nn.LayerNorm(shape.embedding, shape.norm_eps)
        self.widen = nn.Linear(shape.embedding, shape.hidden) if shape.factorised else nn.Identity()

    def forward(self, batch: Packed, dropout: float) -> Tensor:
        summed = self.words(batch.ids) + self.segments(batch.segments) + self.positions(batch.positions)
        return self.widen(keyed_dropout(self.norm(summed), batch.noise_keys, dropout))


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query = nn.Linear(shape.hidden, shape.attention_width)
        self.key = nn.Linear(shape.hidden, shape.attention_width)
        self.value = nn.Linear(shape.hidden, shape.attention_width)
        self.mix = nn.Linear(shape.attention_width, shape.hidden)
        self.attention_norm = nn.LayerNorm(shape.hidden, shape.norm_eps)
        self.expand = nn.Linear(shape.hidden, shape.feed_forward)
        self.activation = ACTIVATIONS[shape.activation]()
        self.contract = nn.Linear(shape.feed_forward, shape.hidden)
        self.output_norm = nn.LayerNorm(shape.hidden, shape.norm_eps)

    def forward(self, states: Tensor, batch: Packed, dropout: float, last: bool) -> Tensor:
        by_head = (self.heads, -1)
        key, value = self.key(states).unflatten(1, by_head), self.value(states).unflatten(1, by_head)
        queries, noise_keys = batch.layout, batch.noise_keys
        if last:
            # Every token is still attended to, but only the wanted ones need a new state.
            states, noise_keys = states.index_select(0, batch.wanted), noise_keys[batch.wanted]
            queries = batch.wanted_layout
        attended = attend(self.query(states).unflatten(1, by_head), key, value, queries, batch.layout)
        states = self.attention_norm(states + keyed_dropout(self.mix(attended.flatten(1)), noise_keys, dropout))
        update = self.contract(self.activation(self.expand(states)))
        return self.output_norm(states + keyed_dropout(update, noise_keys, dropout))

    def attention(self, states: Tensor, layout: Layout) -> Tensor:
        """The weights with which this layer would attend over `states`; see `attention_weights`."""
        query, key = (project(states).unflatten(1, (self.heads, -1)) for project in (self.query, self.key))
        return attention_weights(query, key, layout)


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = Embeddings(shape)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.distinct_layers))

    def forward(self, batch: Packed) -> Tensor:
        """The final states of `batch.wanted`."""
        dropout = self.shape.dropout if self.training else 0.0
        states = self.embeddings(batch, dropout)
        for depth in range(self.shape.layers):
            layer = self.layers[depth % len(self.layers)]
            states = layer(states, batch, dropout, last=depth == self.shape.layers - 1)
        return states
