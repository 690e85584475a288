"""Measure the time and peak memory of the data stages at two sizes, and extrapolate to 500 million tweets.

    python benchmarks/scale.py TWEETS.jsonl.gz...

The tweets are synthetic, so that all are distinct at any size. Their words and lengths are drawn at random from the
given files. Each stage is timed as a whole `tuitbert run`, and its memory is the sum over all its processes.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from tokenizers import Tokenizer

from tuitbert.core.arrow import ArrowShards
from tuitbert.core.parallel import usable_cores
from tuitbert.corpus.readers import read_records
from tuitbert.pipeline.cli.common import print_table
from tuitbert.pipeline.garbage import size_of
from tuitbert.pipeline.store.store import Store
from tuitbert.pretrain.data.encode import BATCH_TWEETS

GROWTH, GOAL = 10, 500_000_000
FILES_PER_SIZE, REPLY_SHARE, FEWEST_WORDS = 4, 0.05, 8
STAGES = ("corpus", "tokenizer", "encode")


class Cost(NamedTuple):
    seconds: float
    memory: int
    disk: int


def write_dumps(sources: list[Path], folder: Path, size: int) -> list[str]:
    """Write enough files for the larger size. The first FILES_PER_SIZE of them make the smaller size."""
    texts = [record.text or "" for path in sources for record in islice(read_records(path), 20_000)]
    split = pc.utf8_split_whitespace(pa.array(texts))
    words, lengths = split.flatten(), np.maximum(pc.list_value_length(split).to_numpy(), FEWEST_WORDS)
    random, count, paths = np.random.default_rng(0), size // FILES_PER_SIZE, []
    plain = folder / "plain.jsonl"
    for number in range(FILES_PER_SIZE * GROWTH):
        offsets = np.append(0, np.cumsum(random.choice(lengths, count)))
        drawn = pa.ListArray.from_arrays(offsets, words.take(random.integers(len(words), size=offsets[-1])))
        ids = 10**18 + number * count + np.arange(count)
        parents = pa.array(random.integers(10**18, ids + 1), mask=random.random(count) > REPLY_SHARE)
        tweets = pa.table({"id": ids, "text": pc.binary_join(drawn, " "), "in_reply_to": parents})
        duckdb.from_arrow(tweets).query("tweets", f"COPY tweets TO '{plain}' (FORMAT json)")
        paths.append(str(folder / f"{number:02}.jsonl.gz"))
        Path(paths[-1]).write_bytes(gzip.compress(plain.read_bytes(), compresslevel=1))
    return paths


def measure(files: list[str], store: Store, sample: int, memory: str | None) -> dict[str, Cost]:
    stages = {
        "corpus": {"kind": "corpus", "files": files, "resources": {"memory": memory}},
        "tokenizer": {"kind": "tokenizer", "corpus": "corpus", "sample": sample},
        "encode": {"kind": "encode", "corpus": "corpus", "tokenizer": "tokenizer"},
    }
    recipe = store.root.with_suffix(".yaml")
    recipe.write_text(yaml.safe_dump({"stages": stages}))
    costs = {}
    for stage in STAGES:
        command = [sys.executable, "-P", "-m", "tuitbert", "run", recipe, stage, "--store", store.root]
        began, peak = time.monotonic(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
        if process.returncode:
            sys.exit(process.returncode)
        costs[stage] = Cost(time.monotonic() - began, peak, size_of(store.versions(stage)[-1]))
    return costs


def bare_rate(store: Store) -> float:
    """Return the tweets per second of the tokenizer's fastest batch call, on the texts that `encode` reads."""
    tokenizer = Tokenizer.from_file(str(store.resolve("tokenizer").folder / "tokenizer.json"))
    corpus = ArrowShards(store.resolve("corpus").folder)
    texts = [text for batch in corpus.batches() for name in ("text", "parent") for text in batch[name].to_pylist()]
    texts = list(filter(None, texts))
    began = time.monotonic()
    for start in range(0, len(texts), BATCH_TWEETS):
        tokenizer.encode_batch_fast(texts[start : start + BATCH_TWEETS], add_special_tokens=False)
    return len(corpus) / (time.monotonic() - began)


def report(sizes: list[int], costs: list[dict[str, Cost]], kept: list[int], bare: float) -> None:
    rows = [("stage", "tweets", "seconds", "tweets/s", "peak MB", "time growth", "memory growth")]
    for stage in STAGES:
        first = costs[0][stage]
        for size, cost in zip(sizes, (each[stage] for each in costs), strict=True):
            growth = (f"{cost.seconds / first.seconds:.1f}x", f"{cost.memory / first.memory:.2f}x")
            figures = (f"{size:,}", f"{cost.seconds:.1f}", f"{size / cost.seconds:,.0f}", f"{cost.memory / 1e6:.0f}")
            rows.append((stage, *figures, *(("", "") if cost is first else growth)))
    print_table(rows)
    print(f"\nCores: {usable_cores()}. The corpus kept {kept[0]:,} and {kept[1]:,} tweets.")
    extra = [f"{cost['encode'].seconds * bare / count - 1:+.0%}" for cost, count in zip(costs, kept, strict=True)]
    print(f"Bare tokenizers call: {bare:,.0f} tweets/s. Time of encode against it: {' and '.join(extra)}.")
    print(f"\nEstimate for {GOAL:,} tweets on these cores, in proportion to the larger run; not measured:")
    for stage in ("corpus", "encode"):  # the tokenizer's cost follows its sample
        cost, scale = costs[1][stage], GOAL / sizes[1]
        print(f"{stage}: {cost.seconds * scale / 3600:.1f} hours, {cost.disk * scale / 1e9:.0f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tweets", type=Path, nargs="+", help="files to take the words from")
    parser.add_argument("--size", type=int, default=275_000, help="the smaller size")
    parser.add_argument("--sample", type=int, default=100_000, help="the tokenizer's sample, at both sizes")
    parser.add_argument("--memory", help="the corpus stage's resources.memory, such as 1G")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuitbert-scale-") as folder:
        dumps = write_dumps(options.tweets, Path(folder), options.size)
        stores = [Store(Path(folder, name)) for name in ("small", "large")]
        costs = [
            measure(files, store, options.sample, options.memory)
            for files, store in zip((dumps[:FILES_PER_SIZE], dumps), stores, strict=True)
        ]
        corpora = [store.resolve("corpus").record["metrics"] for store in stores]
        report([each["read"] for each in corpora], costs, [each["tweets"] for each in corpora], bare_rate(stores[0]))


if __name__ == "__main__":
    main()
