"""The checks of pretraining that `doctor` runs. Every rank calls each, which returns its finding or raises."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..core.distributed import Hardware, all_gather, barrier, broadcast
from ..core.errors import Failure
from ..core.files import empty_folder
from ..core.precision import DTYPES
from ..core.stage import Context
from ..modeling.kernels import fastest_kernel, suitable_kernels
from .data.loader import DataLoader
from .data.mixture import shared_tokenizer
from .data.synthetic import synthetic_tokens
from .initial_model import initial_model
from .objectives import MicroBatch, ModelWithLoss
from .peaks import BYTES_PER_FLOP, card_of, peak_tokens_per_second
from .settings import PretrainSettings
from .zero.engine import Engine
from .zero.optimizer import ShardedOptimizer
from .zero.partitions import find_partitions

SMALL_VOCABULARY = 503  # odd, so that the weights after its bias are misaligned unless ZeRO pads them
# Three layers make every kind of compiled graph, and the head size is that of the presets.
SMALL_MODEL = {"layers": 3, "hidden": 64, "heads": 1}
# How far the losses, and the change in the weights, may be from those of plain fp32, as shares of those.
TOLERANCES = {"fp32": (1e-4, 0.01), "fp16": (0.01, 0.25), "bf16": (0.01, 0.25)}
REDUCED_ELEMENTS = 1 << 22
SLOW_RANK, SLOW_PASS = 0.75, 0.5  # shares of the fastest rank's speed, and of the counted ceiling

_loaders: dict[tuple[Any, str], DataLoader] = {}
_references: dict[tuple[str, str], tuple[list[float], dict[str, Tensor]]] = {}


def devices(context: Context, hardware: Hardware) -> str:
    if hardware.memory:
        name = f"{' and '.join(sorted(set(all_gather(hardware.name))))} with {hardware.memory / 2**30:.0f} GiB"
    else:
        name = f"CPU, {torch.get_num_threads()} threads; torch sees no GPU"
    return f"{context.ranks} x {name}; the default precision is {hardware.precision}"


def all_reduce(context: Context, hardware: Hardware) -> str:
    dist.all_reduce(torch.zeros(1, device=hardware.device))  # the first call connects the ranks, so it is not timed
    values = torch.full((REDUCED_ELEMENTS,), context.rank + 1.0, device=hardware.device)
    seconds = _seconds_of(lambda: dist.all_reduce(values), hardware, repeats=1)
    if not (values == sum(range(context.ranks + 1))).all():
        raise Failure("An all-reduce gave a wrong sum.")
    return f"correct across {context.ranks} ranks; {values.nbytes >> 20} MiB in {1000 * seconds:.0f} ms"


def attention(context: Context, hardware: Hardware) -> str:
    """Require the fastest kernel that should work on the device, since training would go on with a slower one."""
    place = hardware.device, DTYPES[hardware.precision], 64
    best = suitable_kernels(*place)[0]
    if any(fastest_kernel(*place, windowed) is not best for windowed in (False, True)):
        raise Failure(f"The kernel '{best.__name__}' does not work here, so attention falls back to a slower one.")
    return f"{best.__name__} matches the reference, with and without a sliding window"


def no_waiting(context: Context, hardware: Hardware) -> str:
    """Require that a pass and an update never make the host wait, since the GPU would then run out of work."""
    settings = small_settings(context, resources={"zero_stage": 0, "compile": False})
    with _engine(settings, context, hardware) as engine:
        batches = _micro_batches(engine, settings, context, 0)
        engine.train_step(batches, settings.optimizer.peak_lr, 0)
        forbid = torch.cuda.set_sync_debug_mode if hardware.device.type == "cuda" else lambda _: None
        forbid("error")
        engine.module(batches[0], batches[0].counts)["loss"].backward()
        engine.optimizer.step()
        forbid("default")
    return (
        "the host never waits for the GPU in a pass or an update"
        if hardware.memory
        else "a CPU has nothing to wait for"
    )


def training(context: Context, hardware: Hardware, architecture: str, optimizer: str, **resources: Any) -> str:
    """Train for a few steps, and compare that with the same steps on one CPU in fp32, without DeepSpeed."""
    model, pairs = SMALL_MODEL | {"architecture": architecture}, "order" if architecture == "bert" else "none"
    changes = {"model": model, "pair_objective": pairs, "optimizer": {"name": optimizer}, "resources": resources}
    settings = small_settings(context, **changes)
    hardware = replace(hardware, precision=resources.get("precision", hardware.precision), micro_batch=6)
    if (architecture, optimizer) not in _references:
        _references[architecture, optimizer] = _train_plainly(settings, context)
    expected_losses, expected = _references[architecture, optimizer]

    with _engine(settings, context, hardware) as engine:
        before, losses = _weights(engine), []
        while len(losses) < settings.last_step:
            step = engine.train_step(
                _micro_batches(engine, settings, context, len(losses)), settings.optimizer.peak_lr, 0
            )
            losses += [] if step.overflowed else [step.loss]
        after = _weights(engine)
    errors, changes = ([(each[name] - expected[name]).flatten() for name in after] for each in (after, before))
    error = broadcast((torch.cat(errors).norm() / torch.cat(changes).norm()).item())
    loss_error = max(abs(found / exact - 1) for found, exact in zip(losses, expected_losses, strict=True))
    finding = f"losses within {loss_error:.0e} and updates within {error:.0e} of plain fp32"
    if not (loss_error < TOLERANCES[hardware.precision][0] and error < TOLERANCES[hardware.precision][1]):
        raise Failure(f"In {hardware.precision} it only has {finding}.")
    return f"{hardware.precision}{', only traced' if _only_traces(settings, hardware) else ''}; {finding}"


def speed(context: Context, hardware: Hardware, compiled: bool) -> str:
    """Time `modern-base`, or on a CPU the small model: each rank's pass by itself, and then whole steps together."""
    settings, on_gpu = small_settings(context, resources={"compile": compiled}), hardware.device.type == "cuda"
    if on_gpu:
        sizes = {"model": {"preset": "modern-base"}, "max_length": 128, "batch_size": 512 * context.ranks}
        settings = small_settings(context, 30_000, resources={"compile": compiled}, **sizes)
    with _engine(settings, context, hardware) as engine:
        batches = _micro_batches(engine, settings, context, 0)
        trained = [each for each in engine.module.parameters() if each.requires_grad]

        def passes() -> None:
            for batch in batches:
                torch.autograd.grad(engine.module(batch, batch.counts)["loss"], trained)

        def step() -> int:
            return engine.train_step(batches, settings.optimizer.peak_lr, 0).tokens

        all_tokens, own_tokens = step(), sum(int(batch.counts[0]) for batch in batches)
        repeats = 10 if on_gpu else 1
        ranks = all_gather((own_tokens / _seconds_of(passes, hardware, repeats), context.rank, socket.gethostname()))
        together = all_tokens / context.ranks / _seconds_of(step, hardware, repeats)
    (slowest, rank, host), fastest = min(ranks), max(ranks)[0]
    if on_gpu and slowest < SLOW_RANK * fastest:
        raise Failure(f"Rank {rank} on {host} makes {slowest:,.0f} tokens/s, and the fastest rank {fastest:,.0f}.")
    finding = f"{'modern-base' if on_gpu else 'a toy model'} makes {together:,.0f} tokens/s on each rank"
    peak = peak_tokens_per_second(settings, engine.config, hardware.name, hardware.precision)
    return finding + (against_the_counts(together / peak, slowest / peak, hardware.name, compiled) if peak else "")


