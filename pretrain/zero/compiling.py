"""`torch.compile` for everything in a training pass but attention, checked against the eager gradient before use.

With attention outside, the only sizes that vary are numbers of tokens. The layers share their graphs, and each graph
is compiled once, however the batches differ.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any, cast

import torch
from torch import Tensor

from ...core.distributed import all_gather
from ...modeling.encoder import Encoder
from ...modeling.layers import TransformerLayer, select_rows
from ...modeling.packing import PackedBatch
from ..data.loader import random_batch
from ..objectives import ModelWithLoss
from ..settings import PretrainSettings

Function = Callable[..., Any]
Rows = Tensor | None
Tensors = tuple[Tensor, ...]

# This keeps the eager generator, so that dropout draws the same masks.
OPTIONS = {"fallback_random": True}
# The matcher would move a residual sum into the product before it, which costs more than fusing it with the next norm.
LAYER_OPTIONS = OPTIONS | {"pattern_matcher": False}
MAX_VARIANTS = 64  # of a graph; past torch's own limit of 8, one rank alone might fall back to eager
TOLERANCE, FP16_SCALE = 0.1, 256


def compile_parts(module: ModelWithLoss) -> list[tuple[Any, str]]:
    """Give the module compiled methods, and return their owners and names. They are compiled when first called."""
    encoder, torch._dynamo.config.recompile_limit = module.model.encoder, MAX_VARIANTS
    layers = [layer for layer in encoder.modules() if isinstance(layer, TransformerLayer)]
    losses = [(module.model, "word_logits"), (module.objective, "cross_entropy")]
    compiled: dict[tuple[Any, str], Function] = {key: _compile(getattr(*key), OPTIONS) for key in losses}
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
    """Do what `Encoder.forward` does, in graphs that span two layers, so that each residual sum meets its norm."""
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
    """Compile the module. Unless one batch then gives the eager gradient on every rank, undo that and return why."""
    config, parameters = module.model.config, [each for each in module.parameters() if each.requires_grad]
    # The compiler tunes its kernels on the first sizes that it sees, so on a GPU they are those of a real micro-batch.
    sequences = max(2, micro_batch) if module.hardware.device.type == "cuda" else 5
    batch = module.to_device(random_batch(settings, config.vocab_size, sequences, settings.max_length))
    scale = FP16_SCALE if module.hardware.precision == "fp16" else 1

    def gradients() -> Tensors:
        torch.manual_seed(0)
        return torch.autograd.grad(scale * module(batch, batch.counts)["loss"], parameters, materialize_grads=True)

    expected, methods = gradients(), compile_parts(module)
    try:
        error = _largest_error(gradients(), expected)
        problem = None if error < TOLERANCE else f"its gradient is off by {error:.0%}"
    except torch.OutOfMemoryError:
        raise  # the run starts again with a smaller micro-batch, and may compile then
    except Exception as failure:  # the compiler passes on the errors of whatever tools it calls
        problem = str(failure).strip().partition("\n")[0] or type(failure).__name__
    # ZeRO reduces the gradients in the order in which they arrive, which compiling changes. So all ranks do alike.
    if problem := next(filter(None, all_gather(problem)), None):
        for owner, name in methods:
            delattr(owner, name)
    return problem


def _largest_error(found: Tensors, expected: Tensors) -> float:
    """Return the worst relative error of a tensor. A small one may be all rounding, so it counts as of median size."""
    errors = torch.stack([(one - other).norm() for one, other in zip(found, expected, strict=True)])
    norms = torch.stack([each.norm() for each in expected])
    return (errors / norms.clamp(min=norms[norms > 0].median())).max().item()
