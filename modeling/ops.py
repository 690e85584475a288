"""The basic operations of a layer: linear maps and layer norms tuned to the device, and batch-independent dropout."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# The size of the table of dropout masks, which is redrawn at every layer and step.
DROPOUT_MASKS = 509


@cache
def prefers_onednn() -> bool:
    """Return whether fp32 matrix products should go through oneDNN.

    torch uses Intel's MKL, which leaves AVX-512 unused on an AMD processor. The choice follows a rule and not a
    timing, so that a machine always gives the same bytes.
    """
    is_amd = getattr(torch.cpu, "get_capabilities", dict)().get("sse4a", False)  # only AMD has SSE4a
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()


def spare_rows(rows: int, device: torch.device) -> int:
    """Return how many rows to add to a matrix, so that there are only 16 sizes for each doubling.

    oneDNN, which also serves bf16 on a CPU, compiles a kernel for each shape that it meets.
    """
    if device.type != "cpu" or not (prefers_onednn() or torch.is_autocast_enabled("cpu")):
        return 0
    return -rows % (1 << max(3, rows.bit_length() - 5))


def is_eager() -> bool:
    """Return whether the code is being run, and not compiled or traced."""
    return not torch.compiler.is_compiling() and not torch.jit.is_tracing()


def uses_onednn(states: Tensor) -> bool:
    plain_fp32 = states.is_cpu and states.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain_fp32 and is_eager() and len(states) > 0 and prefers_onednn()


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if uses_onednn(states):
        # ZeRO stage 3 replaces F.linear with a function that knows only ordinary tensors.
        return torch.ops.aten.linear(states.contiguous().to_mkldnn(), weight, bias).to_dense()
    if torch.compiler.is_compiling() and states.is_cuda and states.ndim == 2 and product_dtype(states) != weight.dtype:
        bias = None if bias is None else to_autocast_dtype(bias)
        return _MixedLinear.apply(to_autocast_dtype(states), weight, bias)  # pyright: ignore[reportReturnType]
    return F.linear(states, weight, bias)


class _MixedLinear(torch.autograd.Function):
    """A 16-bit product whose weight gets its gradient straight in fp32. Only a GPU has such a product."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(states, narrowed := weight.to(states.dtype))
        return F.linear(states, narrowed, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (states, narrowed), [grad] = ctx.saved_tensors, grads
        bias_grad = grad.sum(dim=0) if ctx.needs_input_grad[2] else None
        return grad @ narrowed, torch.mm(grad.T, states, out_dtype=torch.float32), bias_grad


def product_dtype(states: Tensor) -> torch.dtype:
    """Return the dtype in which a matrix product of these states is computed."""
    device = states.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype


def to_autocast_dtype(states: Tensor) -> Tensor:
    dtype = product_dtype(states)
    return states if dtype == states.dtype else states.to(dtype)  # a trace would record even an idle cast


class Linear(nn.Linear):
    """A linear layer that uses oneDNN where that is faster."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class LayerNorm(nn.LayerNorm):
    """A layer norm that keeps its input's dtype. Autocast would return fp32, and so widen every residual of a BERT."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu:
            # The CPU's 16-bit kernel sums the weights' gradients in 16 bits, and loses much of them.
            return super().forward(input.float()).to(input.dtype)
        weight, bias = (None if each is None else each.to(input.dtype) for each in (self.weight, self.bias))
        with torch.autocast(input.device.type, enabled=False):
            return F.layer_norm(input, self.normalized_shape, weight, bias, self.eps)


def keyed_dropout(states: Tensor, keys: Tensor, rate: float) -> Tensor:
    """Apply dropout, with each row's mask picked by its key from a table that torch's generator draws.

    The caller seeds the generator by the step and derives the keys from the examples, so the masks do not depend on
    how a batch is divided between processes or micro-batches.
    """
    if rate == 0:
        return states
    kept = torch.rand(DROPOUT_MASKS, states.shape[-1], device=states.device) >= rate
    return states * (kept / (1 - rate))[keys % DROPOUT_MASKS].to(states.dtype)
