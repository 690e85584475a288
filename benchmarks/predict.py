"""Compare `tuitbert.predict` with the transformers pipeline, on the same weights and tweets.

    python benchmarks/predict.py "$(tuitbert path tass)" tweets.jsonl

Our time covers loading the model, reading the file and writing JSON lines. The pipeline is already loaded, and is given
a list. The candidates take turns, so that drift affects all alike.
"""

import argparse
import json
import random
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from timing import as_a_worker, machine, ratio, seconds_of
from transformers import pipeline

import tuitbert
from tuitbert.corpus.readers import read_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a classifier's folder")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tweets", type=int, default=1500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    pool = [record.text or "" for path in options.files for record in islice(read_records(path), 20_000)]
    texts = random.Random(0).sample(pool, options.tweets)
    stock = pipeline("text-classification", options.model, truncation=True)

    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder) / "in.jsonl", Path(folder) / "out.jsonl"
        source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        candidates = {
            "pipeline, default": partial(stock, texts),
            **{f"pipeline, batch_size={size}": partial(stock, texts, batch_size=size) for size in (4, 8, 16, 64)},
            "tuitbert predict": partial(tuitbert.predict, options.model, source, output=output),
        }
        candidates["tuitbert predict"]()
        ours = [json.loads(line)["label"] for line in output.read_bytes().splitlines()]
        agreeing = sum(label == each["label"] for label, each in zip(ours, stock(texts, batch_size=8), strict=True))
        rounds = [[len(texts) / seconds_of(work) for work in candidates.values()] for _ in range(options.rounds)]

    print(f"{len(texts)} tweets, {machine()}; {agreeing} labels agree")
    speeds = dict(zip(candidates, zip(*rounds, strict=True), strict=True))
    for name, measured in speeds.items():
        against = f"tuitbert is {ratio(speeds['tuitbert predict'], measured)}" if "pipeline" in name else ""
        print(f"{name:26}{median(measured):8,.0f} tweets/s  {against}")


if __name__ == "__main__":
    as_a_worker()
    main()
