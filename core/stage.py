"""What a stage is: a function of its settings and a context, which fills one folder and returns metrics."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .files import json_digest, read_json, write_json

Metrics = dict[str, Any]
MEMORY_LIMITS = "micro_batch.json"  # in the work folder

# Every command and worker has these variables, unless the user has set them.
WORKER_ENVIRONMENT = {
    # transformers reports every new task head as if it were a fault.
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
    # After a stop signal it would warn of the semaphores that it is there to remove.
    "PYTHONWARNINGS": "ignore::UserWarning:multiprocessing.resource_tracker",
    # On an H100 torch would try cuDNN's attention first, which builds a plan for every new shape of batch.
    "TORCH_CUDNN_SDPA_DEPRIORITIZED": "1",
    # NCCL would otherwise allocate a connection at its first use, when torch's cache may have all the memory.
    "NCCL_RUNTIME_CONNECT": "0",
    # glibc otherwise hands large tensors back to the kernel at every step, and faults their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


@dataclass
class Context:
    """What a stage is given besides its settings: its folders, its rank, and whether it has been asked to stop."""

    name: str
    work: Path  # survives restarts
    output: Path  # empty at every start; becomes the artifact
    cache: Path | None = None  # for files named by their content, which later runs of any stage may reuse
    trackers: Path | None = None  # for the local files of MLflow and W&B, which all stages share
    input_names: Mapping[str, str] = field(default_factory=dict)  # each input's name for people, by its path
    rank: int = 0
    local_rank: int = 0
    ranks: int = 1
    rendezvous: str | None = None  # a torch.distributed init method
    deadline: float | None = None  # seconds since the epoch
    pilot_steps: int | None = None
    begun_with: str | None = None  # the release that began the work, if it is being resumed
    corpora: Sequence[str] = ()  # the pretraining corpora that may hold the stage's dev and test texts
    # By the folder of each model among the inputs, the labelled rows that it has learnt.
    seen_data: Mapping[str, Any] = field(default_factory=dict)
    signalled: bool = False
    device: str = "CPU"  # the device's name, which is recorded beside each speed
    micro_batch: int | None = None  # the micro-batch size in use
    beats: int = 0  # rises with any progress, for the watchdog
    steps_done: int | None = None  # since the training loop was entered; None outside it

    @property
    def is_main_process(self) -> bool:
        """Whether this is the rank that writes files and talks to the user."""
        return self.rank == 0

    @property
    def scratch(self) -> Path:
        """A folder for large temporary files. It is the same at every attempt, so that crashes leave only one."""
        root = os.environ.get("TUITBERT_SCRATCH")
        return Path(root) / f"{self.name}-{json_digest(str(self.work))[:16]}" if root else self.work / "scratch"

    @property
    def micro_batch_limits(self) -> dict[str, int]:
        """For each kind of device that has run out of memory, the micro-batch size to go on with."""
        return read_json(self.work / MEMORY_LIMITS) if (self.work / MEMORY_LIMITS).exists() else {}

    def halve_micro_batch(self) -> int | None:
        """Halve the micro-batch size for the next start and return it, or None if it is 1 already."""
        if half := (self.micro_batch or 0) // 2:
            write_json(self.work / MEMORY_LIMITS, self.micro_batch_limits | {self.device: half})
        return half or None

    @property
    def should_stop(self) -> bool:
        """Whether a stop signal has arrived or the time limit has passed."""
        return self.signalled or (self.deadline is not None and time.time() >= self.deadline)
