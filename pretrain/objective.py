"""What pretraining minimises: the word loss, the pair loss, the distance from a teacher, and the likeness of heads."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.ranks import Hardware
from ..modeling.heads import PretrainingModel
from ..modeling.packing import Packed, Probe, mean_of, starts_of, to_device
from ..modeling.products import rounded_rows
from ..modeling.stock import TRAINING_ONLY, stock_parameters
from .data.batches import NO_LABEL
from .data.puzzles import Batch
from .teacher import Teacher

# Summed over a whole step, on all ranks. Dividing by them makes the loss independent of how the step is split.
COUNTS = ("tokens", "masked", "pairs", "taught")


@dataclass(frozen=True)
class Inputs:
    """A batch on its way to the device. Built by the loader's thread, from pinned memory, a step ahead."""

    packed: Packed
    masked: Tensor  # these two index `packed.wanted`
    firsts: Tensor
    targets: Tensor
    pair_labels: Tensor
    teacher_vectors: Tensor  # zero for a sequence that the teacher has not read
    counts: Tensor
    halves: Tensor | None


class Objective(nn.Module):
    def __init__(
        self, model: PretrainingModel, hardware: Hardware, teacher: Teacher | None = None, disagreement: float = 0
    ) -> None:
        super().__init__()
        self.model, self.hardware, self.teacher, self.disagreement = model, hardware, teacher, disagreement
        self.to_teacher = nn.Linear(model.shape.hidden, teacher.width, bias=False) if teacher else None

    def stock_parameters(self) -> dict[str, Tensor]:
        own = {f"{TRAINING_ONLY}to_teacher.weight": self.to_teacher.weight} if self.to_teacher else {}
        return stock_parameters(self.model, self.model.shape) | own

    def inputs(self, batch: Batch) -> Inputs:
        firsts, device = starts_of(batch.lengths), self.hardware.device
        wanted = np.arange(len(batch.ids)) if self.teacher or self.disagreement else np.union1d(firsts, batch.masked)
        by_token = {name: getattr(batch, name) for name in ("segments", "noise_keys", "positions", "turns")}
        packed = Packed.build(batch.ids, batch.lengths, device, wanted=wanted, **by_token)
        vectors = self.teacher.vectors(batch.examples) if self.teacher else np.zeros((1, 1), np.float32)
        counts = (batch.tokens, len(batch.masked), (batch.pair_labels != NO_LABEL).sum(), vectors.any(axis=1).sum())
        rows = (np.searchsorted(wanted, each) for each in (batch.masked, firsts))
        arrays = (*rows, batch.targets, batch.pair_labels, vectors, np.array(counts))
        halves = None if batch.halves is None else to_device(batch.halves, device)
        return Inputs(packed, *(to_device(array, device) for array in arrays), halves=halves)

    def forward(self, inputs: Inputs | Packed, counts: Tensor | None = None) -> dict[str, Tensor]:
        """This pass's part of each of the step's figures; of a bare batch, each sequence's vector.

        Whatever uses the weights goes through here, because ZeRO gathers them around this call.
        """
        with self.hardware.autocast():
            if isinstance(inputs, Packed):
                return {"vectors": mean_of(self.model.encoder(inputs.wanting_all()), inputs).float()}
            assert counts is not None
            return self._figures(inputs, *counts.clamp(min=1)[1:])

    def _figures(self, inputs: Inputs, masked: Tensor, pairs: Tensor, taught: Tensor) -> dict[str, Tensor]:
        # Every head always runs, even with nothing to predict: ZeRO hangs if ranks use different parameters.
        probe = Probe(head_outputs=[] if self.disagreement else None)
        states = self.model.encoder(replace(inputs.packed, probe=probe))
        spare = (0, rounded_rows(len(inputs.masked), states.device) - len(inputs.masked))
        halves = None if inputs.halves is None else F.pad(inputs.halves, spare)
        word_logits = self.model.word_logits(states.index_select(0, F.pad(inputs.masked, spare)), halves)
        pair_logits = self.model.pair_logits(states.index_select(0, inputs.firsts)).float()
        figures = {
            "masked_loss": self.masked_loss(word_logits, F.pad(inputs.targets, spare, value=NO_LABEL)) / masked,
            "pair_loss": F.cross_entropy(pair_logits, inputs.pair_labels, reduction="sum") / pairs,
            "pair_accuracy": (pair_logits.argmax(dim=1) == inputs.pair_labels).sum() / pairs,
        }
        loss = figures["masked_loss"] + figures["pair_loss"]
        if self.teacher and self.to_teacher:
            ours, theirs = self.to_teacher(mean_of(states, inputs.packed)).float(), inputs.teacher_vectors
            figures["teacher_loss"] = ((1 - F.cosine_similarity(ours, theirs)) * theirs.any(dim=1)).sum() / taught
            loss = loss + self.teacher.weight * figures["teacher_loss"]
        if probe.head_outputs:
            each_layer = [likeness(outputs.index_select(0, inputs.masked)).sum() for outputs in probe.head_outputs]
            figures["disagreement_loss"] = torch.stack(each_layer).mean() / masked
            loss = loss + self.disagreement * figures["disagreement_loss"]
        return {"loss": loss, **figures}

    def masked_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The logits are the largest tensor of a pass, so they keep their type. The kernel's own sums are fp32."""
        with torch.autocast(logits.device.type, enabled=False):
            return F.cross_entropy(logits, targets, reduction="none", ignore_index=NO_LABEL).sum(dtype=torch.float32)


def likeness(outputs: Tensor) -> Tensor:
    """From [tokens, heads, head size], each token's mean cosine between two different heads (Li et al., 2018)."""
    heads, summed = outputs.shape[1], F.normalize(outputs.float(), dim=2).sum(dim=1)
    return (summed.square().sum(dim=1) - heads) / (heads * (heads - 1))
