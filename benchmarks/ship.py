"""Compare `tuitbert predict` on an export with the transformers pipeline on a larger model, using one core.

    python benchmarks/ship.py "$(tuitbert path tass-small)" "$(tuitbert path tass-minilm)" TWEETS...

Our time covers the whole command, which starts, reads a file and writes JSON lines. The pipeline is already loaded, is
given a list, and uses its fastest batch size. The two take turns, so that drift affects both alike. This process
imports nothing heavy, because a child's peak memory starts from its parent's.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen

from tuitbert.core.stage import WORKER_ENVIRONMENT
from tuitbert.corpus.readers import read_records

BATCH_SIZES, TRIAL_TWEETS = (1, 4, 8, 16, 32, 64), 128
STOCK = """
import json, sys
from transformers import pipeline
model = pipeline("text-classification", sys.argv[1], truncation=True, trust_remote_code=True, device="cpu")
for texts, size in map(json.loads, sys.stdin):
    print(len(model(texts, batch_size=size)), flush=True)
"""


class TimedProcess(Popen):
    def __init__(self, *arguments: str | Path) -> None:
        self.began = time.perf_counter()
        super().__init__([sys.executable, "-P", *arguments], stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)

    def ask(self, line: str) -> float:
        """Send a line, and return the seconds until the answer."""
        began = time.perf_counter()
        print(line, file=self.stdin, flush=True)
        if not self.stdout.readline():
            sys.exit(f"This failed: {self.args}")
        return time.perf_counter() - began

    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    def finish(self) -> float:
        """Wait for the process to end, and return its peak memory in MB."""
        self.stdin.close()
        _, self.returncode, usage = os.wait4(self.pid, 0)
        if self.returncode:
            sys.exit(f"This failed: {self.args}")
        return usage.ru_maxrss * 1024 / 1e6


def megabytes(folder: Path) -> float:
    """Return the size of the files that a user downloads."""
    patterns = ("*.safetensors", "onnx/*", "tokenizer*.json", "config.json", "domain.json", "*.py")
    return sum(path.stat().st_size for pattern in patterns for path in folder.glob(pattern)) / 1e6


def first_answer(export: Path, text: str) -> float:
    command = TimedProcess("-m", "tuitbert", "predict", export)
    command.ask(" ".join(text.split()))
    seconds = command.elapsed()
    command.finish()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("export", type=Path, help="an export's folder")
    parser.add_argument("teacher", type=Path, help="a neural classifier's folder")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tweets", type=int, default=10_000, help="in each round; the pipeline gets a thirtieth")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": "1"})
    pool = [record.text or "" for path in options.files for record in islice(read_records(path), 2000)]
    texts = random.Random(0).choices(pool, k=options.tweets)

    stock = TimedProcess("-c", STOCK, options.teacher)
    stock.ask(json.dumps([texts[:1], 1]))
    starts = stock.elapsed(), median(first_answer(options.export, text) for text in texts[:5])
    trial = {size: TRIAL_TWEETS / stock.ask(json.dumps([texts[:TRIAL_TWEETS], size])) for size in BATCH_SIZES}
    best, ours, theirs, peaks = max(trial, key=trial.get), [], [], []
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        for turn in range(options.rounds):
            theirs.append(len(part := texts[turn::30]) / stock.ask(json.dumps([part, best])))
            command = TimedProcess("-m", "tuitbert", "predict", options.export, source, "-o", output)
            peaks.append(command.finish())
            ours.append(len(output.read_bytes().splitlines()) / command.elapsed())

    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    print("The pipeline's trial:", ", ".join(f"{speed:.0f} a second at {size}" for size, speed in trial.items()))
    for name, *cells in [
        ("", f"pipeline, batches of {best}", "export"),
        ("On disk, MB", f"{megabytes(options.teacher):.1f}", f"{megabytes(options.export):.1f}"),
        ("Tweets a second", f"{median(theirs):,.1f}", f"{median(ours):,.0f}"),
        ("First answer, s", *(f"{each:.2f}" for each in starts)),
        ("Peak memory, MB", f"{stock.finish():,.0f}", f"{max(peaks):,.0f}"),
    ]:
        print(f"{name:16}{cells[0]:>26}{cells[1]:>10}")
    print(f"The export is {median(ratios):.1f}x as fast ({min(ratios):.1f} to {max(ratios):.1f} over the rounds).")


if __name__ == "__main__":
    main()
