"""Small networks on frozen word vectors. Each gives every word a state, `shape.hidden` wide, for a head to pool."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..encoder import Layers, sinusoids
from ..hierarchy import LstmLevel, through_lstm
from ..packing import Packed, offsets_within, to_device
from ..products import keyed_dropout
from ..shape import Shape

WINDOWS = (3, 4, 5)  # of the convolutions, in words


class WordVectors(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embeddings = nn.Embedding(shape.vocab_size, shape.embedding).requires_grad_(False)

    @property
    def dropout(self) -> float:
        return self.shape.dropout if self.training else 0.0

    def after_pooling(self, vectors: Tensor, noise_keys: Tensor) -> Tensor:
        return vectors


class TransformerWords(WordVectors):
    """González et al.'s TE."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.layers = Layers(shape)

    def forward(self, batch: Packed) -> Tensor:
        # Every word takes the key of its text's first, so a dropped channel is gone from the whole text.
        firsts = torch.arange(len(batch.ids), device=batch.ids.device) - batch.positions
        words = keyed_dropout(self.embeddings(batch.ids), batch.noise_keys[firsts], self.dropout)
        if self.shape.position_encoding == "sinusoidal":
            words = words + sinusoids(batch.positions, self.shape.hidden)
        return self.layers.last(words, batch, dropout=0.0)


class AveragedWords(WordVectors):
    """Iyyer et al.'s DAN, whose layers follow the pooling."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        widths = [shape.embedding, *[shape.hidden] * shape.layers]
        self.layers = nn.ModuleList(map(nn.Linear, widths, widths[1:]))

    def forward(self, batch: Packed) -> Tensor:
        words = self.embeddings(batch.ids)
        return words * keyed_dropout(torch.ones_like(words[:, :1]), batch.noise_keys, self.dropout)

    def after_pooling(self, vectors: Tensor, noise_keys: Tensor) -> Tensor:
        for layer in self.layers:
            vectors = keyed_dropout(layer(vectors).relu(), noise_keys, self.dropout)
        return vectors


class LstmWords(WordVectors):
    """A forward LSTM. The query of the attention that pools it is stored with it."""

    def __init__(self, shape: Shape, *attention: str) -> None:
        super().__init__(shape)
        self.level = LstmLevel(shape.embedding, shape.hidden, shape.dropout, *attention)

    def forward(self, batch: Packed) -> Tensor:
        return self.level.read(self.embeddings(batch.ids), batch)


class TwoWayLstmWords(WordVectors):
    """Half of a word's state has read the text up to it, and half has read back to it from the end."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.forwards, self.backwards = (nn.LSTM(shape.embedding, shape.hidden // 2, batch_first=True) for _ in "fb")

    def forward(self, batch: Packed) -> Tensor:
        words, lengths = keyed_dropout(self.embeddings(batch.ids), batch.noise_keys, self.dropout), batch.layout.lengths
        mirrored = to_device(lengths.cumsum().repeat(lengths) - 1 - offsets_within(lengths), words.device)
        backwards = through_lstm(self.backwards, words[mirrored], batch)[mirrored]
        return torch.cat([through_lstm(self.forwards, words, batch), backwards], dim=1)


class ConvolvedWords(WordVectors):
    """Kim's CNN. A word's state is that of the windows which it opens."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.filters = nn.ModuleList(nn.Conv1d(shape.embedding, shape.hidden // len(WINDOWS), each) for each in WINDOWS)

    def forward(self, batch: Packed) -> Tensor:
        words, real = batch.layout.padded(self.embeddings(batch.ids))
        channels = (words * real[..., None]).mT
        found = [each(F.pad(channels, (0, size - 1))) for each, size in zip(self.filters, WINDOWS, strict=True)]
        return torch.cat(found, dim=1).mT.flatten(0, 1)[batch.layout.rectangle.unpad].relu()

    def after_pooling(self, vectors: Tensor, noise_keys: Tensor) -> Tensor:
        return keyed_dropout(vectors, noise_keys, self.dropout)
