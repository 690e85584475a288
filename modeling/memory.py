"""Product-key memory (Lample et al., 2019): a large table, read through two small sets of half-keys."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .shape import MemoryShape


class ProductKeyMemory(nn.Module):
    def __init__(self, hidden: int, shape: MemoryShape) -> None:
        super().__init__()
        self.shape, half = shape, shape.width // 2
        self.query = nn.Linear(hidden, shape.heads * shape.width)
        self.keys = nn.Parameter(torch.empty(shape.heads, 2, shape.keys, half).uniform_(-(half**-0.5), half**-0.5))
        self.values = nn.Parameter(0.02 * torch.randn(shape.keys**2, hidden))
        self.reads: Tensor | None = None  # if set, gathers the weight that each row is given

    def forward(self, states: Tensor) -> Tensor:
        scores, rows = self.nearest(self.queries(states))
        weights, rows = scores.float().softmax(dim=2).flatten(1), rows.flatten(1)
        if self.reads is not None:
            self.reads.index_add_(0, rows.flatten(), weights.detach().flatten())
        return F.embedding_bag(rows, self.values, per_sample_weights=weights, mode="sum")

    def queries(self, states: Tensor) -> Tensor:
        """[tokens, heads, 2, half]. Not the paper's batch norm, which would tie a result to its batch."""
        queries = self.query(states).unflatten(1, (self.shape.heads, 2, -1))
        return F.layer_norm(queries, queries.shape[-1:])

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Each head's best scores and their rows. The best sums are always among the sums of the best halves."""
        nearest = self.shape.nearest
        scores, keys = torch.einsum("thpw,hpkw->thpk", queries, self.keys).topk(nearest)
        best, pairs = (scores[:, :, 0, :, None] + scores[:, :, 1, None, :]).flatten(2).topk(nearest)
        first, second = keys[:, :, 0].gather(2, pairs // nearest), keys[:, :, 1].gather(2, pairs % nearest)
        return best, first * self.shape.keys + second
