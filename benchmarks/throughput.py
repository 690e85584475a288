"""Pretraining throughput in real tokens a second, against stock transformers on the same batches.

    python benchmarks/throughput.py "$(tuitbert path tokens)" --preset mini

Ours is the stage's own loop: reading and masking the data, DeepSpeed, the optimizer and a log line at every step. Only
its checkpoints are left out. The contestants take turns, so that any drift affects them all alike.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from peers import Contestant, peers
from timing import as_a_worker, machine, ratio, seconds_of

from tuitbert.core import progress
from tuitbert.core.distributed import Hardware, init_distributed
from tuitbert.core.errors import Stopped
from tuitbert.core.parallel import prefetched
from tuitbert.core.precision import DTYPES
from tuitbert.core.stage import Context
from tuitbert.pretrain import train as training_loop
from tuitbert.pretrain.data.synthetic import synthetic_tokens
from tuitbert.pretrain.peaks import card_of, useful_flops_per_token
from tuitbert.pretrain.settings import PretrainSettings


class Ours:
    def __init__(self, trainer: training_loop.Trainer) -> None:
        self.trainer, self.waiting, self.optimizing = trainer, 0.0, 0.0
        trainer.checkpoints.save = lambda *_: None
        progress.say = lambda _: None

    def __call__(self, starts: range) -> Callable[[], None]:
        def train() -> None:
            self.trainer.state.position, self.trainer.context.pilot_steps = starts.start, len(starts)
            with suppress(Stopped), patch.object(training_loop, "prefetched", self._timed_batches):
                self.trainer.train()

        return train

    def _timed_batches(self, prepare: Any, starts: range) -> Iterator[Any]:
        batches = prefetched(prepare, starts)
        yield next(batches)  # a real run waits for a first batch only once
        while True:
            began, batch = time.perf_counter(), next(batches)
            self.waiting += time.perf_counter() - began
            yield batch

    def optimizer_seconds(self, starts: range) -> float:
        """Return the time of one optimizer step. It is measured separately, since on a GPU it makes the host wait."""
        optimizer, taken = self.trainer.engine.optimizer, []
        step = optimizer.step
        with patch.object(optimizer, "step", lambda: taken.append(seconds_of(step))):
            self(starts)()
        return median(taken)


def matrix_peak(hardware: Hardware) -> float:
    """Return the FLOP/s of the fastest matrix product of any library, in the dtype that we train in."""
    size = 8192 if hardware.device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=hardware.device, dtype=DTYPES[hardware.precision])
    products = [lambda: matrix @ matrix]
    if hardware.device.type == "cpu" and hardware.precision == "fp32":
        for_onednn, for_openblas = matrix.to_mkldnn(), matrix.numpy()
        products += [
            lambda: torch.nn.functional.linear(for_onednn, for_onednn),
            lambda: for_openblas @ for_openblas.T.copy(),
        ]
    return 2 * size**3 / min(seconds_of(product) for product in products for _ in range(3))


def race(settings: PretrainSettings, context: Context, options: argparse.Namespace) -> None:
    with init_distributed(context, settings.resources) as hardware:
        ours = Ours(trainer := training_loop.Trainer(settings, context, hardware, context.work))
        config, loader, span = trainer.engine.config, trainer.loader, options.steps * settings.batch_size
        rivals = peers(config, loader, hardware, options.peer_micro_batch)
        contestants: dict[str, Contestant] = {**rivals, "tuitbert": ours}
        for prepare in contestants.values():
            prepare(range(0, options.warm_up * settings.batch_size, settings.batch_size))()
        speeds: dict[str, list[float]] = {name: [] for name in contestants}
        rates, peaks, ours.waiting, our_seconds = [], [], 0.0, 0.0
        for first in range(span, (options.rounds + 1) * span, span):
            starts, whole = (
                range(first, first + span, settings.batch_size),
                loader.build(loader.plan(np.arange(first, first + span))),
            )
            for name, prepare in contestants.items():
                speeds[name].append(len(whole.ids) / (took := seconds_of(prepare(starts))))
            rates.append(useful_flops_per_token(settings, config) * len(whole.ids) / took)
            peaks.append(matrix_peak(hardware))
            our_seconds += took
        waiting = ours.waiting / our_seconds
        optimizing = ours.optimizer_seconds(starts[:2]) * options.rounds * options.steps / our_seconds
    began = time.perf_counter()
    prepared = sum(
        len(batch.ids) for start in range(0, 20 * 2048, 2048) for batch in loader.micro_batches(start, 2048, 0, 1, 4)
    )
    loader_speed = prepared / (time.perf_counter() - began)

    data, precision = "real tweets" if options.data else "random tokens", hardware.precision
    how = f"{options.optimizer}, {precision}, {'eager' if trainer.engine.why_eager else 'compiled'}"
    print(f"{options.preset}, {config.vocab_size} pieces, batch {settings.batch_size}, {data}, {how}, {machine()}")
    for name, measured in speeds.items():
        against = f"tuitbert is {ratio(speeds['tuitbert'], measured)}" if name in rivals else ""
        print(f"{name:42}{median(measured):10,.0f} tokens/s  {against}")
    print(f"{median(rates) / 1e9:,.0f} useful GFLOP/s: {median(rates) / max(peaks):.0%} of the best matrix product")
    if card := card_of(hardware.name):
        print(f"That is {median(rates) / card.flops:.0%} of the data sheet's dense 16-bit peak")
    print(f"Of a step, {waiting:.1%} waits for data and {optimizing:.1%} is the optimizer")
    print(f"One loader prepares {loader_speed:,.0f} tokens/s in batches of 2,048")


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="an encode artifact's folder; default: random tokens")
    parser.add_argument("--preset", default="modern-base" if gpu else "mini")
    parser.add_argument("--optimizer", default="lamb")
    parser.add_argument("--heads", type=int, help="default: the preset's")
    parser.add_argument("--batch-size", type=int, default=2048 if gpu else 128)
    parser.add_argument("--micro-batch", type=int, help="ours; default as in the stage")
    parser.add_argument("--peer-micro-batch", type=int, default=256 if gpu else 16)
    parser.add_argument("--zero-stage", type=int, default=1)
    parser.add_argument("--precision", help="of every contestant; default as in the stage")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, help="default as in the stage")
    parser.add_argument("--warm-up", type=int, default=3 if gpu else 1, help="steps")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=5 if gpu else 3, help="in each round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        resources = {key: getattr(options, key) for key in ("micro_batch", "zero_stage", "compile", "precision")}
        settings = PretrainSettings(
            data=str(options.data or synthetic_tokens(Path(work))),
            steps=100_000,
            # The peers have none of these, and must do the same work.
            embeddings="random",
            emoji_weight=0,
            sampled_softmax=0,
            batch_size=options.batch_size,
            optimizer={"name": options.optimizer},
            model={"preset": options.preset, "heads": options.heads},
            resources=resources | {"log_every": 1},
        )
        race(settings, Context("benchmark", Path(work), Path(work)), options)


if __name__ == "__main__":
    as_a_worker()
    main()
