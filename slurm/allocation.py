"""What a process can learn about the allocation that it runs in."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass

from .client import SlurmError, call


@dataclass(frozen=True)
class SlurmTask:
    """One task of an srun step, with the address at which the tasks meet."""

    rank: int
    local_rank: int
    tasks: int
    rendezvous: str


def tasks_in_step() -> int:
    """Return the number of tasks in this srun step, or 0 outside srun."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 0))


def nodes_in_allocation() -> int:
    return int(os.environ.get("SLURM_JOB_NUM_NODES", 0))


def was_given_gpus() -> bool:
    return any(os.environ.get(name) for name in ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS"))


def restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def attempt_name() -> str:
    """Return a name that all the tasks of one start of a job share, and no other start has."""
    return f"{os.environ.get('SLURM_JOB_ID')}-{restarts()}"


def step_name() -> str:
    """Return a name that all the tasks of one srun step share, and no other step has."""
    return f"{attempt_name()}-{os.environ.get('SLURM_STEP_ID')}"


def this_task(in_batch_script: bool) -> SlurmTask:
    """Return this process's ranks and the rendezvous address, from Slurm's variables."""
    # The port is below the kernel's ephemeral range, and differs between jobs that share a node.
    port = os.environ.get("MASTER_PORT") or 20_000 + int(os.environ["SLURM_JOB_ID"]) % 10_000
    # A batch script runs on the first node, beside rank 0. Every task reaches its srun, so that address is good.
    launcher = os.environ.get("SLURM_LAUNCH_NODE_IPADDR", "")
    address = os.environ.get("MASTER_ADDR") or (launcher if in_batch_script else _first_address() or launcher)
    host = f"[{address}]" if address.count(":") > 1 else address
    rank, local_rank = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_LOCALID"])
    return SlurmTask(rank, local_rank, tasks_in_step(), f"tcp://{host}:{port}")


def _first_address() -> str | None:
    """Return the address of the step's first node, if it can be found.

    Slurm's name for a node need not resolve, and under PrivateData=nodes `scontrol` hides its address.
    """
    node = call("scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]).split()[0]
    with suppress(SlurmError, IndexError):
        return re.findall(r"NodeAddr=(\S+)", call("scontrol", "show", "node", node))[0]
    with suppress(OSError):
        return socket.gethostbyname(node)
    return None
