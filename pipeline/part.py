"""The entry point of a job array's script. Like `job`, this module keeps its name across upgrades."""

import sys
from pathlib import Path

from .cluster.attempts import run_part

if __name__ == "__main__":
    sys.exit(run_part(Path(sys.argv[1])))
