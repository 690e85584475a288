"""The two pretraining losses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.ranks import Hardware, summed
from ..modeling.heads import PretrainingModel
from ..modeling.packing import Packed, starts_of, to_device
from .batches import NO_LABEL, Batch


@dataclass(frozen=True)
class Counts:
    """What a step holds over all ranks. Dividing by these makes the loss independent of how it is split."""

    tokens: int
    masked: int
    pairs: int

    @classmethod
    def over_ranks(cls, batches: list[Batch]) -> Self:
        own = [(len(batch.ids), len(batch.masked), (batch.pair_labels != NO_LABEL).sum()) for batch in batches]
        return cls(*map(int, summed(np.sum(own, axis=0).tolist())))


class Objective(nn.Module):
    def __init__(self, model: PretrainingModel, hardware: Hardware) -> None:
        super().__init__()
        self.model, self.hardware = model, hardware

    def forward(self, batch: Batch, counts: Counts) -> Tensor:
        """This pass's part of the step's masked loss, pair loss and pair accuracy."""
        device, firsts = self.hardware.device, starts_of(batch.lengths)
        wanted = np.sort(np.concatenate([firsts, batch.masked]))
        packed = Packed.build(
            batch.ids,
            batch.lengths,
            device,
            segments=batch.segments,
            noise_keys=batch.noise_keys,
            wanted=wanted,
        )
        masked_rows, first_rows = (to_device(np.searchsorted(wanted, rows), device) for rows in (batch.masked, firsts))
        targets, pair_labels = to_device(batch.targets, device), to_device(batch.pair_labels, device)
        # Both heads always run, even with nothing to predict: ZeRO hangs if ranks use different parameters.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.hardware.bf16):
            word_logits, pair_logits = self.model(packed, masked_rows, first_rows)
        masked_loss = F.cross_entropy(word_logits.float(), targets, reduction="sum")
        pair_loss = F.cross_entropy(pair_logits.float(), pair_labels, reduction="sum", ignore_index=NO_LABEL)
        correct = (pair_logits.argmax(dim=1) == pair_labels).sum()
        pairs = max(counts.pairs, 1)
        return torch.stack([masked_loss / max(counts.masked, 1), pair_loss / pairs, correct / pairs])
