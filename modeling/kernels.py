"""Fused softmax attention on packed sequences. A kernel is used only after it has matched the reference here."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .packing import SequenceLayout

# It takes query, key and value as [tokens, heads, head size], the layouts of the queries and of the keys,
# and how many tokens on each side a token attends to, if not all. With such a window every token must have a query.
Kernel = Callable[[Tensor, Tensor, Tensor, SequenceLayout, SequenceLayout, int | None], Tensor]


def split_heads(flat: Tensor, layout: SequenceLayout) -> list[Tensor]:
    """Turn [tokens, heads, size] into one [sequences, heads, length, size] for each padded bucket."""
    return [bucket.transpose(1, 2) for bucket in layout.buckets.split(flat)]


def join_heads(buckets: list[Tensor], layout: SequenceLayout) -> Tensor:
    """Undo `split_heads`."""
    return layout.buckets.join([bucket.transpose(1, 2) for bucket in buckets])


def flash(
    query: Tensor, key: Tensor, value: Tensor, queries: SequenceLayout, keys: SequenceLayout, window: int | None
) -> Tensor:
    """Attend with the variable-length flash kernel, which needs no padding."""
    from torch.nn.attention.varlen import varlen_attn

    bounds = queries.cu_seqlens, keys.cu_seqlens, queries.longest, keys.longest
    reach = -1 if window is None else window
    attended = varlen_attn(query, key, value, *bounds, window_size=(reach, reach))
    assert isinstance(attended, Tensor)
    return attended


def sdpa(
    query: Tensor, key: Tensor, value: Tensor, queries: SequenceLayout, keys: SequenceLayout, window: int | None
) -> Tensor:
    """Attend with `scaled_dot_product_attention` in each padded bucket."""
    if query.is_cpu and query.dtype != torch.float32:
        # The CPU's 16-bit backward pass is several times slower than its fp32 one.
        with torch.autocast("cpu", enabled=False):
            return sdpa(query.float(), key.float(), value.float(), queries, keys, window).to(query.dtype)
    inputs = split_heads(query, queries), split_heads(key, keys), split_heads(value, keys)
    masks = [mask[:, None, None] for mask in keys.buckets.masks]
    if window is not None:
        # A query in the padding attends to everything, or it might have no key at all.
        masks = [mask & _band(mask.shape[-1], window, query.device) | ~mask.mT for mask in masks]
    buckets = zip(*inputs, masks, strict=True)
    return join_heads([F.scaled_dot_product_attention(q, k, v, attn_mask=mask) for q, k, v, mask in buckets], queries)


def _band(length: int, window: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).tril(window).triu(-window)


def reference(
    query: Tensor, key: Tensor, value: Tensor, queries: SequenceLayout, keys: SequenceLayout, window: int | None
) -> Tensor:
    """Attend by the textbook formula, one sequence at a time."""
    scale, lengths = query.shape[-1] ** -0.5, keys.lengths.tolist()
    attended = []
    for q, k, v in zip(query.split(queries.lengths.tolist()), key.split(lengths), value.split(lengths), strict=True):
        scores = torch.einsum("qhd,khd->hqk", q, k) * scale
        if window is not None:
            scores = scores.masked_fill(~_band(len(k), window, k.device), -torch.inf)
        attended.append(torch.einsum("hqk,khd->qhd", scores.softmax(dim=2), v))
    return torch.cat(attended)


def suitable_kernels(device: torch.device, dtype: torch.dtype, head_size: int) -> list[Kernel]:
    """Return the kernels that should work on this device, the fastest first."""
    suits_flash = device.type == "cuda" and dtype != torch.float32 and head_size % 8 == 0 and head_size <= 256
    return [flash, sdpa] if suits_flash and torch.cuda.get_device_capability(device) >= (8, 0) else [sdpa]


@cache
def fastest_kernel(device: torch.device, dtype: torch.dtype, head_size: int, windowed: bool) -> Kernel | None:
    """Return the fastest kernel that is correct on this device, or None if none is."""
    for kernel in suitable_kernels(device, dtype, head_size):
        # A new thread is outside the caller's autocast, inference mode and activation checkpointing.
        with ThreadPoolExecutor(1) as pool:
            if not (problem := pool.submit(_check_kernel, kernel, device, dtype, head_size, windowed).result()):
                return kernel
        warnings.warn(f"The attention kernel '{kernel.__name__}' {problem}; using a slower one.", stacklevel=1)
    return None


def _check_kernel(
    kernel: Kernel, device: torch.device, dtype: torch.dtype, head_size: int, windowed: bool
) -> str | None:
    """Compare a kernel's output and gradients with the reference, and return what is wrong, if anything."""
    keys = SequenceLayout(np.array([33, 17, 5, 1]), device)
    rows, window = (np.arange(56), 3) if windowed else (np.array([0, 7, 8, 33, 40, 50, 55]), None)
    queries, generator = keys.select(rows), torch.Generator().manual_seed(0)
    *inputs, upstream = (
        torch.randn(size, 2, head_size, generator=generator).to(device, dtype)
        for size in (len(rows), 56, 56, len(rows))
    )

    def output_and_gradients(kernel: Kernel, dtype: torch.dtype) -> Tensor:
        leaves = [each.to(dtype, copy=True).requires_grad_() for each in inputs]
        output = kernel(leaves[0], leaves[1], leaves[2], queries, keys, window)
        return torch.cat([output.detach(), *torch.autograd.grad(output, leaves, upstream.to(dtype))]).float()

    expected = output_and_gradients(reference, torch.float32)
    try:
        error = ((output_and_gradients(kernel, dtype) - expected).norm() / expected.norm()).item()
    except (ImportError, RuntimeError, TypeError) as failure:
        return f"does not run here ({failure})"
    # The tolerance allows for TF32 and bf16. A kernel that lets sequences see each other is off by far more.
    return None if error < 0.02 else f"disagrees with the reference by {error:.0%}"
