"""The training loop, with its learning rate schedule, its check for divergence and its log."""

import json
import math
import os
import shutil
import statistics
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from ..core.distributed import Hardware
from ..core.errors import Failure, Stopped
from ..core.files import open_atomic
from ..core.parallel import prefetched
from ..core.progress import StepProgress, format_duration, say, warn
from ..core.stage import Context, Metrics
from ..core.stateless_random import randint
from ..tokenizer.serialization import load_tokenizer
from .checkpoints import Checkpoints, TrainerState, restore
from .data.examples import ExampleKind
from .data.loader import DataLoader
from .data.masking import RandomStream
from .evaluation import Evaluator
from .initial_model import branch_point, initial_model
from .objectives import MicroBatch
from .settings import PretrainSettings, ScheduleSettings
from .zero.engine import Engine, StepMetrics

LOG, TENSORBOARD = "log.jsonl", "tensorboard"
# A loss is a spike if it lies this many standard deviations above the mean of this many recent ones.
SPIKE_DEVIATIONS, SPIKE_WINDOW = 6, 50
MAX_FAILED_STEPS = 10


class Diverged(Failure):
    """The loss or its gradient keeps being infinite or NaN. Every rank raises this at the same step."""


class Trainer:
    """One pretraining run, which starts afresh or resumes from the latest checkpoint in `work`."""

    def __init__(self, settings: PretrainSettings, context: Context, hardware: Hardware, work: Path) -> None:
        self.settings, self.context = settings, context
        tokenizer = load_tokenizer(settings.data)
        self.loader = DataLoader.for_training(settings, tokenizer, context)
        self.evaluator = Evaluator(self.loader, tokenizer)
        self.checkpoints = Checkpoints(work, context, settings, tokenizer)
        self.resumed = self.checkpoints.latest_intact()
        checkpoint = self.resumed or branch_point(settings, tokenizer)
        # The launcher halves the context's micro-batch if memory runs out, which may happen while the engine is built.
        context.micro_batch = hardware.micro_batch
        self.engine = Engine(initial_model(self.loader, tokenizer, checkpoint, context, hardware), settings)
        context.micro_batch = math.ceil(settings.batch_size / context.ranks / self.engine.accumulation_steps)
        self.state = restore(checkpoint, self.engine) if checkpoint else TrainerState()
        self.logger = TrainingLogger(work, context, self.state)
        if not self.resumed:
            self.state.position += settings.skip_batches * settings.batch_size
        if checkpoint and context.is_main_process:
            say(f"{context.name}: resuming from step {self.state.step}")

    def train(self) -> Metrics:
        """Train to the last step and return the final metrics, or save a checkpoint and raise `Stopped`."""
        settings, context, engine, state = self.settings, self.context, self.engine, self.state
        resources, first_step, steps = settings.resources, state.step, settings.last_step
        starts = range(state.position, self._final_position(), settings.batch_size)
        throughput, heldout, probes = Throughput(), None, None
        with self.logger as logger, StepProgress(context, state.step, steps) as progress:
            for micro_batches in prefetched(self._load_step, starts):
                state.step += 1
                lr = settings.optimizer.peak_lr * lr_factor(settings.schedule, state.step, steps)
                dropout_seed = int(randint(2**63, settings.seed, RandomStream.DROPOUT, state.step)[0])
                metrics = engine.train_step(micro_batches, lr, dropout_seed, stop=context.should_stop)
                state.position += settings.batch_size
                state.tokens += metrics.tokens
                throughput.add_step(metrics.tokens)
                status = f"loss {metrics.loss:.3f}, {throughput.tokens_per_second:,.0f} tokens/s"
                progress.update(state.step, status, metrics.loss)

                last, milestone = state.step == steps, state.step % settings.milestone_every == 0
                events: Metrics = check_step(state, metrics)
                if last or state.step % (resources.eval_every or settings.milestone_every) == 0:
                    heldout = self.evaluator.heldout(engine)
                    events |= heldout
                if last or milestone:
                    probes = self.evaluator.probes(engine)
                    events |= probes
                if events or last or state.step % resources.log_every == 0:
                    logger.log(state, metrics.logged | {"lr": lr} | events)

                pilot_ended = state.step - first_step == context.pilot_steps
                stopping = (metrics.stop_requested or pilot_ended) and not last
                if last or stopping or milestone or state.step % resources.checkpoint_every == 0:
                    logger.sync()
                    self.checkpoints.save(engine, state)
                if stopping:
                    forecast = self._forecast(throughput) if pilot_ended else ""
                    raise Stopped(f"saved at step {state.step} of {steps}.{forecast}")

        if steps == 0 and not self.resumed:
            self.checkpoints.save(engine, state)
        heldout, probes = heldout or self.evaluator.heldout(engine), probes or self.evaluator.probes(engine)
        return self._summary(throughput) | heldout | probes

    def export(self) -> None:
        """Fill the stage's output with the model, its checkpoints and its logs."""
        self.checkpoints.export()
        self.logger.export()

    def _load_step(self, start: int) -> list[MicroBatch]:
        size, rank, ranks = self.settings.batch_size, self.context.rank, self.context.ranks
        batches = self.loader.micro_batches(start, size, rank, ranks, self.engine.accumulation_steps)
        return list(map(self.engine.module.to_device, batches))

    def _final_position(self) -> int:
        return self.state.position + (self.settings.last_step - self.state.step) * self.settings.batch_size

    def _epochs(self) -> float:
        return self._final_position() / self.loader.epoch_size

    def _forecast(self, throughput: "Throughput") -> str:
        steps, seconds = self.settings.last_step, throughput.seconds_per_step
        return (
            f" At {throughput.tokens_per_second:,.0f} tokens/s the whole run takes {steps * seconds / 3600:.2f} hours"
            f" ({format_duration((steps - self.state.step) * seconds)} more) and makes {self._epochs():.2f} epochs."
        )

    def _summary(self, throughput: "Throughput") -> Metrics:
        examples = self.loader.examples
        shares = {kind.name.lower(): round(int(examples.kind_sizes[kind]) / len(examples), 4) for kind in ExampleKind}
        return {
            "parameters": self.engine.parameter_count,
            "device": self.engine.hardware.name,
            "precision": self.engine.hardware.precision,
            "steps": self.state.step,
            "skipped_steps": self.state.step - self.engine.optimizer.updates,
            "tokens": self.state.tokens,
            "epochs": round(self._epochs(), 3),
            "tokens_per_second": round(throughput.tokens_per_second) or None,
            "shares": shares,
        }


