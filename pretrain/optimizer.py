"""LAMB and AdamW that know where each tensor begins and ends under ZeRO.

Stock LAMB takes one trust ratio over whatever tensor it is given. Under ZeRO that is a rank's flat slice, so it
silently becomes another algorithm, and one that changes with the number of ranks. Here each rank measures its
share of every tensor, and one all-reduce completes the norms.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .settings import OptimizerSettings
from .shares import Share

# A trust ratio moves a tensor in proportion to its size, so a bias that starts at zero would hardly ever move.
# Like the reference LAMB we give biases and norms a plain Adam step, scaled down from LAMB's much higher rates.
VECTOR_RATIO = 0.1


class ShardedOptimizer(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], settings: OptimizerSettings) -> None:
        # One group, so that DeepSpeed makes one flat slice and calls `step` once.
        super().__init__(parameters, {"lr": settings.peak_lr})
        self.settings = settings
        self.lr = settings.peak_lr
        self.updates = 0
        self.grad_norm = math.nan
        self.shares: list[Share] = []

    def bind(self, shares: list[Share], divided: bool) -> None:
        """`divided` says whether other ranks hold the rest of each tensor, or a copy of it."""
        self.shares, self.divided = shares, divided
        self.exp_avg = [torch.zeros_like(share.weights()) for share in shares]
        self.exp_avg_sq = [torch.zeros_like(share.weights()) for share in shares]
        self.owned = [index for index, share in enumerate(shares) if share.length]
        self.is_matrix = [len(share.shape) > 1 for share in shares]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Leaves weights and moments untouched if the gradient is not finite."""
        assert self.shares, "the optimizer must be bound to its shares before it steps"
        settings, (beta1, beta2) = self.settings, self.settings.betas
        weights = [self.shares[index].weights() for index in self.owned]
        gradients = [self.shares[index].gradient() for index in self.owned]
        exp_avg = [self.exp_avg[index] for index in self.owned]
        exp_avg_sq = [self.exp_avg_sq[index] for index in self.owned]

        self.grad_norm = math.hypot(*self._norms(gradients)[0])
        if not math.isfinite(self.grad_norm):
            return
        if 0 < settings.clip < self.grad_norm:
            torch._foreach_mul_(gradients, settings.clip / (self.grad_norm + 1e-6))

        self.updates += 1
        torch._foreach_lerp_(exp_avg, gradients, 1 - beta1)
        torch._foreach_mul_(exp_avg_sq, beta2)
        torch._foreach_addcmul_(exp_avg_sq, gradients, gradients, 1 - beta2)

        # Adam's direction, m̂ / (√v̂ + ε), is built in the gradient's memory, which is no longer needed.
        updates, root_correction = gradients, math.sqrt(1 - beta2**self.updates)
        torch._foreach_copy_(updates, exp_avg_sq)
        torch._foreach_sqrt_(updates)
        torch._foreach_add_(updates, settings.eps * root_correction)
        torch._foreach_reciprocal_(updates)
        torch._foreach_mul_(updates, exp_avg)
        torch._foreach_mul_(updates, root_correction / (1 - beta1**self.updates))
        if matrices := [slot for slot, index in enumerate(self.owned) if self.is_matrix[index]]:
            decayed = [weights[slot] for slot in matrices]
            torch._foreach_add_([updates[slot] for slot in matrices], decayed, alpha=settings.weight_decay)

        ratios = self._trust_ratios(weights, updates) if settings.name == "lamb" else [1.0] * len(self.shares)
        torch._foreach_mul_(updates, [self.lr * ratios[index] for index in self.owned])
        torch._foreach_sub_(weights, updates)

    def _trust_ratios(self, weights: list[Tensor], updates: list[Tensor]) -> list[float]:
        return [
            (weight / update if weight and update else 1.0) if is_matrix else VECTOR_RATIO
            for is_matrix, weight, update in zip(self.is_matrix, *self._norms(weights, updates), strict=True)
        ]

    def _norms(self, *quantities: list[Tensor]) -> list[list[float]]:
        """For each quantity, given as this rank's parts, the norm of every whole tensor."""
        device = self.exp_avg[0].device
        # A CPU adds a long fp32 vector carelessly enough to show; a GPU's tree of sums is accurate, and faster.
        dtype = torch.float64 if device.type == "cpu" else None
        squares = torch.zeros(len(quantities), len(self.shares), dtype=torch.float64, device=device)
        for row, parts in zip(squares, quantities, strict=True):
            row[self.owned] = torch.stack(torch._foreach_norm(parts, 2, dtype=dtype)).double().square()
        if self.divided:
            dist.all_reduce(squares)
        return squares.sqrt().tolist()