def against_the_counts(step_share: float, pass_share: float, device_name: str, compiled: bool) -> str:
    """Say how the shares of the peak in a whole step, and in the slowest rank's pass, compare with the counts."""
    card = card_of(device_name)
    assert card
    ceiling = card.ceiling(BYTES_PER_FLOP[compiled])
    slow = "; that is slow, so see whether the GPU is shared or throttled, or short of CPU cores"
    return (
        f", {step_share:.0%} of the peak; a pass alone reaches {pass_share:.0%}, and the counts allow {ceiling:.0%}"
        + (slow if pass_share < SLOW_PASS * ceiling else "")
    )


def small_settings(context: Context, vocab_size: int = SMALL_VOCABULARY, **changes: Any) -> PretrainSettings:
    """Return the settings of the recipe `modern-base`, with a small model and synthetic data."""
    values = {
        "data": str(tokens(context, vocab_size)),
        "model": SMALL_MODEL | {"architecture": "modernbert"},
        "embeddings": "random",
        "masking": {"rate": 0.4},
        "pair_objective": "none",
        "optimizer": {"name": "muon"},
        "max_length": 32,
        "batch_size": 12 * context.ranks,
        "steps": 2,
    }
    return PretrainSettings.model_validate(values | changes)


def tokens(context: Context, vocab_size: int) -> Path:
    return made_once(context, f"tokens-{vocab_size}", lambda folder: synthetic_tokens(folder, vocab_size, 1000))


