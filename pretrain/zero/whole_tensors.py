"""Norms and other functions of whole tensors, which ZeRO has cut into shards."""

from collections.abc import Callable, Mapping, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from .partitions import Partition


def assign_owners(shapes: Mapping[str, Sequence[int]], ranks: int) -> dict[str, int]:
    """Give each tensor to a rank, the costliest first to the least loaded. The cost is that of orthogonalising it."""
    costs = {name: min(shape) ** 2 * (2 * max(shape) + min(shape)) for name, shape in shapes.items()}
    loads, owners = [0] * ranks, {}
    for name in sorted(costs, key=costs.__getitem__, reverse=True):
        owners[name] = owner = loads.index(min(loads))
        loads[owner] += costs[name]
    return owners


class WholeTensors:
    """Collective operations on this rank's shards. Every rank must build one, and make the same calls."""

    def __init__(self, partitions: list[Partition], sharded: bool, is_mapped: Callable[[Partition], bool]) -> None:
        """`is_mapped` selects the parameters that `map` will be given."""
        rank, ranks, device = dist.get_rank(), dist.get_world_size(), partitions[0].buffer.device
        self.sharded, self._count, self._empty = sharded, len(partitions), partitions[0].buffer.new_empty(0)
        self._held = torch.tensor([index for index, each in enumerate(partitions) if each.length], device=device)

        mapped = {partition.name: partition for partition in partitions if is_mapped(partition)}
        self._shapes = {name: partition.shape for name, partition in mapped.items()}
        self._owners = assign_owners(self._shapes, ranks)
        self._by_owner = sorted(mapped, key=self._owners.__getitem__)
        self._own = [name for name in self._by_owner if self._owners[name] == rank]
        lengths = torch.zeros(ranks, len(mapped), dtype=torch.int64)
        if mapped:
            lengths[rank] = torch.tensor([mapped[name].length for name in self._by_owner])
            dist.all_reduce(lengths)
        owners = torch.tensor([self._owners[name] for name in self._by_owner], dtype=torch.int64)
        incoming = lengths[:, owners == rank]  # how much of each of this rank's own tensors every rank holds
        self._sent = [int(lengths[rank, owners == owner].sum()) for owner in range(ranks)]
        self._received, self._piece_lengths = incoming.sum(dim=1).tolist(), incoming.flatten().tolist()

    def norms(self, *quantities: Sequence[Tensor]) -> Tensor:
        """Return [quantities, shards]: the norm of the whole tensor that each shard is part of, in one all-reduce."""
        return self._all_norms(quantities).index_select(1, self._held)

    def total_norm(self, shards: Sequence[Tensor]) -> Tensor:
        """Return the norm over all the parameters."""
        return self._all_norms([shards]).norm()

    def _all_norms(self, quantities: Sequence[Sequence[Tensor]]) -> Tensor:
        squares = self._empty.new_zeros(len(quantities), self._count, dtype=torch.float64)
        squares.index_copy_(1, self._held, torch.stack(list(map(_sums_of_squares, quantities))))
        if self.sharded:
            dist.all_reduce(squares)
        return squares.sqrt()

    def map(self, function: Callable[[Tensor], Tensor], shards: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Apply a function to each whole tensor, and return this rank's shards of the results, by parameter name.

        Each tensor has one owner, which receives its shards, does the work and sends them back. That takes two
        all-to-all exchanges, and no rank computes more than its share.
        """

        def apply(flat: Tensor, name: str) -> Tensor:
            return function(flat.view(self._shapes[name])).flatten()

        shards = {name: shards[name] for name in self._by_owner if name in shards}
        if not self.sharded:
            results = {
                name: apply(shard, name) if name in self._own else torch.empty_like(shard)
                for name, shard in shards.items()
            }
            if dist.get_world_size() > 1:
                for name, result in results.items():
                    dist.broadcast(result, self._owners[name])
            return results
        outgoing = torch.cat([self._empty, *shards.values()])
        arrived = outgoing.new_empty(sum(self._received))
        dist.all_to_all_single(arrived, outgoing, self._received, self._sent)
        pieces = arrived.split(self._piece_lengths) if self._own else ()
        for place, name in enumerate(self._own):
            parts = list(pieces[place :: len(self._own)])  # at every ZeRO stage, the shards follow each other by rank
            torch._foreach_copy_(parts, apply(torch.cat(parts), name).split([len(part) for part in parts]))
        dist.all_to_all_single(outgoing, arrived, self._sent, self._received)
        returned = outgoing.split([len(shard) for shard in shards.values()]) if shards else ()
        return dict(zip(shards, returned, strict=True))


def _sums_of_squares(tensors: Sequence[Tensor]) -> Tensor:
    if tensors[0].is_cuda:
        return torch.stack(torch._foreach_norm(list(tensors))).double().square()
    # A CPU sums a long fp32 vector with a visible error, and converting it to fp64 is slow, so it sums short pieces.
    sums = [torch.stack([piece @ piece for piece in each.split(1 << 17)]).sum(dtype=torch.float64) for each in tensors]
    return torch.stack(sums)
