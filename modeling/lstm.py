"""LSTMs over packed batches, for the classifiers on word vectors and the `sha-nn` summarizer."""

import torch
from torch import Tensor, nn

from .packing import Packed
from .products import keyed_dropout
from .shallow.pooling import LearntQuery


def run_lstm(lstm: nn.LSTM, states: Tensor, batch: Packed) -> Tensor:
    """Return the LSTM's state at each token. Padding comes after the real steps, so it cannot affect them."""
    padding = batch.layout.padding
    buckets = states.index_select(0, padding.pad).split([real.numel() for real in padding.real])
    # Under any autocast cuDNN would run it in fp16, with no loss scale to protect its gradients.
    with torch.autocast(states.device.type, enabled=False):
        outputs = [
            lstm(bucket.float().unflatten(0, real.shape))[0].flatten(0, 1)
            for bucket, real in zip(buckets, padding.real, strict=True)
        ]
    return torch.cat(outputs).index_select(0, padding.unpad)


class AttentiveLstm(nn.Module):
    """A forward LSTM with attention pooling."""

    def __init__(self, inputs: int, width: int, dropout: float, *attention: str) -> None:
        super().__init__()
        self.lstm, self.dropout = nn.LSTM(inputs, width, batch_first=True), dropout
        self.scorer = LearntQuery(width, *attention)

    def forward(self, states: Tensor, batch: Packed) -> tuple[Tensor, Tensor]:
        """Return the state of each token, and the pooled vector of each sequence."""
        states = self.read(states, batch)
        return states, self.scorer.pool(*batch.layout.padded(states))[0]

    def attention_received(self, states: Tensor, batch: Packed) -> Tensor:
        """Return each token's pooling weight, scaled so that the mean in a sequence is 1."""
        states, real = batch.layout.padded(self.read(states, batch))
        received = self.scorer.weights(states, real) * real.sum(dim=1, keepdim=True)
        return received.flatten()[batch.layout.rectangle.unpad]

    def read(self, states: Tensor, batch: Packed) -> Tensor:
        """Return the state of each token, without pooling."""
        states = keyed_dropout(states, batch.noise_keys, self.dropout if self.training else 0.0)
        return run_lstm(self.lstm, states, batch)