def made_once(context: Context, name: str, write: Callable[[Path], object]) -> Path:
    """Return a folder that rank 0 has filled, for this check or an earlier one."""
    folder = context.work / name
    if context.is_main_process and not folder.exists():
        write(draft := empty_folder(context.work / "draft"))
        draft.rename(folder)
    barrier()
    return folder


def _loader(settings: PretrainSettings, context: Context) -> DataLoader:
    if (key := (settings.data, settings.pair_objective)) not in _loaders:
        own = replace(context, work=settings.corpora[0])  # for the cache of the examples that have emoji
        _loaders[key] = DataLoader.for_training(settings, shared_tokenizer(settings), own)
    found = _loaders[key]
    return DataLoader(found.examples, found.vocabulary, settings, settings.seed, found.emoji)


def _module(settings: PretrainSettings, context: Context, hardware: Hardware) -> ModelWithLoss:
    return initial_model(_loader(settings, context), shared_tokenizer(settings), None, context, hardware)[0]


def _only_traces(settings: PretrainSettings, hardware: Hardware) -> bool:
    """A CPU does not compile by default and would take minutes, so there the graphs run as they were traced."""
    return bool(settings.resources.compile) and hardware.device.type == "cpu"


@contextmanager
def _engine(settings: PretrainSettings, context: Context, hardware: Hardware) -> Iterator[Engine]:
    with torch.compiler.set_stance(force_backend="eager") if _only_traces(settings, hardware) else nullcontext():
        engine = Engine(_module(settings, context, hardware), settings)
        if settings.resources.compile and engine.why_eager:
            raise Failure(f"torch.compile is not used: {engine.why_eager}")
        if settings.resources.compile and any(each.data_ptr() % 16 for each in engine.module.parameters()):
            raise Failure("ZeRO has misaligned the weights, on which compiled kernels fault.")
        yield engine
    engine.deepspeed.destroy()


def _micro_batches(engine: Engine, settings: PretrainSettings, context: Context, step: int) -> list[MicroBatch]:
    size, passes = settings.batch_size, engine.accumulation_steps
    batches = _loader(settings, context).micro_batches(step * size, size, context.rank, context.ranks, passes)
    return list(map(engine.module.to_device, batches))


def _weights(engine: Engine) -> dict[str, Tensor]:
    names = [partition.name for partition in engine.optimizer.partitions]
    return {name: each.to("cpu", copy=True) for name, each in zip(names, engine.gather(names), strict=True)}


def _train_plainly(settings: PretrainSettings, context: Context) -> tuple[list[float], dict[str, Tensor]]:
    """Return each step's loss and the final weights. Every rank computes the whole batch by itself."""
    module, losses = _module(settings, context, Hardware(torch.device("cpu"), "fp32", settings.batch_size)), []
    trained = {name: each for name, each in module.stored_parameters().items() if each.requires_grad}
    linear = {layer.weight for layer in module.modules() if isinstance(layer, nn.Linear)}
    optimizer = ShardedOptimizer(trained.values(), settings.optimizer.build())
    optimizer.bind(find_partitions(None, 0, trained, linear), False, torch.float32, {})
    for start in range(0, settings.last_step * settings.batch_size, settings.batch_size):
        [batch] = map(module.to_device, _loader(settings, context).micro_batches(start, settings.batch_size, 0, 1, 1))
        optimizer.zero_grad()
        optimizer.begin_step(settings.optimizer.peak_lr, 1)
        (loss := module(batch, batch.counts)["loss"]).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, {name: each.detach() for name, each in trained.items()}


def _seconds_of(work: Callable[[], object], hardware: Hardware, repeats: int) -> float:
    wait = torch.cuda.synchronize if hardware.device.type == "cuda" else lambda: None
    wait()
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - began) / repeats
