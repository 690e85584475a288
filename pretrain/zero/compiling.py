"""`torch.compile` for the position-wise parts of each layer, and for the cross-entropy.

Attention stays outside, so the only size that varies is the number of tokens. That size is symbolic, so each graph
is compiled once, however the batches differ.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any, cast

import torch
from torch import Tensor

from ...core.progress import warn
from ...modeling.encoder import Encoder
from ...modeling.layers import TransformerLayer, select_rows
from ...modeling.packing import PackedBatch
from ..data.loader import random_batch
from ..objectives import ModelWithLoss
from ..settings import PretrainSettings


Function, Rows, Tensors = Callable[..., Any], Tensor | None, tuple[Tensor, ...]
# This keeps the eager generator, so that dropout draws the same masks.
OPTIONS = {"fallback_random": True}
# The matcher would move each residual sum into the product before it, which copies the residual. A norm adds it for free.
LAYER_OPTIONS = OPTIONS | {"pattern_matcher": False}


def compile_parts(module: ModelWithLoss) -> list[tuple[Any, str]]:
    """Give the module compiled methods, and return their owners and names. They are compiled when first called."""
    encoder = module.model.encoder
    layers = [layer for layer in encoder.modules() if isinstance(layer, TransformerLayer)]
    losses = [(module.model, "word_logits"), (module.objective, "cross_entropy")]
    compiled = {key: _compile(getattr(*key), OPTIONS) for key in losses}
    if encoder.layers.gradient_checkpointing or encoder.config.bilm_directions:
        compiled |= {key: _compile(getattr(*key), LAYER_OPTIONS) for key in product(layers, ("project", "update"))}
    else:
        graphs = [_compile(each, LAYER_OPTIONS) for each in (_before_attention, _between_attentions, _after_attention)]
        compiled[encoder, "forward"] = partial(_encode, encoder, *graphs)
    for (owner, name), method in compiled.items():
        setattr(owner, name, partial(_in_training, method, getattr(owner, name)))
    return list(compiled)


def _compile(function: Function, options: dict[str, Any]) -> Function:
    return torch.compile(function, dynamic=True, options=options)


def _in_training(compiled: Function, eager: Function, *inputs: Any) -> Any:
    """Evaluation is brief and stays eager, so that no graph is first compiled hours into a run, unchecked."""
    return (compiled if torch.is_grad_enabled() else eager)(*inputs)


def _encode(encoder: Encoder, before: Function, between: Function, after: Function, unrounded: PackedBatch) -> Tensor:
    """Do what `Encoder.forward` does, in graphs that span two layers, so that every residual sum is fused with a norm."""
    batch, layers = unrounded.with_spare_rows(), cast(list[Any], [encoder.layers[at] for at in encoder.layers.at_depth])
    positions = [layer.positions_of(batch, encoder.embeddings.words.weight) for layer in layers]
    rows = [*[None] * (len(layers) - 1), batch.output_rows]
    states, *projected = before(encoder, layers[0], batch, positions[0], rows[0])
    for depth, (layer, following) in enumerate(pairwise(layers), 1):
        attended = layer.attend(*projected, batch, None).flatten(1)
        states, *projected = between(encoder, layer, following, batch, states, attended, positions[depth], rows[depth])
    attended = layers[-1].attend(*projected, batch, batch.output_rows).flatten(1)
    return after(encoder, layers[-1], batch, states, attended)[: len(unrounded.output_rows)]


def _before_attention(encoder: Encoder, layer: Any, batch: PackedBatch, positions: Tensor, rows: Rows) -> Tensors:
    states = encoder.embeddings(batch, encoder.dropout)
    return select_rows(states, rows), *layer.project(states, positions, rows)


def _between_attentions(
    encoder: Encoder,
    layer: Any,
    following: Any,
    batch: PackedBatch,
    states: Tensor,
    attended: Tensor,
    positions: Tensor,
    rows: Rows,
) -> Tensors:
    states = layer.update(states, attended, batch.dropout_keys, encoder.dropout)
    return select_rows(states, rows), *following.project(states, positions, rows)


def _after_attention(encoder: Encoder, layer: Any, batch: PackedBatch, states: Tensor, attended: Tensor) -> Tensor:
    return encoder.norm(layer.update(states, attended, batch.dropout_keys[batch.output_rows], encoder.dropout))


def compile_checked(module: ModelWithLoss, settings: PretrainSettings, micro_batch: int) -> str | None:
    """Compile the module. Unless one batch then gives the same gradient as before, undo that, warn and return why."""
    config = module.model.config
    # The compiler tunes its kernels on the first sizes that it sees, so on a GPU they are those of a real micro-batch.
    sequences = max(2, micro_batch) if module.hardware.device.type == "cuda" else 5
    batch = module.to_device(random_batch(settings, config.vocab_size, sequences, length=min(config.positions, 23)))
    # A gradient at the bottom of the network has passed through all of it.
    lowest = module.model.encoder.embeddings.norm.weight

    def scaled_gradient() -> Tensor:
        torch.manual_seed(0)
        loss = module(batch, batch.counts)["loss"]
        return torch.autograd.grad(loss, lowest)[0] * loss.detach()

    expected, methods = scaled_gradient(), compile_parts(module)
    try:
        error = ((scaled_gradient() - expected).norm() / expected.norm()).item()
        problem = None if error < 0.05 else f"its gradient is off by {error:.0%}"
    except torch.OutOfMemoryError:
        raise  # the run starts again with a smaller micro-batch, and may compile then
    except Exception as failure:  # the compiler passes on the errors of whatever tools it calls
        problem = str(failure).strip().partition("\n")[0] or type(failure).__name__
    if problem:
        warn(f"torch.compile is not used: {problem}")
        for owner, name in methods:
            delattr(owner, name)
    return problem
