"""Adapters that run any other `transformers` architecture, through its own code, on a packed batch."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from .ops import keyed_dropout
from .packing import PackedBatch


class ForeignModel(nn.Module):
    """Pads each batch for the `stock` model, and replaces its dropout with `keyed_dropout`."""

    def __init__(self, stock: PreTrainedModel, dropout: float) -> None:
        super().__init__()
        self.stock, self.dropout = stock, dropout
        self.dropout_keys: Tensor | None = None
        for module in stock.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
                module.register_forward_hook(self._apply_dropout)

    def outputs(self, batch: PackedBatch, **options: Any) -> Any:
        ids, mask = batch.layout.padded(batch.ids)
        self.dropout_keys = batch.layout.padded(batch.dropout_keys)[0]
        if getattr(self.stock.config, "type_vocab_size", 1) > 1:
            options["token_type_ids"] = batch.layout.padded(batch.segments)[0]
        ids = ids.masked_fill(~mask, self.stock.config.pad_token_id or 0)
        return self.stock(input_ids=ids, attention_mask=mask.long(), **options)

    def _apply_dropout(self, _module: nn.Module, _inputs: Any, states: Tensor) -> Tensor:
        if self.training and self.dropout_keys is not None:
            # The states are those of every token, or one for each sequence.
            for keys in (self.dropout_keys, self.dropout_keys[:, 0]):
                if states.shape[:-1] == keys.shape:
                    return keyed_dropout(states, keys, self.dropout)
        return states


class ForeignEncoder(ForeignModel):
    """A base model with the interface of our `Encoder`."""

    def __init__(self, config: dict[str, Any], dropout: float) -> None:
        stock = AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32)
        if hasattr(stock, "pooler"):
            stock.pooler = None
        super().__init__(stock, dropout)

    def forward(self, batch: PackedBatch) -> Tensor:
        return batch.layout.unpadded(self.outputs(batch).last_hidden_state)[batch.output_rows]

    def all_hidden_states(self, batch: PackedBatch) -> list[Tensor]:
        return list(map(batch.layout.unpadded, self.outputs(batch, output_hidden_states=True).hidden_states))


class ForeignClassifier(ForeignModel):
    def forward(self, batch: PackedBatch) -> Tensor:
        return self.outputs(batch).logits


class ForeignTagger(ForeignModel):
    def forward(self, batch: PackedBatch) -> Tensor:
        return batch.layout.unpadded(self.outputs(batch).logits)