def lr_factor(schedule: ScheduleSettings, step: int, steps: int) -> float:
    """Return the learning rate of a step from 1 to `steps`, as a share of the peak.

    The decay reaches zero just after the last step, so that no step is wasted.
    """
    warmup = max(1, round(schedule.warmup * steps if schedule.warmup < 1 else schedule.warmup))
    if step <= warmup:
        return step / warmup
    progress = (step - warmup) / (steps + 1 - warmup)
    match schedule.name:
        case "linear":
            return 1 - progress
        case "cosine":
            return (1 + math.cos(math.pi * progress)) / 2
        case "noam":
            return math.sqrt(warmup / step)
        case "warmup-stable-decay":
            return min(1.0, (steps + 1 - step) / (round(schedule.decay * steps) + 1))


def check_step(state: TrainerState, metrics: StepMetrics) -> dict[str, bool]:
    """Return the flags for this step's line of the log, and raise `Diverged` if the steps keep failing."""
    if metrics.overflowed:  # this is how fp16 finds its loss scale, so it is no failure
        return {"overflow": True}
    if not math.isfinite(metrics.grad_norm) or not math.isfinite(metrics.loss):
        state.failed_in_a_row += 1
        if state.failed_in_a_row >= MAX_FAILED_STEPS:
            raise Diverged(
                f"The loss or its gradient has not been finite since step {state.step - state.failed_in_a_row + 1}; "
                f"stopped at step {state.step}. None of those steps changed the weights. "
                "Go back to a checkpoint with resume_from and a lower optimizer.lr."
            )
        return {"skipped": True}
    recent, state.failed_in_a_row = state.recent_losses, 0
    spike = len(recent) >= 10 and metrics.loss > statistics.fmean(recent) + SPIKE_DEVIATIONS * statistics.stdev(recent)
    state.recent_losses = [*recent, metrics.loss][-SPIKE_WINDOW:]
    return {"spike": True} if spike else {}


