"""Checking a machine or a SLURM allocation before a long job."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.filesize import decimal

from ...core.errors import Failure
from ...core.locks import locked
from ...core.settings import TrainingResources
from ...slurm.allocation import nodes_in_allocation, tasks_in_step, this_task, was_given_gpus
from ..run.launch import Placement, StopRequests, as_slurm_task, launch, on_this_machine, visible_gpus
from ..run.runner import versions
from ..store.store import Store
from .arguments import PathLike, open_store

CHECKUP_JOB = {
    "kind": "checkup",
    "settings": {"data": "", "steps": 8, "model": {"preset": "tiny"}, "resources": {"zero_stage": 2}},
    "context": {"name": "doctor", "work": "", "output": ""},
}


def doctor(*, processes: int | None = None, store: PathLike | None = None) -> Iterator[tuple[str, str]]:
    """Yield the name and the finding of each check as it passes, and raise `Failure` at the first that fails.

    In an allocation of several nodes, this process is replaced by `srun tuitbert doctor`. Only rank 0 then yields.
    """
    opened = open_store(store)
    if nodes_in_allocation() > 1 and not tasks_in_step():
        srun = ["srun", "--export=ALL", "--wait=0", "--kill-on-bad-exit=1"]
        os.execvp("srun", [*srun, sys.executable, "-P", "-m", "tuitbert", "doctor", "--store", str(opened.root)])
    with _placement(processes) as placement, StopRequests() as stop:
        is_main_process = placement.local[0][0] == 0
        store_finding = _check_store(opened)  # Every task checks it, because one node may lack the mount.
        if is_main_process:
            yield "versions", ", ".join(map(" ".join, versions().items()))
            yield "store", store_finding
        findings = launch(CHECKUP_JOB, placement, stop, lambda: None)
    if is_main_process:
        yield from findings.items()


@contextmanager
def _placement(processes: int | None) -> Iterator[Placement]:
    # Passing on the CPU would prove nothing about a machine that has GPUs.
    needs_gpu = was_given_gpus() or visible_gpus() > 0
    if tasks_in_step() > 1:
        yield as_slurm_task(this_task(in_batch_script=False), needs_gpu)
    else:
        with on_this_machine(TrainingResources(processes=processes)) as placement:
            yield replace(placement, needs_gpu=needs_gpu)


def _check_store(store: Store) -> str:
    try:
        store.root.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=store.root, prefix=".doctor-") as file, locked(Path(file.name)):
            free = shutil.disk_usage(store.root).free
    except OSError as error:
        raise Failure(
            f"The store {store.root} cannot be written: {error.strerror}. Choose another with --store."
        ) from error
    return f"{store.root} is writable, takes locks and has {decimal(free)} free"
