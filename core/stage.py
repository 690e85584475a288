"""What a stage is: a function of its settings and a context, which fills one folder and returns metrics."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .files import digest, read_json, write_json

Metrics = dict[str, Any]
# In the work folder: the micro-batch to go on with on each kind of device, after a larger one ran out of memory.
MEMORY_LIMITS = "micro_batch.json"


@dataclass
class Context:
    name: str
    work: Path  # survives restarts
    output: Path  # empty at every start; becomes the artifact
    cache: Path | None = None  # for files named by their content, which later runs of any stage may reuse
    rank: int = 0
    local_rank: int = 0
    ranks: int = 1
    rendezvous: str | None = None  # a torch.distributed init method
    deadline: float | None = None  # seconds since the epoch
    pilot_steps: int | None = None
    corpora: Sequence[str] = ()  # those behind the inputs that did not exclude the stage's dataset
    # By the folder of each model among the inputs, the labelled rows that it has learnt.
    exposures: Mapping[str, Any] = field(default_factory=dict)
    signalled: bool = False
    device: str = "CPU"  # its name, to tell what a speed was measured on
    micro_batch: int | None = None  # the most sequences that its passes really hold
    beats: int = 0  # rises with any progress; another thread watches it
    steps_done: int | None = None  # since the training loop was entered; None outside it

    @property
    def leads(self) -> bool:
        """Whether this is the rank that writes files and talks to the user."""
        return self.rank == 0

    @property
    def scratch(self) -> Path:
        """For large temporary files. The same at every attempt, so that a crash leaves only one such folder."""
        root = os.environ.get("TUITBERT_SCRATCH")
        return Path(root) / f"{self.name}-{digest(str(self.work))[:16]}" if root else self.work / "scratch"

    @property
    def micro_batch_limits(self) -> dict[str, int]:
        return read_json(self.work / MEMORY_LIMITS) if (self.work / MEMORY_LIMITS).exists() else {}

    def halve_micro_batch(self) -> int | None:
        """For the next start. None if there is nothing left to halve."""
        if half := (self.micro_batch or 0) // 2:
            write_json(self.work / MEMORY_LIMITS, self.micro_batch_limits | {self.device: half})
        return half or None

    @property
    def should_stop(self) -> bool:
        return self.signalled or (self.deadline is not None and time.time() >= self.deadline)
