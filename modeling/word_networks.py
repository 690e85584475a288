"""Small networks on frozen word vectors. Each gives every word a state of size `hidden`, for a head to pool."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import EncoderConfig
from .encoder import LayerStack, sinusoids
from .ops import keyed_dropout
from .packing import PackedBatch, offsets_within, to_device
from .pooling import AttentionPooling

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


def run_lstm(lstm: nn.LSTM, states: Tensor, batch: PackedBatch) -> Tensor:
    """Return the LSTM's state at each token. Padding comes after the real steps, so it cannot affect them."""
    buckets = batch.layout.buckets
    # Under any autocast cuDNN would run it in fp16, with no loss scale to protect its gradients.
    with torch.autocast(states.device.type, enabled=False):
        return buckets.join([lstm(bucket.float())[0] for bucket in buckets.split(states)])


class AttentiveLstm(nn.Module):
    """A forward LSTM with attention pooling, which the `sha-nn` summarizer uses too."""

    def __init__(self, inputs: int, width: int, dropout: float, *attention: str) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(inputs, width, batch_first=True), dropout
        self.scorer = AttentionPooling(width, *attention)

    def forward(self, states: Tensor, batch: PackedBatch) -> tuple[Tensor, Tensor]:
        """Return the state of each token, and the pooled vector of each sequence."""
        states = self.read(states, batch)
        return states, self.scorer.pool(*batch.layout.padded(states))[0]

    def attention_received(self, states: Tensor, batch: PackedBatch) -> Tensor:
        """Return each token's pooling weight, scaled so that the mean in a sequence is 1."""
        states, mask = batch.layout.padded(self.read(states, batch))
        received = self.scorer.weights(states, mask) * mask.sum(dim=1, keepdim=True)
        return batch.layout.unpadded(received)

    def read(self, states: Tensor, batch: PackedBatch) -> Tensor:
        """Return the state of each token, without pooling."""
        states = keyed_dropout(states, batch.dropout_keys, self.dropout if self.training else 0.0)
        return run_lstm(self.lstm, states, batch)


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
        words = keyed_dropout(self.embeddings(batch.ids), batch.dropout_keys, self.dropout)
        lengths = batch.layout.lengths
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
