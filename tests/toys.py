"""An objective, a loss term and an optimizer as an outsider would write them, each one class and one row."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from tuitbert.pretrain import settings as tables
from tuitbert.pretrain.objectives import LossTerm, Objective
from tuitbert.pretrain.zero.optimizer import Optimizer


class ToySettings(tables.PretrainSettings):
    mask_every: int = 3
    length_weight: float = 0.0


class RegularMasking(Objective):
    """Masks every n-th token."""

    @classmethod
    def collate(cls, batch, vocabulary, settings):
        offsets = np.concatenate([np.arange(length) for length in batch.lengths])
        masked = (offsets % settings.mask_every == 1) & ~vocabulary.special[batch.ids]
        ids = np.where(masked, vocabulary.mask, batch.ids)
        return replace(batch, ids=ids, prediction_rows=np.flatnonzero(masked), labels=batch.ids[masked])


class LengthLoss(LossTerm):
    """Regresses each sequence's length from its first state, with a head of its own."""

    name = "length"

    def __init__(self, settings, config, context):
        super().__init__(settings, config, context)
        self.weight, self.head = settings.length_weight, nn.Linear(config.hidden, 1)

    def targets(self, batch):
        return len(batch.lengths), {"lengths": (batch.lengths / 10).astype(np.float32)}

    def loss(self, model, states, batch):
        errors = self.head(states[batch.first_rows])[:, 0] - batch.targets[self.name]["lengths"]
        return {"loss": errors.square().sum()}


class RowSGDSettings(tables.OptimizerSettings):
    momentum: float = 0.9


class RowSGD(Optimizer):
    """SGD with momentum that normalises each row of a matrix's update, for which it needs whole matrices."""

    state_names = ("velocity",)

    def needs_whole_tensor(self, partition):
        return len(partition.shape) == 2

    def update(self, shards, step):
        for shard in shards:
            shard.state["velocity"].mul_(self.settings.momentum).add_(shard.grad)
        matrices = {each.partition.name: each.state["velocity"] for each in shards if len(each.partition.shape) == 2}
        normalised = step.whole.map(lambda matrix: torch.nn.functional.normalize(matrix, eps=1e-3), matrices)
        for shard in shards:
            shard.update -= normalised.get(shard.partition.name, shard.state["velocity"])


def register(set_item):
    set_item(tables.OBJECTIVES, "regular", tables.ObjectiveSpec("toys:RegularMasking"))
    set_item(tables.LOSS_TERMS, "length_weight", "toys:LengthLoss")
    set_item(tables.OPTIMIZERS, "row-sgd", tables.OptimizerSpec("toys:RowSGD", RowSGDSettings, 1, 0.02, 0.002))
