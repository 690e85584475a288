"""The setting `disagreement`: a loss that keeps the outputs of a layer's attention heads apart (Li et al., 2018)."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ...core.stage import Context
from ...modeling.attention import Attention
from ...modeling.config import EncoderConfig
from ...modeling.heads import PretrainingModel
from ..data.loader import TokenBatch
from ..objectives import LossTerm, MicroBatch
from ..settings import PretrainSettings


class HeadDisagreement(LossTerm):
    """The mean cosine between the heads' outputs at the predicting tokens, averaged over the layers."""

    name = "disagreement"

    def __init__(self, settings: PretrainSettings, config: EncoderConfig, context: Context) -> None:
        super().__init__(settings, config, context)
        self.weight = settings.disagreement
        self.head_outputs: list[Tensor] = []

    def output_rows(self, batch: TokenBatch) -> NDArray:
        return np.arange(len(batch.ids))  # so that the rows of the last layer are those of the others

    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        return len(batch.prediction_rows), {}

    @contextmanager
    def observe(self, model: PretrainingModel) -> Iterator[None]:
        def record(_module: Attention, _inputs: object, output: Tensor) -> None:
            self.head_outputs.append(output)

        with ExitStack() as hooks:
            hooks.callback(self.head_outputs.clear)
            for module in (module for module in model.modules() if isinstance(module, Attention)):
                hooks.enter_context(module.register_forward_hook(record))
            yield

    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        by_layer = [mean_head_cosine(each.index_select(0, batch.prediction_rows)).sum() for each in self.head_outputs]
        return {"loss": torch.stack(by_layer).mean()}


def mean_head_cosine(outputs: Tensor) -> Tensor:
    """Return each token's mean cosine between two different heads, from [tokens, heads, head size]."""
    heads, summed = outputs.shape[1], F.normalize(outputs.float(), dim=2).sum(dim=1)
    return (summed.square().sum(dim=1) - heads) / (heads * (heads - 1))
