"""Small networks on frozen word vectors. Each gives every word a state of size `hidden`, for a head to pool."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..config import EncoderConfig
from ..encoder import LayerStack, sinusoids
from ..lstm import AttentiveLstm, run_lstm
from ..ops import keyed_dropout
from ..packing import PackedBatch, offsets_within, to_device

KERNEL_SIZES = (3, 4, 5)  # the CNN's kernel sizes, in words


class WordVectorEncoder(nn.Module):
    """The base class, which holds the frozen table of word vectors."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embeddings = nn.Embedding(config.vocab_size, config.embedding).requires_grad_(False)

    @property
    def dropout(self) -> float:
        return self.config.dropout if self.training else 0.0

    def after_pooling(self, vectors: Tensor, dropout_keys: Tensor) -> Tensor:
        """Apply the layers or the dropout that follow the pooling."""
        return vectors


class WordTransformerEncoder(WordVectorEncoder):
    """The transformer encoder (TE) of González et al."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.layers = LayerStack(config)

    def forward(self, batch: PackedBatch) -> Tensor:
        # This is spatial dropout: every word takes the key of its text's first word, and so the same mask.
        firsts = torch.arange(len(batch.ids), device=batch.ids.device) - batch.positions
        words = keyed_dropout(self.embeddings(batch.ids), batch.dropout_keys[firsts], self.dropout)
        if self.config.position_encoding == "sinusoidal":
            words = words + sinusoids(batch.positions, self.config.hidden)
        return self.layers.final_states(words, batch, dropout=0.0)


class DanEncoder(WordVectorEncoder):
    """The deep averaging network of Iyyer et al., with word dropout. Its layers follow the pooling."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        widths = [config.embedding, *[config.hidden] * config.layers]
        self.layers = nn.ModuleList(map(nn.Linear, widths, widths[1:]))

    def forward(self, batch: PackedBatch) -> Tensor:
        words = self.embeddings(batch.ids)
        return words * keyed_dropout(torch.ones_like(words[:, :1]), batch.dropout_keys, self.dropout)

    def after_pooling(self, vectors: Tensor, dropout_keys: Tensor) -> Tensor:
        for layer in self.layers:
            vectors = keyed_dropout(layer(vectors).relu(), dropout_keys, self.dropout)
        return vectors


class AttentionLstmEncoder(WordVectorEncoder):
    """A forward LSTM, which also holds the query of its attention pooling."""

    def __init__(self, config: EncoderConfig, *attention: str) -> None:
        super().__init__(config)
        self.level = AttentiveLstm(config.embedding, config.hidden, config.dropout, *attention)

    def forward(self, batch: PackedBatch) -> Tensor:
        return self.level.read(self.embeddings(batch.ids), batch)


class BiLstmEncoder(WordVectorEncoder):
    """A bidirectional LSTM, with half of the hidden size in each direction."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.forwards = nn.LSTM(config.embedding, config.hidden // 2, batch_first=True)
        self.backwards = nn.LSTM(config.embedding, config.hidden // 2, batch_first=True)

    def forward(self, batch: PackedBatch) -> Tensor:
        words, lengths = (
            keyed_dropout(self.embeddings(batch.ids), batch.dropout_keys, self.dropout),
            batch.layout.lengths,
        )
        mirrored = to_device(lengths.cumsum().repeat(lengths) - 1 - offsets_within(lengths), words.device)
        backwards = run_lstm(self.backwards, words[mirrored], batch)[mirrored]
        return torch.cat([run_lstm(self.forwards, words, batch), backwards], dim=1)


class CnnEncoder(WordVectorEncoder):
    """Kim's CNN. A word's state holds the features of the windows that start at it."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        channels = config.hidden // len(KERNEL_SIZES)
        self.filters = nn.ModuleList(nn.Conv1d(config.embedding, channels, size) for size in KERNEL_SIZES)

    def forward(self, batch: PackedBatch) -> Tensor:
        words, mask = batch.layout.padded(self.embeddings(batch.ids))
        channels = (words * mask[..., None]).mT
        features = [each(F.pad(channels, (0, size - 1))) for each, size in zip(self.filters, KERNEL_SIZES, strict=True)]
        return batch.layout.unpadded(torch.cat(features, dim=1).mT).relu()

    def after_pooling(self, vectors: Tensor, dropout_keys: Tensor) -> Tensor:
        return keyed_dropout(vectors, dropout_keys, self.dropout)
