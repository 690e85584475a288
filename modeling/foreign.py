"""An architecture that our encoder does not compute, run through its own code on a packed batch."""

from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from .packing import Packed
from .products import keyed_dropout


class ForeignModel(nn.Module):
    def __init__(self, stock: PreTrainedModel, dropout: float) -> None:
        super().__init__()
        self.stock, self.dropout = stock, dropout
        self.noise_keys: Tensor | None = None
        for module in stock.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
                module.register_forward_hook(self._drop)

    def outputs(self, batch: Packed, **options: Any) -> Any:
        ids, real = batch.layout.padded(batch.ids)
        self.noise_keys = batch.layout.padded(batch.noise_keys)[0]
        if getattr(self.stock.config, "type_vocab_size", 1) > 1:
            options["token_type_ids"] = batch.layout.padded(batch.segments)[0]
        ids = ids.masked_fill(~real, self.stock.config.pad_token_id or 0)
        return self.stock(input_ids=ids, attention_mask=real.long(), **options)

    def _drop(self, _module: nn.Module, _inputs: Any, states: Tensor) -> Tensor:
        if self.training and self.noise_keys is not None:
            for keys in (self.noise_keys, self.noise_keys[:, 0]):
                if states.shape[:-1] == keys.shape:
                    return keyed_dropout(states, keys, self.dropout)
        return states


class ForeignClassifier(ForeignModel):
    def forward(self, batch: Packed) -> Tensor:
        return self.outputs(batch).logits


class ForeignTagger(ForeignModel):
    def forward(self, batch: Packed) -> Tensor:
        return self.outputs(batch).logits.flatten(0, 1)[batch.layout.rectangle.unpad]
