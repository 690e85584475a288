"""Checking a machine or an allocation before a long job."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

from rich.filesize import decimal
from typer import Option

from ...core.errors import Failure
from ...core.settings import TrainingResources
from ...slurm.allocation import nodes_in_allocation, tasks_in_step, this_task, was_given_gpus
from ..run.launch import Placement, StopRequests, as_slurm_task, launch, on_this_machine, visible_gpus
from ..run.runner import versions
from ..store.locks import locked
from ..store.store import Store
from .common import StoreOption, print_table

CHECKUP_SETTINGS = {"data": "", "steps": 8, "model": {"preset": "tiny"}, "resources": {"zero_stage": 2}}


def doctor(
    processes: Annotated[int | None, Option(min=1, help="Outside srun. Default: one per GPU, else 1.")] = None,
    store: StoreOption = None,
) -> None:
    """Check this machine or allocation: versions, the store, a kernel, an all-reduce and a few training steps."""
    if nodes_in_allocation() > 1 and not tasks_in_step():
        srun = ["srun", "--export=ALL", "--wait=0", "--kill-on-bad-exit=1"]
        os.execvp("srun", [*srun, sys.executable, "-P", "-m", "tuitbert", *sys.argv[1:]])
    with _placement(processes) as placement, StopRequests() as stop:
        # Every task checks the store, since one node may lack the mount.
        findings = {
            "versions": ", ".join(map(" ".join, versions().items())),
            "store": _check_store(Store(store)),
        }
        if leads := placement.local[0][0] == 0:
            print_table((f"{name:10}", finding) for name, finding in findings.items())
            sys.stdout.flush()
        context = {"name": "doctor", "work": "", "output": ""}
        findings = launch(
            {"kind": "checkup", "settings": CHECKUP_SETTINGS, "context": context},
            placement,
            stop,
            lambda: None,
        )
    if leads:
        print_table((f"{name:10}", finding) for name, finding in findings.items())
        print("All checks passed.")


@contextmanager
def _placement(processes: int | None) -> Iterator[Placement]:
    # To pass on the CPU would tell nothing about a machine that has GPUs.
    needs_gpu = was_given_gpus() or visible_gpus() > 0
    if tasks_in_step() > 1:
        yield as_slurm_task(this_task(in_batch_script=False), needs_gpu)
    else:
        with on_this_machine(TrainingResources(processes=processes)) as placement:
            yield replace(placement, needs_gpu=needs_gpu)


def _check_store(store: Store) -> str:
    try:
        store.root.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.NamedTemporaryFile(dir=store.root, prefix=".doctor-") as probe,
            locked(store.root / probe.name),
        ):
            free = shutil.disk_usage(store.root).free
    except OSError as error:
        raise Failure(
            f"The store {store.root} cannot be written: {error.strerror}. Choose another with --store."
        ) from error
    return f"{store.root} is writable, takes locks and has {decimal(free)} free"