class Throughput:
    """The mean speed so far. The first step pays for warming up, so it counts only until there is a second."""

    def __init__(self) -> None:
        self.tokens_per_second = self.seconds_per_step = 0.0
        self._since, self._steps, self._tokens, self._warm = time.perf_counter(), 0, 0, False

    def add_step(self, tokens: int) -> None:
        now = time.perf_counter()
        self._steps, self._tokens = self._steps + 1, self._tokens + tokens
        self.seconds_per_step = (now - self._since) / self._steps
        self.tokens_per_second = self._tokens / (now - self._since)
        if not self._warm:
            self._since, self._steps, self._tokens, self._warm = now, 0, 0, True


class TrainingLogger:
    """Writes log.jsonl and TensorBoard's events, on rank 0 only."""

    def __init__(self, work: Path, context: Context, state: TrainerState) -> None:
        self.context, self.first_step, self.first_tokens = context, state.step, state.tokens
        self.path, self.tensorboard_folder = work / LOG, work / TENSORBOARD
        self.last_time, self.last_tokens = time.perf_counter(), state.tokens

    def __enter__(self) -> Self:
        self.opened = ExitStack()
        if self.context.is_main_process:
            self._drop_lines_after(self.first_step)
            self.file = self.opened.enter_context(self.path.open("a", encoding="utf-8"))
            writer = SummaryWriter(str(self.tensorboard_folder), purge_step=self.first_step + 1)
            self.writer = self.opened.enter_context(writer)
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    @cached_property
    def writer_by_tokens(self) -> SummaryWriter:
        """TensorBoard has one x axis, so the scores that are plotted against tokens are a run of their own."""
        writer = SummaryWriter(str(self.tensorboard_folder / "by-tokens"), purge_step=self.first_tokens + 1)
        return self.opened.enter_context(writer)

    def log(self, state: TrainerState, metrics: Metrics) -> None:
        if not self.context.is_main_process:
            return
        now, name = time.perf_counter(), self.context.name
        scalars = metrics | {"tokens_per_second": round((state.tokens - self.last_tokens) / (now - self.last_time), 1)}
        self.last_time, self.last_tokens = now, state.tokens
        probes: Metrics = {"probes": scalars.pop("probes")} if "probes" in scalars else {}
        # JSON has no NaN or infinity, so those are written as null.
        finite = {key: value for key, value in scalars.items() if math.isfinite(value)}
        line = {"step": state.step, **dict.fromkeys(scalars), **finite, **probes, "tokens": state.tokens}
        print(json.dumps(line), file=self.file, flush=True)
        for key, value in finite.items():
            self.writer.add_scalar(key, value, state.step)
        for dataset, scores in probes.get("probes", {}).items():
            self.writer_by_tokens.add_scalar(f"probes/{dataset}", scores["macro_f1"], state.tokens)
            self.writer_by_tokens.flush()
            say(f"{name}: {dataset} probes at {scores['macro_f1']:.1f} after {state.tokens:,} tokens")
        if "spike" in metrics:
            warn(f"{name}: the loss jumped to {metrics['loss']:.3f} at step {state.step}.")
        if "skipped" in metrics:
            warn(f"{name}: step {state.step} was skipped, because its loss or gradient is not finite.")

    def sync(self) -> None:
        """Flush the logs to disk. Call this before a checkpoint, so that no step that it covers can go missing."""
        if self.context.is_main_process:
            os.fsync(self.file.fileno())
            self.writer.flush()

    def export(self) -> None:
        shutil.copyfile(self.path, self.context.output / LOG)
        shutil.copytree(self.tensorboard_folder, self.context.output / TENSORBOARD, copy_function=shutil.copyfile)

    def _drop_lines_after(self, step: int) -> None:
        """Remove the steps that are about to be repeated, including any line that a crash cut short."""
        lines = self.path.read_text("utf-8", "replace").splitlines() if self.path.exists() else []
        with open_atomic(self.path) as file:
            for line in lines:
                try:
                    if json.loads(line)["step"] <= step:
                        print(line, file=file)
                except ValueError:
                    continue
