"""A stock sequence classifier behind one call: token ids in, logits out."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel

from ..core.errors import UserError
from ..core.keyed import below
from ..modeling.dropout import keyed_dropout
from ..modeling.heads import ClassificationModel
from ..modeling.packing import Integers, Packed, offsets_within, to_device
from ..modeling.shape import Shape
from ..modeling.stock import shape_of, stock_name

Sequences = Sequence[Sequence[int]]


def load_stock_classifier(folder: str | Path, config: PreTrainedConfig) -> PreTrainedModel:
    try:
        return AutoModelForSequenceClassification.from_pretrained(
            folder, config=config, dtype=torch.float32, weights_only=True, ignore_mismatched_sizes=True
        )
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} holds no encoder that transformers can classify with: {error}") from error


def longest_input(stock: PreTrainedModel) -> int:
    # RoBERTa and its kin number positions from just after the padding id.
    padding_id = getattr(getattr(stock.base_model, "embeddings", None), "padding_idx", None)
    return getattr(stock.config, "max_position_embeddings", 512) - (0 if padding_id is None else padding_id + 1)


def network_for(stock: PreTrainedModel, dropout: float = 0.0) -> nn.Module:
    """A module with the very parameters of `stock`, so training it trains the model that is saved.

    It is called with sequences and, in training, one number for each that decides its dropout.
    """
    shape = shape_of(stock.config)
    return PackedNetwork(stock, replace(shape, dropout=dropout)) if shape else PaddedNetwork(stock, dropout)


class PackedNetwork(nn.Module):
    """BERT and ALBERT, through our encoder."""

    def __init__(self, stock: PreTrainedModel, shape: Shape) -> None:
        super().__init__()
        with torch.device("meta"):
            self.model = ClassificationModel(shape, len(stock.config.id2label or {}))
        theirs = stock.state_dict(keep_vars=True)
        self.model.load_state_dict(
            {name: theirs[stock_name(name, shape)] for name in self.model.state_dict()}, assign=True
        )

    def forward(self, sequences: Sequences, keys: Integers | None = None) -> Tensor:
        ids = np.fromiter(chain.from_iterable(sequences), np.int64)
        lengths = np.array([len(sequence) for sequence in sequences])
        noise_keys = None if keys is None else below(2**31, np.repeat(keys, lengths), offsets_within(lengths))
        return self.model(Packed.build(ids, lengths, self.model.pooler.weight.device, noise_keys=noise_keys))


class PaddedNetwork(nn.Module):
    """Any other architecture, through its own code."""

    def __init__(self, stock: PreTrainedModel, dropout: float) -> None:
        super().__init__()
        self.stock, self.dropout = stock, dropout
        self.noise_keys: Tensor | None = None
        for module in stock.modules():
            if isinstance(module, nn.Dropout) and module.p > 0:
                module.p = 0.0
                module.register_forward_hook(self._drop)

    def forward(self, sequences: Sequences, keys: Integers | None = None) -> Tensor:
        lengths, device = np.array([len(sequence) for sequence in sequences]), self.stock.device
        columns = np.arange(lengths.max())
        real = columns < lengths[:, None]
        ids = np.full(real.shape, self.stock.config.pad_token_id or 0)
        ids[real] = list(chain.from_iterable(sequences))
        self.noise_keys = None if keys is None else to_device(below(2**31, keys[:, None], columns), device)
        return self.stock(
            input_ids=to_device(ids, device), attention_mask=to_device(real.astype(np.int64), device)
        ).logits

    def _drop(self, _module: nn.Module, _inputs: Any, states: Tensor) -> Tensor:
        if self.training and self.noise_keys is not None:
            for keys in (self.noise_keys, self.noise_keys[:, 0]):
                if states.shape[:-1] == keys.shape:
                    return keyed_dropout(states, keys, self.dropout)
        return states


@torch.no_grad()
def logits_of(network: nn.Module, sequences: Sequences, batch_size: int = 64) -> Tensor:
    """On the CPU and in the order given, computed in batches of similar length."""
    network.eval()
    order = np.argsort([-len(sequence) for sequence in sequences], kind="stable")
    batches = np.split(order, range(batch_size, len(order), batch_size))
    logits = torch.cat([network([sequences[row] for row in rows]) for rows in batches])
    return logits.float().cpu()[np.argsort(order)]
