"""Fused softmax attention. A kernel is used only after it has matched plain arithmetic on this device."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .packing import Layout

# From query, key and value as [tokens, heads, head size], and the layouts of the queries and of the keys.
Kernel = Callable[[Tensor, Tensor, Tensor, Layout, Layout], Tensor]


def flash(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout) -> Tensor:
    from torch.nn.attention.varlen import varlen_attn

    attended = varlen_attn(query, key, value, queries.boundaries, keys.boundaries, queries.longest, keys.longest)
    assert isinstance(attended, Tensor)
    return attended


def in_rectangles(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout) -> Tensor:
    if query.is_cpu and query.dtype != torch.float32:  # whose 16-bit backward pass takes five times as long
        with torch.autocast("cpu", enabled=False):
            return in_rectangles(query.float(), key.float(), value.float(), queries, keys).to(query.dtype)
    parts = zip(
        queries.padding.by_head(query), *map(keys.padding.by_head, (key, value)), keys.padding.real, strict=True
    )
    return queries.padding.flat(
        [F.scaled_dot_product_attention(q, k, v, attn_mask=real[:, None, None]) for q, k, v, real in parts]
    )


def reference(query: Tensor, key: Tensor, value: Tensor, queries: Layout, keys: Layout) -> Tensor:
    """One sequence at a time, as the textbook has it."""
    sequences = zip(
        query.split(queries.lengths.tolist()),
        *(each.split(keys.lengths.tolist()) for each in (key, value)),
        strict=True,
    )
    scale = query.shape[-1] ** -0.5
    return torch.cat(
        [
            torch.einsum("hqk,khd->qhd", (torch.einsum("qhd,khd->hqk", q, k) * scale).softmax(dim=2), v)
            for q, k, v in sequences
        ]
    )


@cache
def fastest_kernel(device: torch.device, dtype: torch.dtype, head_size: int) -> Kernel | None:
    suits_flash = device.type == "cuda" and dtype != torch.float32 and head_size % 8 == 0 and head_size <= 256
    for kernel in [flash] * (suits_flash and torch.cuda.get_device_capability(device) >= (8, 0)) + [in_rectangles]:
        # A new thread is outside the caller's autocast, inference mode and activation checkpointing.
        with ThreadPoolExecutor(1) as pool:
            if not (problem := pool.submit(_problem_with, kernel, device, dtype, head_size).result()):
                return kernel
        warnings.warn(f"The attention kernel '{kernel.__name__}' {problem}; using a slower one.", stacklevel=1)
    return None


def _problem_with(kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    keys = Layout(np.array([33, 17, 5, 1]), device)
    queries, generator = keys.keeping(np.array([0, 7, 8, 33, 40, 50, 55])), torch.Generator().manual_seed(0)
    *inputs, upstream = (
        torch.randn(rows, 2, head_size, generator=generator).to(device, dtype) for rows in (7, 56, 56, 7)
    )

    def output_and_gradients(kernel: Kernel, dtype: torch.dtype) -> Tensor:
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        output = kernel(leaves[0], leaves[1], leaves[2], queries, keys)
        return torch.cat([output.detach(), *torch.autograd.grad(output, leaves, upstream.to(dtype))]).float()

    expected = output_and_gradients(reference, torch.float32)
    try:
        error = ((output_and_gradients(kernel, dtype) - expected).norm() / expected.norm()).item()
    except (ImportError, RuntimeError, TypeError) as failure:
        return f"does not run here ({failure})"
    # Wide enough for TF32 and bf16; a kernel that lets sequences see each other is off by far more.
    return None if error < 0.02 else f"disagrees with the reference by {error:.0%}"
