"""The built-in optimizers: AdamW, LAMB and Muon. The table in `settings.py` names them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .settings import AdamSettings
from .zero.optimizer import Optimizer, Shard, Step
from .zero.partitions import Partition


class AdamW(Optimizer):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    settings: AdamSettings
    state_names = ("exp_avg", "exp_avg_sq")
    fused = True

    def update(self, shards: Sequence[Shard], step: Step) -> None:
        self._fused_adam(shards, step, lr=1.0, beta1=self.settings.betas[0], grad_scale=step.grad_scale)

    def _fused_adam(
        self, shards: Sequence[Shard], step: Step, lr: float, beta1: float, grad_scale: Tensor | None
    ) -> None:
        """Advance both moments, and subtract `lr` times Adam's step from each shard's update, in one kernel."""
        if not shards:
            return
        torch._fused_adam_(
            [shard.update for shard in shards],
            [shard.grad for shard in shards],
            [shard.state["exp_avg"] for shard in shards],
            [shard.state["exp_avg_sq"] for shard in shards],
            max_exp_avg_sqs=[],
            state_steps=[step.count] * len(shards),
            lr=lr,
            beta1=beta1,
            beta2=self.settings.betas[1],
            eps=self.settings.eps,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
            grad_scale=grad_scale,
            found_inf=step.found_inf,
        )


class Lamb(AdamW):
    """LAMB (You et al., 2020), which scales each matrix's Adam step by the ratio of its norm to the step's.

    A stock LAMB takes that trust ratio over whatever tensor it is given. Under ZeRO that is a rank's flat slice, so it
    silently becomes another algorithm, which changes with the number of ranks. Here the norms are of whole tensors.
    """

    # A trust ratio moves a tensor in proportion to its size, so a bias that starts at zero would hardly ever move.
    # As in the reference LAMB, biases and norms take a plain Adam step, here scaled down from LAMB's higher rates.
    VECTOR_RATIO = 0.1

    def lr_scales(self, shards: Sequence[Shard], step: Step) -> Tensor:
        weight, update = step.whole.norms([shard.weight for shard in shards], [shard.update for shard in shards])
        trust_ratios = torch.where((weight > 0) & (update > 0), weight / update, 1.0)
        return torch.where(step.is_matrix, trust_ratios, self.VECTOR_RATIO)


class Muon(AdamW):
    """Muon (Jordan et al., 2024), which orthogonalises each hidden matrix's momentum, and leaves the rest to AdamW."""

    MOMENTUM = 0.95

    def needs_whole_tensor(self, partition: Partition) -> bool:
        # The two rows of a binary classifier are opposites, and not a map between two spaces.
        return partition.is_linear and min(partition.shape) > 2

    def update(self, shards: Sequence[Shard], step: Step) -> None:
        matrices = [shard for shard in shards if self.needs_whole_tensor(shard.partition)]
        for shard in matrices:
            shard.grad = shard.grad / step.grad_scale
        # Adam's kernel keeps the momentum. Its second moment lets the run continue under another optimizer.
        self._fused_adam(matrices, step, lr=0.0, beta1=self.MOMENTUM, grad_scale=None)
        nesterov = {each.partition.name: each.grad.lerp_(each.state["exp_avg"], self.MOMENTUM) for each in matrices}
        orthogonal = step.whole.map(lambda matrix: orthogonalise(matrix, step.matmul_dtype), nesterov)
        for shard in matrices:
            shard.update -= orthogonal[shard.partition.name]
        super().update([shard for shard in shards if not self.needs_whole_tensor(shard.partition)], step)


def orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring every singular value near 1 by five Newton-Schulz iterations. A matrix that is not finite gives zero.

    The result is scaled to the usual size of an Adam step, so that one rate serves both (Liu et al., 2025).
    """
    (a, b, c), tall = (3.4445, -4.7750, 2.0315), matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if tall else matrix
    wide = (wide / wide.norm().clamp(min=1e-7)).to(dtype).nan_to_num(0, 0, 0)
    for _ in range(5):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return (wide.T if tall else wide).float() * (0.2 * math.sqrt(max(matrix.shape)))
