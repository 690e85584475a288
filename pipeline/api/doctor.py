"""Checking a machine or a SLURM allocation before a long job."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from rich.filesize import decimal

from ...core.errors import Failure, Stopped, UserError, did_you_mean
from ...core.files import write_json
from ...core.locks import locked
from ...core.settings import TrainingResources
from ...core.stage import Metrics
from ...slurm.allocation import nodes_in_allocation, step_name, tasks_in_step, this_task, was_given_gpus
from ..checkup import CHECKS, OUTCOME, STARTED
from ..run.launch import Placement, StopRequests, as_slurm_task, launch, on_this_machine, visible_gpus
from ..run.runner import versions
from ..store.store import Store
from .arguments import PathLike, open_store

HANG_LIMIT = "10m"  # for one check, which may have to compile


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    text: str


def doctor(only: Sequence[str] = (), *, processes: int | None = None, store: PathLike | None = None) -> list[Finding]:
    """Run the checks, or those whose names hold one of `only`. One that fails is reported, and the rest go on.

    In an allocation of several nodes, this process is replaced by `srun tuitbert doctor`. Only rank 0 has findings.
    """
    for part in only:
        if not any(part in name for name in CHECKS):
            raise UserError(f"No check is called '{part}'. {did_you_mean(part, CHECKS)}")
    names, opened = [name for name in CHECKS if not only or any(part in name for part in only)], open_store(store)
    if nodes_in_allocation() > 1 and not tasks_in_step():
        srun = ["srun", "--export=ALL", "--wait=0", "--kill-on-bad-exit=1"]
        os.execvp("srun", [*srun, sys.executable, "-P", "-m", "tuitbert", "doctor", *only, "--store", str(opened.root)])
    store_finding = _check_store(opened)  # Every task checks it, because one node may lack the mount.
    with _placement(processes, opened) as (placement, work):
        found = _run_checks(names, placement, work)
    if placement.local[0][0]:
        return []
    installed = ", ".join(map(" ".join, versions().items()))
    found = {"versions": (True, installed), "store": (True, store_finding)} | found
    return [Finding(name, passed, text) for name, (passed, text) in found.items()]


def findings_table(findings: Sequence[Finding]) -> str:
    """Return the findings as a Markdown table, which a terminal shows aligned too."""
    width = max(len(each.check) for each in findings)
    rows = [(each.check, "passed" if each.passed else "FAILED", each.text.replace("|", r"\|")) for each in findings]
    rows = [("Check", "Result", "Finding"), ("-" * width, "-" * 6, "---"), *rows]
    return "\n".join(f"| {check:{width}} | {result} | {text} |" for check, result, text in rows)


def _run_checks(names: list[str], placement: Placement, work: Path) -> Metrics:
    """Start the workers, and start them again after each failure. Under srun every task does this by itself."""
    rank, attempt = placement.local[0][0], 0
    while True:
        settings = {"checks": names, "attempt": attempt, "resources": {"hang_limit": HANG_LIMIT}}
        job = {"kind": "checkup", "settings": settings, "context": {"name": "doctor", "work": str(work), "output": ""}}
        try:
            with StopRequests() as stop:
                watched = replace(placement, stalls=work / f"stalls-{attempt}")
                return launch(job, watched, stop, partial(_require_no_failure, work, attempt))
        except Failure as failure:
            if isinstance(failure, Stopped) or not (work / STARTED.format(attempt, rank)).exists():
                raise
            write_json(work / OUTCOME.format(attempt, rank), str(failure))
        # Rank 0's former worker may still hold the port.
        placement, attempt = replace(placement, rendezvous=f"file://{work}/rendezvous-{attempt}"), attempt + 1


def _require_no_failure(work: Path, attempt: int) -> None:
    """NCCL would wait for a rank that has failed in another task."""
    if any(work.glob(OUTCOME.format(attempt, "*"))):
        raise Failure("Another rank has failed.")


@contextmanager
def _placement(processes: int | None, store: Store) -> Iterator[tuple[Placement, Path]]:
    """Yield where the ranks run, and a temporary folder that they all see."""
    # Passing on the CPU would prove nothing about a machine that has GPUs.
    needs_gpu, under_srun = was_given_gpus() or visible_gpus() > 0, tasks_in_step() > 1
    work = store.root.absolute() / f".doctor-{step_name() if under_srun else uuid4().hex}"
    work.mkdir(exist_ok=True)
    with on_this_machine(TrainingResources(processes=processes)) as local:
        placement = as_slurm_task(this_task(in_batch_script=False), needs_gpu) if under_srun else local
        try:
            yield replace(placement, needs_gpu=needs_gpu), work
        finally:
            if placement.local[0][0] == 0:
                shutil.rmtree(work, ignore_errors=True)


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
