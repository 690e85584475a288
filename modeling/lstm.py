"""LSTMs over packed batches, for the classifiers on word vectors and the `sha-nn` summarizer."""

import torch
from torch import Tensor, nn

from .ops import keyed_dropout
from .packing import PackedBatch
from .shallow.pooling import AttentionPooling


def run_lstm(lstm: nn.LSTM, states: Tensor, batch: PackedBatch) -> Tensor:
    """Return the LSTM's state at each token. Padding comes after the real steps, so it cannot affect them."""
    buckets = batch.layout.buckets
    # Under any autocast cuDNN would run it in fp16, with no loss scale to protect its gradients.
    with torch.autocast(states.device.type, enabled=False):
        return buckets.join([lstm(bucket.float())[0] for bucket in buckets.split(states)])


class AttentiveLstm(nn.Module):
    """A forward LSTM with attention pooling."""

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
