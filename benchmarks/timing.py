"""Timing helpers that the benchmarks share."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence

import torch

from tuitbert.core.stage import WORKER_ENVIRONMENT


def as_a_worker() -> None:
    """Restart with the environment of our workers, since the allocator reads its settings at start-up."""
    if WORKER_ENVIRONMENT.keys() - os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, WORKER_ENVIRONMENT | os.environ)


def seconds_of(work: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Format the median ratio over the rounds, and its range."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def machine() -> str:
    return torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} CPU threads"
