"""Packed batches, whose sequences lie end to end without padding.

All indices are built on the host, so that a forward pass never has to wait for the GPU.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .ops import spare_rows

Integers = NDArray[np.int64]
# From the flat rows of queries and of keys, which broadcast, to whether each query may attend to each key.
MaskFunction = Callable[[Tensor, Tensor], Tensor]


def starts_of(lengths: Integers) -> Integers:
    """Return the flat row at which each sequence starts."""
    return np.cumsum(lengths) - lengths


def offsets_within(lengths: Integers) -> Integers:
    """Return each token's position in its own sequence."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def to_device(array: NDArray, device: torch.device) -> Tensor:
    """Return the array as a tensor on the device, without waiting for the copy."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    # A new thread starts on GPU 0, and pinning memory there would give every rank a context on it.
    with torch.cuda.device(device):
        return tensor.pin_memory().to(device, non_blocking=True)


@dataclass(frozen=True)
class PaddedBuckets:
    """The indices that turn flat rows into a few padded buckets of neighbouring sequences, and back."""

    pad: Tensor  # the flat row for each cell of the buckets; a padding cell repeats a real row
    unpad: Tensor  # the cell of each flat row
    masks: list[Tensor]  # for each bucket, [sequences, length]: which cells hold a token

    def split(self, flat: Tensor) -> list[Tensor]:
        """Turn [tokens, ...] into one [sequences, length, ...] for each bucket."""
        cells = flat.index_select(0, self.pad).split([mask.numel() for mask in self.masks])
        return [bucket.unflatten(0, mask.shape) for bucket, mask in zip(cells, self.masks, strict=True)]

    def join(self, buckets: list[Tensor]) -> Tensor:
        """Undo `split`."""
        return torch.cat([bucket.flatten(0, 1) for bucket in buckets]).index_select(0, self.unpad)


class SequenceLayout:
    """Where each sequence lies in a flat tensor. Sequences that are sorted by length need the least padding."""

    def __init__(
        self, lengths: Integers, device: torch.device, cuts: Sequence[int] | None = None, spare: int = 0
    ) -> None:
        """`cuts` are the buckets' boundaries. The `spare` rows after the last sequence get copies of the first row."""
        self.lengths, self.device, self.spare = lengths, device, spare
        self.longest = int(lengths.max())
        self.cuts = cuts or _bucket_boundaries(lengths)

    def select(self, rows: Integers) -> "SequenceLayout":
        """Return the layout of these ascending flat rows, which must include a row of every sequence."""
        owners = np.searchsorted(np.cumsum(self.lengths), rows, side="right")
        return SequenceLayout(np.bincount(owners, minlength=len(self.lengths)), self.device, self.cuts)

    @cached_property
    def cu_seqlens(self) -> Tensor:
        """The cumulative sequence lengths, as flash attention takes them."""
        return to_device(np.append(0, np.cumsum(self.lengths)).astype(np.int32), self.device)

    @cached_property
    def buckets(self) -> PaddedBuckets:
        starts = starts_of(self.lengths)
        rows, masks = [], []
        for first, last in pairwise(self.cuts):
            lengths = self.lengths[first:last, None]
            columns = np.arange(lengths.max())
            rows.append((starts[first:last, None] + np.minimum(columns, lengths - 1)).ravel())
            masks.append(columns < lengths)
        cells = np.flatnonzero(np.concatenate([mask.ravel() for mask in masks]))
        return PaddedBuckets(
            pad=to_device(np.concatenate(rows), self.device),
            unpad=to_device(np.pad(cells, (0, self.spare)), self.device),
            masks=[to_device(mask, self.device) for mask in masks],
        )

    @cached_property
    def _one_bucket(self) -> PaddedBuckets:
        return SequenceLayout(self.lengths, self.device, [0, len(self.lengths)]).buckets

    def padded(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Return [sequences, longest, ...] and its attention mask. A padding cell repeats a real one."""
        return self._one_bucket.split(flat)[0], self._one_bucket.masks[0]

    def unpadded(self, padded: Tensor) -> Tensor:
        """Undo `padded`."""
        return padded.flatten(0, 1)[self._one_bucket.unpad]


def _bucket_boundaries(lengths: Integers, spread: float = 1.3, fewest: int = 4) -> list[int]:
    """Start a new bucket when the lengths drift apart, unless the current one has too few sequences."""
    cuts, anchor = [0], lengths[0]
    for index, length in enumerate(lengths.tolist()):
        if index - cuts[-1] >= fewest and not anchor / spread <= length <= anchor * spread:
            cuts.append(index)
            anchor = length
    return [*cuts, len(lengths)]


@dataclass
class Inspector:
    """Ablates heads and layers in one forward pass, and collects the attention weights that it computes."""

    head_mask: Tensor | None = None  # [layers, heads], which multiplies each head's output
    skipped_layers: frozenset[int] = frozenset()
    pooling: Tensor | None = None  # filled by attention pooling with its weights, [sequences, longest]
    records: bool = False  # whether to fill the next two fields
    embedded: Tensor | None = None  # the first layer's input, as a leaf whose gradient can be asked for
    attention: list[Tensor] = field(default_factory=list)  # each layer's attention weights


@dataclass(frozen=True)
class PackedBatch:
    """The encoder's input. The first four tensors have one entry for each token."""

    ids: Tensor
    segments: Tensor
    positions: Tensor
    dropout_keys: Tensor  # see `keyed_dropout`
    layout: SequenceLayout
    output_rows: Tensor  # the tokens whose final states are computed
    output_layout: SequenceLayout
    mask_function: MaskFunction | None = None  # restricts attention within each sequence
    inspector: Inspector = field(default_factory=Inspector)

    @classmethod
    def build(
        cls,
        ids: Integers,
        lengths: Integers,
        device: torch.device,
        *,
        segments: Integers | None = None,
        dropout_keys: Integers | None = None,
        output_rows: Integers | None = None,
        positions: Integers | None = None,
    ) -> Self:
        """Copy a batch to the device. By default it has one segment, and only the first tokens are output."""
        layout = SequenceLayout(lengths, device)
        output_rows = starts_of(lengths) if output_rows is None else output_rows
        return cls(
            ids=to_device(ids, device),
            segments=to_device(np.zeros_like(ids) if segments is None else segments, device),
            positions=to_device(offsets_within(lengths) if positions is None else positions, device),
            dropout_keys=to_device(np.arange(len(ids)) if dropout_keys is None else dropout_keys, device),
            layout=layout,
            output_rows=to_device(output_rows, device),
            output_layout=layout.select(output_rows),
        )

    @cached_property
    def shared(self) -> dict[Hashable, Tensor]:
        """What a layer has computed from the batch alone, for the next layers to reuse."""
        return {}

    def with_all_outputs(self) -> Self:
        """Return the batch with every token as an output row."""
        return replace(self, output_rows=torch.arange(len(self.ids), device=self.ids.device), output_layout=self.layout)

    def with_spare_rows(self) -> Self:
        """Return the batch with spare rows at its end, so that the matrix products have few distinct sizes."""
        spare, spare_outputs = (spare_rows(len(each), self.ids.device) for each in (self.ids, self.output_rows))
        if not (spare or spare_outputs) or self.inspector.records:
            return self
        inputs, outputs = self.layout, self.output_layout
        return replace(
            self,
            ids=F.pad(self.ids, (0, spare)),
            segments=F.pad(self.segments, (0, spare)),
            positions=F.pad(self.positions, (0, spare)),
            dropout_keys=F.pad(self.dropout_keys, (0, spare)),
            layout=SequenceLayout(inputs.lengths, inputs.device, inputs.cuts, spare),
            output_rows=F.pad(self.output_rows, (0, spare_outputs)),
            output_layout=SequenceLayout(outputs.lengths, outputs.device, outputs.cuts, spare_outputs),
        )


def mean_pool(states: Tensor, batch: PackedBatch) -> Tensor:
    """Return the mean of each sequence's token states."""
    padded, mask = batch.layout.padded(states)
    return (padded * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
