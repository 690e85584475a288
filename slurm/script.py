"""One job, or one job array, as a readable sbatch script."""

import re
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import UserError
from ..core.settings import parse_slurm_time
from .site import Site

SCRIPT, LOG = "job.sbatch", "job.log"
# Each task of an array has a folder of its own under PARTS, and a log beside it.
ARRAY_SCRIPT, PARTS = "parts.sbatch", "parts"
# The tasks exit with 0 and leave one of these. srun reports only the highest status, which could hide a crash.
DONE, REQUEUE = "done", "requeue"
# This is left beside REQUEUE when the tasks fail on purpose, which makes srun kill the one that hangs.
HUNG = "hung"
# A task leaves this to be started again in the same allocation, as after running out of memory.
AGAIN = "again"
CACHE_VARIABLES = ("TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "HF_DATASETS_CACHE")


@dataclass(frozen=True)
class JobSpec:
    """What a job runs, and the resources that it asks for."""

    name: str
    folder: Path  # holds the script, the log and the markers
    module: str  # every task runs this Python module on the folder
    environment: dict[str, str]
    resumable: bool
    nodes: int = 1
    gpus: int = 0
    cpus: int | None = None
    memory: str | None = None
    time: str | None = None
    array: int | None = None  # the number of tasks


def render(job: JobSpec, site: Site) -> str:
    """Return the sbatch script of a job at a site."""
    if re.search(r'["\\\r\n]', str(job.folder)):
        raise UserError(f"Slurm cannot log to a path with a double quote, a backslash or a line break: {job.folder}")
    job, site = _fitted(job, site), site.for_job(with_gpus=job.gpus > 0)
    own_folder = f'/{PARTS}/"$SLURM_ARRAY_TASK_ID"' if job.array else ""
    # The last task of an array has the array's own id, which would requeue them all.
    own_id = "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" if job.array else "$SLURM_JOB_ID"
    sections = [
        [
            "#!/bin/bash",
            *(f"#SBATCH {option}" for option in _options(job, site)),
            "# shellcheck disable=SC2016  # a dollar sign in a quoted path is meant literally",
        ],
        [
            "set -eo pipefail",
            f"job_folder={shlex.quote(str(job.folder))}{own_folder}",
            f'rm -f "$job_folder/{REQUEUE}" "$job_folder/{HUNG}" "$job_folder/{AGAIN}" "$job_folder"/outcome-*',
        ],
        site.setup and ["# From the site file.", "# shellcheck source=/dev/null", "{", *site.setup, "}"],
        _environment(job, site),
        _launch(job, site),
        [
            f'if [ -e "$job_folder/{REQUEUE}" ]; then',
            f'  scontrol requeue "{own_id}"',
            "fi",
            f'[ -e "$job_folder/{DONE}" ] || exit 75',
        ],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _fitted(job: JobSpec, site: Site) -> JobSpec:
    """Return the job with the same number of GPUs, laid out as the site's rules demand."""
    if not job.gpus:
        return job
    total, most = job.nodes * job.gpus, min(job.gpus, site.gpus_per_node or job.gpus)
    gpus = max(count for count in range(1, most + 1) if total % count == 0)
    return replace(job, nodes=total // gpus, gpus=gpus, cpus=site.cpus_per_gpu or job.cpus)


def _options(job: JobSpec, site: Site) -> list[str]:
    """Return the options of the script's #SBATCH lines."""
    count = 1 if site.gpu_option == "gpus-per-task" else job.gpus
    gpus = f"{site.gpu_type}:{count}" if site.gpu_type else str(count)
    warning = min(site.warning_seconds, parse_slurm_time(job.time) // 4) if job.time else site.warning_seconds
    log = str(job.folder).replace("%", "%%") + (f"/{PARTS}/%a.log" if job.array else f"/{LOG}")
    values = {
        "job-name": job.name,
        "array": job.array and f"0-{job.array - 1}",
        "output": f'"{log}"',
        "open-mode": "append",
        "account": site.account,
        "qos": site.qos,
        "partition": site.partitions.gpu if job.gpus else site.partitions.cpu,
        "nodes": job.nodes,
        "ntasks-per-node": job.gpus or 1,
        site.gpu_option: job.gpus and (f"gpu:{gpus}" if site.gpu_option == "gres" else gpus),
        "cpus-per-task": job.cpus,
        "mem": site.memory and job.memory,
        "time": job.time,
        "signal": job.resumable and f"{site.warning_signal}@{warning}",
        "kill-on-invalid-dep": "yes",
    }
    return [
        *(f"--{key}={value}" for key, value in values.items() if value),
        "--requeue",
        *map(_quoted, site.sbatch),
    ]


def _quoted(option: str) -> str:
    """Quote an option's value if sbatch would otherwise split it or take part of it for a comment."""
    name, equals, value = option.partition("=")
    needs_quotes = (
        equals and " " not in name and re.search(r"[\s#']", value) and not re.fullmatch(r"""(["']).*\1""", value)
    )
    return f'{name}="{value}"' if needs_quotes else option


def _environment(job: JobSpec, site: Site) -> list[str]:
    variables = job.environment | ({} if job.gpus else {"CUDA_VISIBLE_DEVICES": ""})
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    if site.scratch:
        lines += [f"export TUITBERT_SCRATCH={shlex.quote(site.scratch)}"]
        lines += [f'export {name}="$TUITBERT_SCRATCH"' for name in CACHE_VARIABLES]
    return lines


def _launch(job: JobSpec, site: Site) -> list[str]:
    """Return the lines that start the tasks with srun, and start them again if one asks for it."""
    lines = [f"python={shlex.quote(sys.executable)}"]
    if site.container:
        lines += [
            "# Use the container's own installation if it has one.",
            f"if {site.container} python3 -P -c 'import tuitbert' 2>/dev/null; then python=python3; fi",
        ]
    # None of these may be left to a site's defaults. Rank 0 commits long after the others have ended, and some
    # versions of Slurm do not pass the job's CPU count on to srun.
    srun = ["srun", "--export=ALL", "--wait=0", "--kill-on-bad-exit=1", job.cpus and f"--cpus-per-task={job.cpus}"]
    if job.gpus and site.gpu_option == "gpus-per-task":
        srun.append("--gpu-bind=none")  # NCCL cannot reach a GPU that a cgroup has bound to another task
    return [
        *lines,
        "# Outlive SIGTERM, so that the tasks have time to save.",
        "trap : TERM",
        " ".join(["until", *filter(None, [*srun, site.container]), f'"$python" -P -m {job.module} "$job_folder"; do']),
        '  ls "$job_folder" >/dev/null  # or NFS may go on saying that a marker is absent',
        f'  if [ -e "$job_folder/{HUNG}" ]; then break; fi',
        f'  [ -e "$job_folder/{AGAIN}" ] || exit 1',
        f'  rm -f "$job_folder/{AGAIN}" "$job_folder/{REQUEUE}" "$job_folder"/outcome-*',
        "done",
    ]
