"""Which part of each parameter this rank updates.

ZeRO hands the optimizer one flat slice of all the parameters, with no record of where a tensor ends. LAMB and Muon need
those boundaries, and so do checkpoints that any number of ranks can load. No documented API gives them.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ...core.errors import Failure


@dataclass(frozen=True)
class Partition:
    """The elements `start` to `start + length` of a flattened parameter, which lie at `offset` in `buffer`."""

    name: str
    is_linear: bool  # whether the parameter is the weight of a linear layer
    shape: torch.Size
    start: int
    length: int  # 0 if other ranks hold the whole parameter
    buffer: Tensor  # the tensor that DeepSpeed attaches the gradient to, and reads the new weights from
    offset: int

    def weights(self) -> Tensor:
        return self.buffer.detach().view(-1)[self.offset : self.offset + self.length]

    def gradient(self) -> Tensor:
        assert self.buffer.grad is not None
        return self.buffer.grad.view(-1)[self.offset : self.offset + self.length]

    def shard_of(self, whole: Tensor) -> Tensor:
        return whole.reshape(-1)[self.start : self.start + self.length]

    def gather(self, shard: Tensor) -> Tensor:
        """Return the whole tensor on rank 0. The shards are summed as integers, which keeps every bit."""
        whole = shard.new_zeros(self.shape)
        self.shard_of(whole).copy_(shard)
        dist.reduce(whole.view(torch.int32), dst=0)
        return whole


def find_partitions(zero: Any, stage: int, parameters: Mapping[str, Any], linear: Container[Tensor]) -> list[Partition]:
    """Return one partition for each parameter, in order. `zero` is the optimizer that DeepSpeed wrapped around ours."""
    rank, partitions = dist.get_rank(), []
    for name, tensor in parameters.items():
        if stage == 0:
            place = tensor.shape, 0, tensor.numel(), tensor, 0
        elif stage < 3:
            place = _place_in_one_buffer(zero, tensor, rank)
        else:
            place = _place_at_stage_3(zero, tensor, rank)
        partitions.append(Partition(name, tensor in linear, *place))
    return partitions


def _place_in_one_buffer(zero: Any, tensor: Tensor, rank: int) -> tuple[torch.Size, int, int, Tensor, int]:
    """At stages 1 and 2 the parameters are views of one buffer, which is cut into equal consecutive slices."""
    [buffer], begin = zero.single_partition_of_fp32_groups, int(tensor.storage_offset())
    low, high = rank * buffer.numel(), (rank + 1) * buffer.numel()
    first, last = max(begin, low), min(begin + tensor.numel(), high)
    start, length, offset = (first - begin, last - first, first - low) if first < last else (0, 0, 0)
    return tensor.shape, start, length, buffer, offset


def _place_at_stage_3(zero: Any, tensor: Any, rank: int) -> tuple[torch.Size, int, int, Tensor, int]:
    """Each parameter is padded and cut into equal slices of its own, and a rank's slices lie end to end."""
    [buffer], [group], size = zero.fp32_partitioned_groups_flat, zero.fp16_groups, tensor.partition_numel()
    offset = sum(earlier.partition_numel() for earlier in group[: list(map(id, group)).index(id(tensor))])
    start = min(rank * size, tensor.ds_numel)
    return tensor.ds_shape, start, min(size, tensor.ds_numel - start), buffer, offset


def verify_partitions(partitions: list[Partition], originals: Mapping[str, Tensor], sharded: bool) -> None:
    """Check the partitions against the weights from before ZeRO, since wrong ones would train on without an error."""
    lengths = torch.tensor([partition.length for partition in partitions])
    if sharded:
        dist.all_reduce(lengths)
    for partition, total in zip(partitions, lengths.tolist(), strict=True):
        original = originals[partition.name]
        if total != original.numel() or not torch.equal(partition.weights().cpu(), partition.shard_of(original)):
            raise Failure(
                f"This DeepSpeed lays out {partition.name} in a way that tuitbert does not know. "
                "Install the version in constraints.txt."
            )
