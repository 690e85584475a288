"""Product-key memory (Lample et al., 2019): a large table that is searched through two small sets of sub-keys."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .config import EncoderConfig, MemoryConfig
from .layers import BertLayer


class ProductKeyMemory(nn.Module):
    def __init__(self, hidden: int, config: MemoryConfig) -> None:
        super().__init__()
        self.config, half = config, config.width // 2
        self.query = nn.Linear(hidden, config.heads * config.width)
        self.keys = nn.Parameter(torch.empty(config.heads, 2, config.keys, half).uniform_(-(half**-0.5), half**-0.5))
        self.values = nn.Parameter(0.02 * torch.randn(config.keys**2, hidden))
        self.usage: Tensor | None = None  # while it is set, it accumulates the weight that each row is given

    def forward(self, states: Tensor) -> Tensor:
        scores, rows = self.nearest(self.queries(states))
        weights, rows = scores.float().softmax(dim=2).flatten(1), rows.flatten(1)
        if self.usage is not None:
            self.usage.index_add_(0, rows.flatten(), weights.detach().flatten())
        return F.embedding_bag(rows, self.values, per_sample_weights=weights, mode="sum")

    def queries(self, states: Tensor) -> Tensor:
        """Return the sub-queries as [tokens, heads, 2, half]."""
        queries = self.query(states).unflatten(1, (self.config.heads, 2, -1))
        # The paper's batch norm would make a result depend on its batch.
        return F.layer_norm(queries, queries.shape[-1:])

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return each head's best scores and their rows, which are always among the pairs of the best sub-keys."""
        nearest = self.config.nearest
        scores, keys = torch.einsum("thpw,hpkw->thpk", queries, self.keys).topk(nearest)
        best, pairs = (scores[:, :, 0, :, None] + scores[:, :, 1, None, :]).flatten(2).topk(nearest)
        first, second = keys[:, :, 0].gather(2, pairs // nearest), keys[:, :, 1].gather(2, pairs % nearest)
        return best, first * self.config.keys + second


class MemoryLayer(BertLayer):
    """A BERT layer with a product-key memory in place of its feed-forward block."""

    def add_feed_forward(self, config: EncoderConfig) -> None:
        assert config.memory
        self.memory = ProductKeyMemory(config.hidden, config.memory)

    def feed_forward(self, states: Tensor) -> Tensor:
        return self.memory(states)
