"""Stateless random numbers. Each is a function of integer keys, so no generator state is carried or saved."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def random_bits(*parts: ArrayLike) -> NDArray[np.uint64]:
    """Return 64 random bits for each combination of the broadcast integer `parts`, by SplitMix64's mixer."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(*parts: ArrayLike) -> NDArray[np.float64]:
    """Return a uniform number in [0, 1) for each combination of `parts`."""
    return (random_bits(*parts) >> np.uint64(11)) / 2.0**53


def randint(limit: ArrayLike, *parts: ArrayLike) -> NDArray[np.int64]:
    """Return a uniform integer in [0, `limit`) for each combination of `parts`."""
    return (random_bits(*parts) % np.asarray(limit).astype(np.uint64)).astype(np.int64)


def permute(indices: NDArray[np.int64], size: int, key: ArrayLike) -> NDArray[np.int64]:
    """Map `indices` through the random permutation of `range(size)` that `key` selects, in constant memory.

    A Feistel network permutes a range whose size is a power of four. A result beyond `size` is fed back in until it
    lands inside, which is known as cycle walking.
    """
    half = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    keys = np.broadcast_to(key, indices.shape)
    values = indices.astype(np.uint64)
    outside = np.arange(len(values))
    while len(outside):
        left, right = values[outside] >> half, values[outside] & mask
        round_keys = random_bits(keys[outside], np.arange(6)[:, None])
        for round_key in round_keys:
            left, right = right, left ^ (random_bits(round_key + right) & mask)
        values[outside] = (left << half) | right
        outside = outside[values[outside] >= size]
    return values.astype(np.int64)
