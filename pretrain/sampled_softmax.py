"""The sampled softmax (Jean et al., 2015), which spares a small model most of the work of its output layer.

Each target is scored against one sample of the vocabulary for the whole step. A sampled piece is weighted by the
inverse of its chance of being drawn, so that the softmax's denominator is estimated without bias.
"""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.stateless_random import uniform
from ..modeling.heads import PretrainingModel
from ..modeling.ops import linear
from ..modeling.packing import Integers
from .data.masking import RandomStream

EXCLUDED = -1e4  # a logit that fp16 can hold, and that a softmax ignores


class NegativeSampler:
    """Draws pieces without replacement, by frequency to the power of 3/4. The commonest are in every sample."""

    def __init__(self, frequencies: Integers, columns: int, seed: int) -> None:
        # The last column is left for a target that was not drawn.
        self.size, self.seed, weights = columns - 1, seed, (frequencies + 1.0) ** 0.75
        ranked = np.sort(weights)[::-1]
        # Each candidate scale takes the pieces before it for certain, and shares the other draws among the rest.
        scales = (self.size - np.arange(self.size)) / np.cumsum(ranked[::-1])[::-1][: self.size]
        self.chances = np.minimum(1, scales.max() * weights)
        self._cumulative = np.cumsum(self.chances)

    def draw(self, labels: Integers, step_key: int) -> dict[str, NDArray]:
        """Return a step's candidates, the offsets of their logits, and each label's column among them."""
        # Systematic sampling takes every piece with exactly its chance, and none twice.
        points = np.arange(self.size) + uniform(self.seed, RandomStream.SOFTMAX, step_key)
        drawn = np.minimum(np.searchsorted(self._cumulative, points, side="right"), len(self.chances) - 1)
        candidates, columns = np.append(drawn, 0), np.searchsorted(drawn, labels)
        return {
            "candidates": candidates,
            "offsets": np.append(-np.log(self.chances[drawn]), EXCLUDED).astype(np.float32),
            "columns": np.where(candidates[columns] == labels, columns, self.size),
        }


def sampled_logits(model: PretrainingModel, states: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
    """Return the logits of the candidates, with each row's own label in its column. `states` may have spare rows."""
    hidden, labels = model.prediction_head(states), targets["labels"]
    ids, sizes = torch.cat([targets["candidates"], labels]), [len(targets["candidates"]), len(labels)]
    negatives, positives = model.encoder.embeddings.words.weight.index_select(0, ids).split(sizes)
    negative_bias, positive_bias = model.word_bias.index_select(0, ids).split(sizes)
    logits = linear(hidden, negatives, negative_bias + targets["offsets"])
    # A label is there for certain, so its logit takes no offset.
    own = (hidden[: len(labels)] * positives).sum(dim=1) + positive_bias
    return logits.index_put_(
        (torch.arange(len(labels), device=labels.device), targets["columns"]), own.to(logits.dtype)
    )
