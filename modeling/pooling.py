"""Attention pooling, with the compatibility and distribution functions that Galassi et al. (2019) survey.

States are [texts, words, width] and masks are [texts, words]. A compatibility function maps queries and keys to scores
of [texts, queries, keys]. A distribution function maps scores to weights, which are zero outside the mask.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import MASKED_SCORE

MAX_LOCATIONS = 128  # the positions that location-based attention tells apart
GAUSSIAN_SIGMA = 3.0  # the standard deviation of the Gaussian window, in words


class Dot(nn.Module):
    def __init__(self, width: int, scaled: bool = False) -> None:
        super().__init__()
        self.factor = width**-0.5 if scaled else 1.0

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.factor * queries @ keys.mT


class Cosine(Dot):
    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return F.normalize(queries, dim=-1) @ F.normalize(keys, dim=-1).mT


class Bilinear(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.between = nn.Linear(width, width, bias=False)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.between(queries) @ keys.mT


class Additive(nn.Module):
    def __init__(self, width: int, layers: int = 1) -> None:
        super().__init__()
        self.of_query, self.of_key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        further = (each for _ in range(layers - 1) for each in (nn.Linear(width, width), nn.Tanh()))
        self.score = nn.Sequential(nn.Tanh(), *further, nn.Linear(width, 1, bias=False))

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.score(self.of_query(queries)[:, :, None] + self.of_key(keys)[:, None]).squeeze(3)


class Location(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.places = nn.Linear(width, MAX_LOCATIONS)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.places(queries)[..., torch.arange(keys.shape[1], device=keys.device).clamp(max=MAX_LOCATIONS - 1)]


class Softmax(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, scores: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        return scores.masked_fill(~mask, MASKED_SCORE).softmax(dim=1) * mask


class Sigmoid(Softmax):
    def forward(self, scores: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        return scores.sigmoid() * mask


class GaussianWindow(Softmax):
    """Local attention around a position that the text's mean state predicts (Luong et al., 2015)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.centre = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1), nn.Sigmoid())

    def forward(self, scores: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(dim=1, keepdim=True).clamp(min=1)
        centres = (lengths - 1) * self.centre((states * mask[..., None]).sum(dim=1) / lengths).float()
        return super().forward(scores - (mask.cumsum(dim=1) - 1 - centres) ** 2 / (2 * GAUSSIAN_SIGMA**2), states, mask)


COMPATIBILITIES: dict[str, Callable[[int], nn.Module]] = {
    "dot": Dot,
    "scaled": partial(Dot, scaled=True),
    "cosine": Cosine,
    "bilinear": Bilinear,
    "additive": Additive,
    "deep": partial(Additive, layers=3),
    "location": Location,
}
DISTRIBUTIONS = {"softmax": Softmax, "sigmoid": Sigmoid, "gaussian": GaussianWindow}


class AttentionPooling(nn.Linear):
    """Weighs the words by their compatibility with one learnt query, which is this layer's weight."""

    def __init__(self, width: int, compatibility: str = "dot", distribution: str = "softmax") -> None:
        super().__init__(width, 1)
        self.match, self.distribute = COMPATIBILITIES[compatibility](width), DISTRIBUTIONS[distribution](width)

    def weights(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.distribute(self.match(self.weight[None], states)[:, 0].float() + self.bias, states, mask)

    def pool(self, states: Tensor, mask: Tensor, segments: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each text's vector and the weights of its words."""
        weights = self.weights(states, mask)
        return (states * weights[..., None]).sum(dim=1), weights


class CoAttention(nn.Module):
    """Pools a text and its context separately, and weighs each word by its best match in the other."""

    def __init__(self, width: int, compatibility: str = "dot", distribution: str = "softmax") -> None:
        super().__init__()
        self.match, self.distribute = COMPATIBILITIES[compatibility](width), DISTRIBUTIONS[distribution](width)
        self.join = nn.Linear(2 * width, width)

    def pool(self, states: Tensor, mask: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
        across = mask[:, :, None] & (segments[:, :, None] != segments[:, None, :])
        best = self.match(states, states).float().masked_fill(~across, MASKED_SCORE).amax(dim=1)
        scores = best * across.any(dim=1)  # without a context, all words get the same score
        weights = torch.stack([self.distribute(scores, states, mask & (segments == side)) for side in (0, 1)], dim=1)
        return self.join((weights @ states).flatten(1)), weights.sum(dim=1)


ATTENTION_POOLINGS = {"attention": AttentionPooling, "co-attention": CoAttention}
