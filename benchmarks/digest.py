"""Measures how well `digest` recovers IroSvA's topics from the text alone, or with --scale its time and memory."""

import argparse
import csv
import os
import resource
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import tuitbert

DATA = Path(os.environ["TUITBERT_DATA"])
SIZES = np.array([210, 150, 90, 72, 48, 30])


def draw(rows: list[dict[str, str]], seed: int) -> pd.DataFrame:
    """Draw tweets of six topics. The sizes shrink in proportion if no topic has enough."""
    generator, available = np.random.default_rng(seed), Counter(row["TOPIC"] for row in rows)
    largest = np.array([count for _, count in available.most_common(len(SIZES))])
    chosen = []
    for size in (SIZES * min(1, *(largest / SIZES))).astype(int):
        topic = generator.choice(sorted(name for name, count in available.items() if count >= size))
        del available[topic]
        chosen += generator.choice([row for row in rows if row["TOPIC"] == topic], size, replace=False).tolist()  # pyright: ignore
    return pd.DataFrame({"text": [row["MESSAGE"] for row in chosen], "truth": [row["TOPIC"] for row in chosen]})


def measure(tweets: pd.DataFrame, encoder: tuitbert.Model | None) -> tuple[float, ...]:
    """Return the topics found, the percentages misplaced and without a theme, and whether the themes were clear."""
    digest = tuitbert.digest(pd.DataFrame(tweets[["text"]]), k=8, encoder=encoder)
    counted, true = Counter(), Counter(tweets["truth"])
    for id, count in zip(digest["id"], digest["count"], strict=True):
        counted[tweets["truth"][int(id) - 1]] += count
    misplaced = sum(abs(counted[topic] - size) for topic, size in true.items()) / 2
    return len(counted), 100 * misplaced / len(tweets), 100 * digest["no_theme"][0] / len(tweets), digest["clear"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", default=["es.training", "mx.training", "es.test", "mx.test", "cu.test"])
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--encoder")
    parser.add_argument("--scale", type=Path, help="a file of tweets to digest whole")
    arguments = parser.parse_args()
    encoder = tuitbert.load(arguments.encoder) if arguments.encoder else None
    if arguments.scale:
        [group] = tuitbert.digest(arguments.scale, encoder=encoder).groups
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{group.tweets:,} tweets: {time.process_time():.1f} s of CPU, {peak:.0f} MB")
        return
    for name in arguments.files:
        with (DATA / f"irosva2019/irosva.{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        draws = [draw(rows, seed) for seed in range(arguments.draws)]
        found, misplaced, no_theme, clear = np.mean([measure(each, encoder) for each in draws], axis=0)
        print(
            f"{name}, {len(draws[0])} tweets: {found:.1f} found, {misplaced:.1f}% misplaced, "
            f"{no_theme:.0f}% without a theme, clear in {clear:.0%} of draws"
        )


if __name__ == "__main__":
    main()
