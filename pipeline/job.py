"""The entry point of a job's script. Scripts wait in queues across upgrades, so this module keeps its name."""

import sys
from pathlib import Path

from .cluster.attempts import run_job
from .cluster.jobs import Job

if __name__ == "__main__":
    sys.exit(run_job(Job(Path(sys.argv[1]))))
