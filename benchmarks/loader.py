"""The CPU time that one rank spends on a step's batch, and how evenly the ranks are loaded, on random tokens.

python benchmarks/loader.py [--examples 1000000] [--shards 500]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from tuitbert.core.files import write_json
from tuitbert.pretrain.data.examples import Examples, write_shard
from tuitbert.pretrain.data.loader import DataLoader
from tuitbert.pretrain.data.masking import Vocabulary
from tuitbert.pretrain.settings import PretrainSettings

PER_RANK, STEPS, VOCABULARY, SPECIALS = 512, 30, 30_000, 5
RANKS = (1, 8, 32, 256)


def write_replies(folder: Path, examples: int, shards: int) -> None:
    """Write pairs of about 33 tokens, which is the length of a tweet and its reply."""
    generator, each = np.random.default_rng(0), examples // shards
    for shard in range(shards):
        lengths = generator.gamma(1.6, 9.0, 2 * each).astype(np.int64) + 1
        write_shard(folder, shard, [generator.integers(SPECIALS, VOCABULARY, lengths.sum(), np.uint16)], [lengths])
    write_json(folder / "index.json", [[each, 0, 0]] * shards)


def milliseconds(loader: DataLoader, ranks: int, step: int) -> float:
    began, size = time.process_time(), PER_RANK * ranks
    loader.micro_batches(step * size, size, rank=0, ranks=ranks, count=1)
    return 1e3 * (time.process_time() - began)


def load_imbalance(loader: DataLoader, ranks: int) -> float:
    """Return by what share the busiest rank has more tokens than the mean. The others wait for it."""
    tokens = [len(loader.micro_batches(0, PER_RANK * ranks, rank, ranks, count=1)[0].ids) for rank in range(ranks)]
    return max(tokens) / np.mean(tokens) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=500)
    options = parser.parse_args()
    special = np.arange(VOCABULARY) < SPECIALS
    vocabulary = Vocabulary(2, 3, 4, special, np.zeros_like(special), np.flatnonzero(~special))
    print(f"{options.examples:,} examples in {options.shards} shards, {PER_RANK} a rank")
    print(f"{'ranks':40}" + "".join(f"{ranks:8}" for ranks in RANKS))
    with tempfile.TemporaryDirectory() as folder:
        write_replies(Path(folder), options.examples, options.shards)
        examples = Examples(Path(folder))
        for objective in ("next-sentence", "order"):
            loader = DataLoader(
                examples, vocabulary, PretrainSettings(data="", steps=1, pair_objective=objective), seed=0
            )
            loads = [load_imbalance(loader, ranks) for ranks in RANKS]  # which also maps the files
            # The sizes take turns, so that a busy spell of the machine affects them all alike.
            rounds = [[milliseconds(loader, ranks, step) for ranks in RANKS] for step in range(1, STEPS + 1)]
            times = [median(column) for column in zip(*rounds, strict=True)]
            print(f"{f'{objective}: median CPU ms a step':40}" + "".join(f"{each:8.1f}" for each in times))
            print(f"{f'{objective}: busiest rank over mean':40}" + "".join(f"{each:8.1%}" for each in loads))


if __name__ == "__main__":
    main()
