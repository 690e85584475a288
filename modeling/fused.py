"""Three steps of a layer whose backward pass is written by hand, because autograd's would copy large tensors.

Each has a plain form too, for the compiler, which fuses that by itself, and for an export's trace.
"""

# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from .ops import is_eager, linear, to_autocast_dtype, uses_onednn


def fused_qkv(states: Tensor, layers: Sequence[nn.Linear]) -> Sequence[Tensor]:
    """Return BERT's queries, keys and values from one product. The layers' weights stay apart, as they are stored."""
    states, weights = to_autocast_dtype(states), [layer.weight for layer in layers]
    bias = to_autocast_dtype(torch.cat([layer.bias for layer in layers]))
    if is_eager() and not uses_onednn(states):
        return _FusedQKV.apply(states, bias, *weights)  # pyright: ignore[reportReturnType]
    return linear(states, torch.cat(weights), bias).chunk(3, dim=-1)


class _FusedQKV(torch.autograd.Function):
    """The three gradients arrive apart, so their products accumulate in place instead of waiting to be joined."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, bias: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        joined = states.new_empty(len(bias), states.shape[1])
        for part, weight in zip(joined.chunk(3), weights, strict=True):
            part.copy_(weight)
        ctx.save_for_backward(states, joined)
        return torch.addmm(bias, states, joined.T).chunk(3, dim=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (states, joined), (query, key, value) = ctx.saved_tensors, grads
        of_query, of_key, of_value = joined.chunk(3)
        states_grad = (query @ of_query).addmm_(key, of_key).addmm_(value, of_value)
        # The keys' bias adds the same to all of a query's scores, so its gradient is zero.
        bias_grad = torch.cat([query.sum(dim=0), key.new_zeros(key.shape[1]), value.sum(dim=0)])
        trained = zip(grads, ctx.needs_input_grad[2:], strict=True)
        return states_grad, bias_grad, *(grad.T @ states if is_trained else None for grad, is_trained in trained)


def rotary_qkv(states: Tensor, layer: nn.Linear, heads: int, cos: Tensor, sin: Tensor) -> Sequence[Tensor]:
    """Return ModernBERT's queries, keys and values, with the first two rotated (Su et al., 2021).

    Each element of a head's first half turns with its partner in the second. `cos` and `sin` are [..., 1, head size],
    and the first half of `sin` is negated.
    """
    if is_eager():
        return _Rotary.apply(layer(states).unflatten(-1, (3, heads, -1)), cos, sin)  # pyright: ignore[reportReturnType]
    if layer.training:  # with a product of their own, the values get their gradient without a copy
        turned, value = (linear(states, each) for each in layer.weight.split(2 * layer.in_features))
    else:  # an exported graph must keep the matrix whole, or it would not be quantized
        turned, value = layer(states).split(2 * layer.in_features, dim=-1)
    half, turned = layer.in_features // heads // 2, turned.unflatten(-1, (2, heads, -1)).unbind(-3)
    return *(each * cos + each.roll(half, dims=-1) * sin for each in turned), value.unflatten(-1, (heads, -1))


class _Rotary(torch.autograd.Function):
    """The gradient of a rotation is the opposite rotation, and it is written straight into its place."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(cos, sin)
        *turned, value = projected.unbind(-3)
        return *(_rotate(each, cos, sin, 1, each.new_empty(each.shape)) for each in turned), value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (cos, sin), (query, key, value) = ctx.saved_tensors, grads
        joined = value.new_empty(*value.shape[:-2], 3, *value.shape[-2:])
        _rotate(query, cos, sin, -1, joined.select(-3, 0))
        _rotate(key, cos, sin, -1, joined.select(-3, 1))
        joined.select(-3, 2).copy_(value)
        return joined, None, None


def _rotate(vectors: Tensor, cos: Tensor, sin: Tensor, sign: int, out: Tensor) -> Tensor:
    torch.mul(vectors, cos, out=out)
    for half, partner, factor in zip(out.chunk(2, -1), vectors.chunk(2, -1)[::-1], sin.chunk(2, -1), strict=True):
        half.addcmul_(partner, factor, value=sign)
    return out


def geglu(projected: Tensor) -> Tensor:
    """Return the GELU of the first half of each row, times its second half (Shazeer, 2020)."""
    if is_eager():
        return _GeGLU.apply(projected)  # pyright: ignore[reportReturnType]
    signal, gate = projected.chunk(2, dim=-1)
    return F.gelu(signal) * gate


class _GeGLU(torch.autograd.Function):
    """The gradients of the two halves are written side by side."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor) -> Tensor:
        signal, gate = projected.chunk(2, dim=-1)
        ctx.save_for_backward(projected, activated := F.gelu(signal))
        return activated * gate

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (projected, activated), [grad] = ctx.saved_tensors, grads
        joined = torch.empty_like(projected)
        (signal, gate), (signal_grad, gate_grad) = projected.chunk(2, dim=-1), joined.chunk(2, dim=-1)
        torch.ops.aten.gelu_backward(grad * gate, signal, grad_input=signal_grad)
        torch.mul(grad, activated, out=gate_grad)
        return joined
