"""Kill a pretraining run again and again, and check that it ends exactly as one that was left alone.

    python benchmarks/soak.py --kills 30

Each kill is a SIGKILL, to the command or to one rank: during start-up, at a random moment of training, or while a
checkpoint is being written.
"""

import argparse
import hashlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

SETTINGS = {
    "model": "{layers: 2, hidden: 64, dropout: 0.1}",
    "batch_size": 16,
    "resources": "{processes: 2, zero_stage: 2, checkpoint_every: 3, log_every: 1}",
}
STEPS_PER_KILL = 12


def start(store: Path, steps: int) -> psutil.Popen:
    overrides = [f"--set=demo-encoder.{key}={value}" for key, value in (SETTINGS | {"steps": steps}).items()]
    command = [sys.executable, "-m", "tuitbert", "run", "demo", "demo-encoder", *overrides, "--store", store]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(run: psutil.Popen) -> None:
    messages = run.communicate()[1]
    if run.returncode:
        sys.exit(messages)


def wait_for(condition: Callable[[], object], run: psutil.Popen) -> None:
    while not condition():
        if run.poll() is not None:
            sys.exit(f"The run ended before it could be killed:\n{run.communicate()[1]}")
        time.sleep(0.002)


def kill_once(store: Path, steps: int, chance: random.Random) -> str:
    """Start the run, kill it, and return what it was doing when it died."""
    work, began = store / "demo-encoder/work", time.time()
    run = start(store, steps)
    wait_for(lambda: len(run.children()) == 2, run)
    moment = chance.choices(["starting", "training", "saving"], weights=[1, 4, 4])[0]
    if moment == "starting":
        time.sleep(chance.uniform(0, 4))
    else:
        wait_for(lambda: any(path.stat().st_mtime > began for path in work.glob("*/progress.json")), run)
        time.sleep(chance.uniform(0, 0.5))
    if moment == "saving":
        wait_for(lambda: any(work.glob("*/checkpoints/.draft/model.safetensors")), run)
    ranks = run.children()
    chance.choice([run, *ranks]).kill()
    # The ranks hold the other end of this pipe, so it closes only when the last of them has gone.
    run.communicate(timeout=60)
    half_written = any(path.stat().st_mtime > began for path in work.glob("*/checkpoints/.draft"))
    return "saving" if half_written else "starting" if moment == "starting" else "training"


def result(store: Path) -> tuple[str, list[tuple[int, float]]]:
    folder = store / "demo-encoder/v1"
    log = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    weights = hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    return weights, [(line["step"], line["loss"]) for line in log]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    steps, chance = STEPS_PER_KILL * (options.kills + 2), random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        clean, soaked = Path(folder, "clean"), Path(folder, "soaked")
        finish(start(clean, steps))
        moments = Counter(kill_once(soaked, steps, chance) for _ in range(options.kills))
        finish(start(soaked, steps))
        (weights, log), (soaked_weights, soaked_log) = result(clean), result(soaked)
    print(f"{options.kills} kills in {steps} steps: {dict(moments)}")
    print(f"clean   {weights}\nsoaked  {soaked_weights}")
    if (weights, log) != (soaked_weights, soaked_log):
        sys.exit("The runs differ.")
    print("The weights are byte-identical, and the log has every step once with the same loss.")


if __name__ == "__main__":
    main()
