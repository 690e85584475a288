"""Time reading files and building a corpus, against other checkouts.

    python benchmarks/reading.py TWEETS.jsonl.gz... --against FOLDER

FOLDER holds another release in `tuitbert/`, as `git archive` gives it. The tweets are saved again in each format.
Each figure is the CPU time of a fresh process on one core after its first imports, in the best of the rounds.
"""

import argparse
import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tuitbert.core.stage import WORKER_ENVIRONMENT

READ = """
import sys, time
from pathlib import Path
from tuitbert.corpus.readers import read_records
began = time.process_time()
sum(1 for _ in read_records(Path(sys.argv[1])))
seconds = time.process_time() - began
"""
BUILD = """
import sys, tempfile, time
from pathlib import Path
from tuitbert.core.stage import Context
from tuitbert.corpus import tweets
from tuitbert.corpus.settings import CorpusSettings
with tempfile.TemporaryDirectory() as folder:
    (output := Path(folder, "output")).mkdir()
    began = time.process_time()
    tweets.run(CorpusSettings(files=[sys.argv[1]], resources={"cpus": 1}), Context("corpus", Path(folder), output))
    seconds = time.process_time() - began
"""
# The peak in `getrusage` would include the memory of this script, from which the process was forked.
REPORT = 'print(seconds, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024)'
JOBS = {
    "JSON lines": (READ, "tweets.jsonl"),
    "quoted CSV": (READ, "quoted.csv"),
    "CSV": (READ, "tweets.csv"),
    "corpus": (BUILD, "tweets.jsonl"),
}


def write_files(sources: list[Path], folder: Path, rows: int) -> None:
    lines = [line for path in sources for line in gzip.decompress(path.read_bytes()).splitlines(keepends=True)][:rows]
    (folder / "tweets.jsonl").write_bytes(b"".join(lines))
    table = [(tweet.get("id"), tweet["text"], "PN"[row % 2]) for row, tweet in enumerate(map(json.loads, lines))]
    for name, quoting in (("quoted.csv", csv.QUOTE_ALL), ("tweets.csv", csv.QUOTE_MINIMAL)):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=quoting).writerows([("id", "text", "label"), *table])


def measure(program: str, file: Path, checkout: Path) -> tuple[float, int]:
    """Return the seconds and the peak megabytes."""
    environment = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": str(checkout)}
    seconds, peak = subprocess.check_output(
        [sys.executable, "-P", "-c", program + REPORT, file], env=environment
    ).split()
    return float(seconds), int(peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tweets", type=Path, nargs="+", help="gzipped JSON lines")
    parser.add_argument("--against", type=Path, action="append", default=[], help="a folder with another release")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuitbert-reading-") as name:
        folder = Path(name)
        (folder / "tuitbert").symlink_to(Path(__file__).resolve().parents[1])
        write_files(options.tweets, folder, options.rows)
        checkouts = [folder, *options.against]
        for job, (program, file) in JOBS.items():
            rounds = [[measure(program, folder / file, each) for each in checkouts] for _ in range(options.rounds)]
            (ours, peak), *others = map(min, zip(*rounds, strict=True))
            against = (f"against {other:.2f} s, {memory} MB ({other / ours:.2f}x)" for other, memory in others)
            print(f"{job}: {ours:.2f} s, {peak} MB", *against)


if __name__ == "__main__":
    main()
