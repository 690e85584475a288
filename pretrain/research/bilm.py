"""The objective `two-way`: a bidirectional language model, as in ELMo. Its encoder is in `modeling/bilm.py`."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ...modeling.bilm import keep_direction
from ..data.loader import TokenBatch
from ..data.masking import Vocabulary
from ..objectives import MicroBatch, Objective
from ..settings import PretrainSettings


class BiLM(Objective):
    """Predicts every token twice: from the forward state before it, and from the backward state after it."""

    @classmethod
    def collate(cls, batch: TokenBatch, vocabulary: Vocabulary, settings: PretrainSettings) -> TokenBatch:
        rows = np.flatnonzero(~vocabulary.special[batch.ids])
        return replace(
            batch,
            prediction_rows=np.concatenate([rows - 1, rows + 1]),
            labels=np.tile(batch.ids[rows], 2),
            extras={"directions": np.repeat([0, 1], len(rows))},
        )

    def predicting_states(self, states: Tensor, batch: MicroBatch) -> Tensor:
        return keep_direction(super().predicting_states(states, batch), batch.targets[self.name]["directions"])
