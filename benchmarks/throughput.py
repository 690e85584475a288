"""Pretraining throughput in real tokens a second, against stock transformers on the same batches.

    python benchmarks/throughput.py "$(tuitbert path tokens)" --preset mini

Ours is the stage's own step: reading and masking the data, DeepSpeed and LAMB. The peers get their batches
ready-made and use fused AdamW without DeepSpeed. The contestants take turns, so that drift hits all alike.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import BertForPreTraining

from tuitbert.core.ranks import Hardware, joined
from tuitbert.core.stage import Context
from tuitbert.modeling.shape import Shape
from tuitbert.modeling.stock import stock_config
from tuitbert.pipeline.launch import WORKER_ENVIRONMENT
from tuitbert.pretrain.batches import NO_LABEL, Batch, Stream
from tuitbert.pretrain.engine import Engine
from tuitbert.pretrain.examples import Examples
from tuitbert.pretrain.masking import Vocabulary
from tuitbert.pretrain.origins import starting_model
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.tokenizer.loading import load_tokenizer

# Given the positions at which some steps start, get ready and return the part to be timed.
Contestant = Callable[[range], Callable[[], None]]


def ours(engine: Engine, stream: Stream) -> Contestant:
    def prepare(starts: range) -> Callable[[], None]:
        def train() -> None:
            for batches in stream.steps(starts, 0, 1, engine.passes):
                engine.train_step(batches, lr=1e-4, dropout_seed=0)

        return train

    return prepare


def stock_bert(shape: Shape, stream: Stream, hardware: Hardware, micro_batch: int, grouped: bool) -> Contestant:
    model = BertForPreTraining(stock_config(shape, "PreTraining")).to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def passes(start: int, size: int) -> list[dict[str, torch.Tensor]]:
        sequences = stream.plan(np.arange(start, start + size))
        order = np.argsort(sequences.lengths) if grouped else np.arange(size)
        parts = np.split(order, range(micro_batch, size, micro_batch))
        return [padded(stream.build(sequences.take(rows)), hardware.device) for rows in parts]

    def prepare(starts: range) -> Callable[[], None]:
        steps = [passes(start, starts.step) for start in starts]

        def train() -> None:
            for step in steps:
                for inputs in step:
                    with torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16):
                        loss = model(**inputs).loss / len(step)
                    loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        return train

    return prepare


def padded(batch: Batch, device: torch.device) -> dict[str, torch.Tensor]:
    real = np.arange(batch.lengths.max()) < batch.lengths[:, None]
    labels = np.full(len(batch.ids), NO_LABEL)
    labels[batch.masked] = batch.targets
    # The stock loss is NaN for a pass without a pair, so single tweets count as true pairs here.
    arrays = {"attention_mask": real.astype(np.int64), "next_sentence_label": batch.pair_labels.clip(min=0)}
    flat = {"input_ids": (batch.ids, 0), "token_type_ids": (batch.segments, 0), "labels": (labels, NO_LABEL)}
    for name, (values, filler) in flat.items():
        arrays[name] = np.full(real.shape, filler)
        arrays[name][real] = values
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    torch.get_device_module(device).synchronize()
    began = time.perf_counter()
    work()
    torch.get_device_module(device).synchronize()
    return time.perf_counter() - began


def matrix_peak(hardware: Hardware) -> float:
    size, dtype = (
        8192 if hardware.device.type == "cuda" else 2048,
        torch.bfloat16 if hardware.bf16 else torch.float32,
    )
    matrix = torch.randn(size, size, device=hardware.device, dtype=dtype)
    return 2 * size**3 / min(seconds_of(lambda: matrix @ matrix, hardware.device) for _ in range(4))


def useful_flops(shape: Shape, batch: Batch) -> float:
    """The matrix products that we perform, forward and backward. Work that we skip is not counted."""
    tokens, masked, hidden = len(batch.ids), len(batch.masked), shape.hidden
    wanted = masked + len(batch.lengths)
    attention = 2 * hidden * float((batch.lengths**2).sum()) / tokens
    as_key, as_query = 2 * hidden**2, 2 * hidden**2 + 2 * hidden * shape.feed_forward + attention
    layers = shape.layers * tokens * as_key + ((shape.layers - 1) * tokens + wanted) * as_query
    return 6 * (layers + masked * shape.embedding * (hidden + shape.vocab_size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of an encode artifact")
    parser.add_argument("--preset", default="mini")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--micro-batch", type=int, help="ours; default as in the stage")
    parser.add_argument("--peer-micro-batch", type=int, default=32)
    parser.add_argument("--zero-stage", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=3, help="in each round")
    options = parser.parse_args()
    settings = PretrainSettings(
        data=str(options.data),
        steps=1,
        batch_size=options.batch_size,
        model={"preset": options.preset},
        resources={"micro_batch": options.micro_batch, "zero_stage": options.zero_stage},
    )
    tokenizer = load_tokenizer(options.data)
    stream = Stream(Examples(options.data / "train"), Vocabulary.of(tokenizer), settings, seed=0)

    with joined(Context("benchmark", Path(), Path()), settings.resources) as hardware:
        engine = Engine(starting_model(settings, tokenizer, None), settings, hardware)
        peer = (engine.shape, stream, hardware, options.peer_micro_batch)
        contestants = {
            "BertForPreTraining, dynamic padding": stock_bert(*peer, grouped=False),
            "BertForPreTraining, length-grouped": stock_bert(*peer, grouped=True),
            "tuitbert": ours(engine, stream),
        }
        speeds: dict[str, list[float]] = {name: [] for name in contestants}
        shares, span = [], options.steps * options.batch_size
        for first in range(0, (options.rounds + 1) * span, span):
            whole = stream.build(stream.plan(np.arange(first, first + span)))
            for name, prepare in contestants.items():
                took = seconds_of(prepare(range(first, first + span, options.batch_size)), hardware.device)
                speeds[name].append(len(whole.ids) / took)
            shares.append((useful_flops(engine.shape, whole) / took, matrix_peak(hardware)))

    where = torch.cuda.get_device_name() if hardware.device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    precision = "bf16" if hardware.bf16 else "fp32"
    print(f"{options.preset}, vocabulary {len(tokenizer)}, batch {options.batch_size}, {precision}, {where}")
    # The first round only warms up.
    baseline = next(iter(speeds.values()))[1:]
    for name, (_, *measured) in speeds.items():
        ratios = [speed / base for speed, base in zip(measured, baseline, strict=True)]
        spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:38}{statistics.median(measured):12,.0f} tokens/s  {spread}")
    useful, peak = statistics.median(rate for rate, _ in shares[1:]), max(peak for _, peak in shares)
    print(f"tuitbert does {useful / 1e9:,.0f} useful GFLOP/s, {useful / peak:.0%} of the best matrix product")


if __name__ == "__main__":
    # The allocator reads its settings at start-up. Every contestant gets the ones that our workers have.
    if WORKER_ENVIRONMENT.keys() - os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, WORKER_ENVIRONMENT | os.environ)
    main()
