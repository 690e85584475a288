"""An architecture that only its own code computes, traced into the graph."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...core.errors import UserError
from .encoder import Batch
from .graph import OPSET, Value

Outputs = Callable[[Any], Sequence[Tensor]]


class _Traceable(nn.Module):
    def __init__(self, stock: PreTrainedModel, outputs: Outputs, names: list[str]) -> None:
        super().__init__()
        self.stock, self.outputs, self.names = stock, outputs, names

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        inputs = dict(zip(self.names, tensors, strict=True))
        return self.outputs(self.stock(**inputs, output_hidden_states=True))


def traced(stock: PreTrainedModel, outputs: Outputs, batch: Batch) -> list[Value]:
    """`outputs` picks tensors from what the model returns."""
    inputs = {"input_ids": batch.ids, "attention_mask": batch.graph.mask}
    # With padding, or the trace would take the shortcut for a batch that has none.
    mask = torch.ones(2, 7, dtype=torch.long).tril(5)
    example = [mask * 3, mask]
    if getattr(stock.config, "type_vocab_size", 1) > 1:
        inputs["token_type_ids"] = batch.segments
        example.append(torch.zeros_like(mask))
    stock.set_attn_implementation("eager")
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Traceable(stock, outputs, list(inputs)).eval(),
                tuple(example),
                file := io.BytesIO(),  # pyright: ignore[reportArgumentType]
                input_names=list(inputs),
                dynamic_axes={name: {0: "batch", 1: "length"} for name in inputs},
                opset_version=OPSET,
                dynamo=False,
            )
    except (IndexError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"model: torch cannot export a '{stock.config.model_type}' model ({reason}).") from error
    return batch.graph.absorb(onnx.load_from_string(file.getvalue()), inputs)
