"""The base class of optimizers, and the adapter that runs one on ZeRO's partitions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...core.errors import UserError
from ..settings import OptimizerSettings
from .partitions import Partition
from .whole_tensors import WholeTensors


@dataclass
class Shard:
    """This rank's part of one parameter during a step. Its tensors are flat, and all have the same length."""

    partition: Partition
    weight: Tensor
    grad: Tensor
    state: dict[str, Tensor]
    update: Tensor  # starts as the weight decay, and is finally added to the weight, times the learning rate


@dataclass(frozen=True)
class Step:
    """What an optimizer may need beside its shards. The tensors are on the device, so reading one makes a GPU wait."""

    count: Tensor  # the steps that have changed the weights, including this one
    whole: WholeTensors
    is_matrix: Tensor  # for each shard
    matmul_dtype: torch.dtype
    # Only a `fused` optimizer needs these two, which mean what they do in torch's fused kernels.
    grad_scale: Tensor
    found_inf: Tensor


class Optimizer(ABC):
    """An update rule. Gradient clipping, loss scaling, weight decay and checkpointing are done for it."""

    # Each name gives every parameter a tensor that starts at zero, and that a checkpoint holds in NAME.safetensors.
    state_names: ClassVar[tuple[str, ...]] = ()
    # Whether `update` itself divides the gradients by `step.grad_scale`, and keeps its state if `step.found_inf`.
    # That spares a pass over the gradients, and a wait for the device.
    fused: ClassVar[bool] = False

    def __init__(self, settings: OptimizerSettings) -> None:
        self.settings = settings

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        names = cls.state_names
        if isinstance(names, str) or not all(each.isidentifier() for each in names):
            raise UserError(f'{cls.__name__}.state_names must be a tuple of words, such as ("momentum",).')
        if taken := [each for each in names if each == "model" or each.startswith("training_")]:
            raise UserError(f"{cls.__name__}.state_names has '{taken[0]}', which a checkpoint keeps for its weights.")

    @abstractmethod
    def update(self, shards: Sequence[Shard], step: Step) -> None:
        """Advance each shard's state in place, and subtract its descent direction from `shard.update`."""

    def needs_whole_tensor(self, partition: Partition) -> bool:
        """Return whether `update` passes this parameter to `step.whole.map`, because its rule is not element-wise."""
        return False

    def lr_scales(self, shards: Sequence[Shard], step: Step) -> Tensor:
        """Return a factor on the learning rate for each shard. It is called after `update`."""
        return torch.ones_like(step.is_matrix)


class ShardedOptimizer(torch.optim.Optimizer):
    """The optimizer that DeepSpeed sees. It cuts ZeRO's flat buffer into shards, and applies an `Optimizer` to them."""

    def __init__(self, parameters: Iterable[Tensor], rule: Optimizer) -> None:
        # With one parameter group, DeepSpeed makes one flat buffer and calls `step` once.
        super().__init__(parameters, {"lr": rule.settings.peak_lr})
        self.rule = rule
        self.partitions: list[Partition] = []
        self._trained: list[Tensor] | None = None

    def bind(
        self, partitions: list[Partition], sharded: bool, matmul_dtype: torch.dtype, lr_factors: Mapping[str, float]
    ) -> None:
        """Allocate the state. `sharded` says whether other ranks hold the rest of each tensor, or a copy of it.

        `lr_factors` has the parameters that learn at another rate than the rest.
        """
        self.partitions, self.sharded, self.matmul_dtype = partitions, sharded, matmul_dtype
        self.whole = WholeTensors(partitions, sharded, self.rule.needs_whole_tensor)
        self.states = {
            partition.name: {name: torch.zeros_like(partition.weights()) for name in self.rule.state_names}
            for partition in partitions
        }
        self._owned, device = [each for each in partitions if each.length], partitions[0].buffer.device
        is_matrix = [len(partition.shape) > 1 for partition in self._owned]
        self._decays = [-self.rule.settings.weight_decay if matrix else 0.0 for matrix in is_matrix]
        # Everything that a step decides stays on the device, so that the host never waits for it.
        self._is_matrix = torch.tensor(is_matrix, device=device)
        self._lr_factors = torch.tensor([lr_factors.get(each.name, 1.0) for each in self._owned], device=device)
        self._updates, self.grad_norm = torch.zeros((), device=device), torch.zeros((), device=device)

    def connect_ranks(self) -> None:
        """Use each collective of a step and of a checkpoint once.

        NCCL allocates a connection when it is first used, and would later find the memory taken by torch's cache.
        """
        mapped = filter(self.rule.needs_whole_tensor, self._owned)
        if any(map(self.rule.needs_whole_tensor, self.partitions)):
            self.whole.map(torch.clone, {partition.name: partition.weights() for partition in mapped})
        if self.sharded:
            self.partitions[0].gather(self.partitions[0].weights())

    def train_only(self, rows: Mapping[str, list[int] | None] | None) -> None:
        """Let only these parameters move, whole or in the given rows, or with None all of them again.

        The state of the others still follows their gradients, so that their first steps are well scaled.
        """

        def mask(partition: Partition, rows: list[int] | None) -> Tensor:
            whole = torch.zeros(partition.shape, dtype=torch.bool)
            whole[slice(None) if rows is None else rows] = True
            return partition.shard_of(whole).to(partition.buffer.device)

        self._trained = None if rows is None else [mask(each, rows.get(each.name, [])) for each in self._owned]

    @property
    def updates(self) -> int:
        """The number of steps that changed the weights."""
        return int(self._updates)

    @updates.setter
    def updates(self, count: int) -> None:
        self._updates.fill_(count)

    def begin_step(self, lr: float, loss_scale: float) -> None:
        # At stage 3 DeepSpeed does not call `step` after a gradient that is not finite, so the norm starts as NaN.
        self.lr, self.loss_scale, self.grad_norm = lr, loss_scale, torch.full_like(self.grad_norm, math.nan)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the weights and the state, or leave both untouched if the gradient is not finite."""
        assert self.partitions, "the optimizer must be bound to its partitions before it steps"
        weights, grads = [each.weights() for each in self._owned], [each.gradient() for each in self._owned]
        self.grad_norm = (self.whole.total_norm(grads) / self.loss_scale).float()
        finite = self.grad_norm.isfinite()
        self._updates += finite
        clipping = ((self.grad_norm + 1e-6) / (self.rule.settings.clip or math.inf)).nan_to_num().clamp(min=1)
        grad_scale = self.loss_scale * clipping
        if not self.rule.fused:
            if not finite:
                return
            grads = torch._foreach_div(grads, grad_scale)

        decays = torch._foreach_mul(weights, self._decays)
        shards = [
            Shard(partition, weight, grad, self.states[partition.name], decay)
            for partition, weight, grad, decay in zip(self._owned, weights, grads, decays, strict=True)
        ]
        step = Step(self._updates, self.whole, self._is_matrix, self.matmul_dtype, grad_scale, (~finite).float())
        self.rule.update(shards, step)
        rates = (self.lr * self.rule.lr_scales(shards, step) * finite * self._lr_factors).float()
        for shard, trained in zip(shards, self._trained or [], strict=False):
            shard.update *= trained
        torch._foreach_addcmul_(weights, [shard.update for shard in shards], rates.unbind())
