"""Sequences laid end to end, without padding. Indices are built on the host, so a GPU never waits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from .products import rounded_rows

Integers = NDArray[np.int64]


def starts_of(lengths: Integers) -> Integers:
    return np.cumsum(lengths) - lengths


def offsets_within(lengths: Integers) -> Integers:
    """Each token's position in its own sequence."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def to_device(array: NDArray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    # A new thread starts on GPU 0, and pinning there would give every rank a context on it.
    with torch.cuda.device(device):
        return tensor.pin_memory().to(device, non_blocking=True)


@dataclass(frozen=True)
class Padding:
    """How to view flat rows as a few rectangles, each of neighbouring sequences, and back."""

    pad: Tensor  # the flat row for each cell of the rectangles; spare cells repeat a real row
    unpad: Tensor  # the cell of each flat row
    real: list[Tensor]  # for each rectangle, [sequences, width]: which cells hold a token

    def by_head(self, flat: Tensor) -> list[Tensor]:
        """From [tokens, heads, size] to each rectangle's [sequences, heads, width, size]."""
        cells = flat.index_select(0, self.pad).split([real.numel() for real in self.real])
        return [part.unflatten(0, real.shape).transpose(1, 2) for part, real in zip(cells, self.real, strict=True)]

    def flat(self, rectangles: list[Tensor]) -> Tensor:
        """The reverse of `by_head`."""
        return torch.cat([each.transpose(1, 2).flatten(0, 1) for each in rectangles]).index_select(0, self.unpad)


class Layout:
    """Where each sequence lies in a flat tensor. Sequences sorted by length waste least on padding."""

    def __init__(
        self, lengths: Integers, device: torch.device, cuts: Sequence[int] | None = None, spare: int = 0
    ) -> None:
        """`spare` rows follow the sequences, belong to none, and get copies of the first row."""
        self.lengths, self.device, self.spare = lengths, device, spare
        self.longest = int(lengths.max())
        self.cuts = cuts or _cuts_between_lengths(lengths)

    def keeping(self, rows: Integers) -> "Layout":
        """The layout of these ascending flat rows, which include at least one of every sequence."""
        owners = np.searchsorted(np.cumsum(self.lengths), rows, side="right")
        return Layout(np.bincount(owners, minlength=len(self.lengths)), self.device, self.cuts)

    @cached_property
    def boundaries(self) -> Tensor:
        return to_device(np.append(0, np.cumsum(self.lengths)).astype(np.int32), self.device)

    @cached_property
    def rectangle(self) -> Padding:
        """All the sequences padded to the longest."""
        return Layout(self.lengths, self.device, [0, len(self.lengths)]).padding

    def padded(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """[sequences, longest, ...] and which cells of it are real. The others repeat a real one."""
        [real] = self.rectangle.real
        return flat.index_select(0, self.rectangle.pad).unflatten(0, real.shape), real

    @cached_property
    def padding(self) -> Padding:
        starts = starts_of(self.lengths)
        rows, real = [], []
        for first, last in pairwise(self.cuts):
            lengths = self.lengths[first:last, None]
            columns = np.arange(lengths.max())
            rows.append((starts[first:last, None] + np.minimum(columns, lengths - 1)).ravel())
            real.append(columns < lengths)
        cells = np.flatnonzero(np.concatenate([mask.ravel() for mask in real]))
        return Padding(
            pad=to_device(np.concatenate(rows), self.device),
            unpad=to_device(np.pad(cells, (0, self.spare)), self.device),
            real=[to_device(mask, self.device) for mask in real],
        )


def _cuts_between_lengths(lengths: Integers, spread: float = 1.3, fewest: int = 4) -> list[int]:
    """Start a new rectangle when lengths drift apart, unless the current one is too small to be worth it."""
    cuts, anchor = [0], lengths[0]
    for index, length in enumerate(lengths.tolist()):
        if index - cuts[-1] >= fewest and not anchor / spread <= length <= anchor * spread:
            cuts.append(index)
            anchor = length
    return [*cuts, len(lengths)]


@dataclass
class Probe:
    """Looking inside one forward pass, and switching parts of it off."""

    heads_on: Tensor | None = None  # [layers, heads]; multiplies each head's output
    layers_off: frozenset[int] = frozenset()
    pooling: Tensor | None = None  # filled by a head that pools by attention: [sequences, longest]
    records: bool = False
    # Filled if it `records`: the first layer's input, whose gradient can be asked for, and each layer's weights.
    embedded: Tensor | None = None
    attention: list[Tensor] = field(default_factory=list)
    head_outputs: list[Tensor] | None = None  # if a list, each layer adds its [tokens, heads, head size]


@dataclass(frozen=True)
class Packed:
    """The encoder's input. Every tensor has one entry per real token."""

    ids: Tensor
    segments: Tensor
    positions: Tensor
    noise_keys: Tensor  # see `keyed_dropout`
    layout: Layout
    wanted: Tensor  # the rows whose final states are read
    wanted_layout: Layout
    # If given, a token sees only those whose turn is even and no later than its own.
    turns: Tensor | None = None
    probe: Probe = field(default_factory=Probe)

    def wanting_all(self) -> Self:
        return replace(self, wanted=torch.arange(len(self.ids), device=self.ids.device), wanted_layout=self.layout)

    def rounded(self) -> Self:
        """With spare rows, so that the matrix products have few sizes."""
        spare, spare_wanted = (rounded_rows(len(each), self.ids.device) - len(each) for each in (self.ids, self.wanted))
        if not (spare or spare_wanted) or self.probe.records:
            return self
        layout, wanted = self.layout, self.wanted_layout
        return replace(
            self,
            **{name: F.pad(getattr(self, name), (0, spare)) for name in ("ids", "segments", "positions", "noise_keys")},
            turns=None if self.turns is None else F.pad(self.turns, (0, spare)),
            layout=Layout(layout.lengths, layout.device, layout.cuts, spare),
            wanted=F.pad(self.wanted, (0, spare_wanted)),
            wanted_layout=Layout(wanted.lengths, wanted.device, wanted.cuts, spare_wanted),
        )

    @classmethod
    def build(
        cls,
        ids: Integers,
        lengths: Integers,
        device: torch.device,
        *,
        segments: Integers | None = None,
        noise_keys: Integers | None = None,
        wanted: Integers | None = None,
        positions: Integers | None = None,
        turns: Integers | None = None,
    ) -> Self:
        """By default the text is one segment and only each sequence's first token is wanted."""
        layout = Layout(lengths, device)
        wanted = starts_of(lengths) if wanted is None else wanted
        return cls(
            ids=to_device(ids, device),
            segments=to_device(np.zeros_like(ids) if segments is None else segments, device),
            positions=to_device(offsets_within(lengths) if positions is None else positions, device),
            noise_keys=to_device(np.arange(len(ids)) if noise_keys is None else noise_keys, device),
            layout=layout,
            wanted=to_device(wanted, device),
            wanted_layout=layout.keeping(wanted),
            turns=None if turns is None else to_device(turns, device),
        )


def mean_of(states: Tensor, batch: Packed) -> Tensor:
    """From every token's state to each sequence's mean."""
    padded, real = batch.layout.padded(states)
    return (padded * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True)
