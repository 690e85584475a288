"""Everything to learn on a machine with GPUs, as one table: `doctor` on one rank and on two, and then the throughput.

    make gpu-check

Whatever fails gets its row, and the rest go on. It needs no network, and none of the tests' libraries.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuitbert.core.errors import Failure
from tuitbert.pipeline.api.doctor import Finding, doctor, findings_table
from tuitbert.pipeline.run.launch import visible_gpus

BENCHMARKS = {"modern-base": "muon", "bert-base": "lamb"}
BENCHMARK_SECONDS = 400


def checks(only: list[str], ranks: int) -> list[Finding]:
    try:
        with tempfile.TemporaryDirectory() as store:
            findings = doctor(only, processes=ranks, store=store)
    except Failure as failure:
        findings = [Finding("start", False, str(failure).splitlines()[-1])]
    left_out = {"store"} if ranks == 1 else {"store", "versions"}
    suffix = "" if ranks == 1 else f", {ranks} ranks"
    return [replace(each, check=each.check + suffix) for each in findings if each.check not in left_out]


def throughput(preset: str, optimizer: str, tokens: list[str]) -> Iterator[Finding]:
    options = ["--preset", preset, "--optimizer", optimizer, "--rounds", "3"]
    command, name = (
        [sys.executable, Path(__file__).with_name("throughput.py"), *tokens, *options],
        f"{preset} throughput",
    )
    try:
        output = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, timeout=BENCHMARK_SECONDS, check=True
        ).stdout
    except subprocess.CalledProcessError as error:
        yield Finding(name, False, f"it ended with status {error.returncode}, and its error is above")
    except subprocess.TimeoutExpired:
        yield Finding(name, False, f"it took more than {BENCHMARK_SECONDS} s")
    else:
        yield from (Finding(name, True, " ".join(line.split())) for line in output.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="*", help="as `doctor` takes them; default: all")
    parser.add_argument("--tokens", nargs=1, default=[], help="an encode artifact's folder; default: random tokens")
    parser.add_argument("--presets", nargs="*", default=list(BENCHMARKS), help="whose throughput to measure")
    options, findings = parser.parse_args(), []
    for ranks in (1, 2) if visible_gpus() > 1 else (1,):
        findings += checks(options.checks, ranks)
    for preset in options.presets:
        findings += throughput(preset, BENCHMARKS.get(preset, "muon"), options.tokens)
    print(findings_table(findings))
    sys.exit(not all(each.passed for each in findings))


if __name__ == "__main__":
    main()
