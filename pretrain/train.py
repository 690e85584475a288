"""The training loop, with its learning rate schedule and its check for divergence."""

import math
import statistics
import time
from pathlib import Path

from ..core.distributed import Hardware
from ..core.errors import Failure, Stopped
from ..core.parallel import prefetched
from ..core.progress import StepProgress, format_duration, format_epochs, say
from ..core.stage import Context, Metrics
from ..core.stateless_random import randint
from .checkpoints import Checkpoints, TrainerState, restore
from .data.examples import ExampleKind
from .data.loader import DataLoader
from .data.masking import RandomStream
from .data.mixture import shared_tokenizer
from .evaluation import Evaluator
from .initial_model import branch_point, initial_model
from .log import TrainingLogger
from .objectives import MicroBatch
from .peaks import peak_tokens_per_second
from .settings import PretrainSettings, ScheduleSettings
from .zero.engine import Engine, StepMetrics

START = "start.json"
HEAD_SCHEDULE = ScheduleSettings(name="warmup-stable-decay")
# A loss is a spike if it lies this many standard deviations above the mean of this many recent ones.
SPIKE_DEVIATIONS, SPIKE_WINDOW = 6, 50
MAX_FAILED_STEPS = 10


class Diverged(Failure):
    """The loss or its gradient keeps being infinite or NaN. Every rank raises this at the same step."""


class Trainer:
    """One pretraining run, which starts afresh or resumes from the latest checkpoint in `work`."""

    def __init__(self, settings: PretrainSettings, context: Context, hardware: Hardware, work: Path) -> None:
        self.settings, self.context = settings, context
        tokenizer = shared_tokenizer(settings)
        self.loader = DataLoader.for_training(settings, tokenizer, context)
        self.evaluator = Evaluator(self.loader, tokenizer, context)
        self.checkpoints = Checkpoints(work, context, settings, tokenizer)
        self.resumed = self.checkpoints.latest_intact()
        checkpoint = self.resumed or branch_point(settings, tokenizer)
        # The launcher halves the context's micro-batch if memory runs out, which may happen while the engine is built.
        context.micro_batch = hardware.micro_batch
        module, new_state = initial_model(self.loader, tokenizer, checkpoint, context, hardware)
        self.engine = Engine(module, settings)
        context.micro_batch = math.ceil(settings.batch_size / context.ranks / self.engine.accumulation_steps)
        self.state = restore(checkpoint, self.engine) if checkpoint else new_state
        if settings.init:
            self.evaluator.measure_start(self.engine, work / START, resumed=bool(self.resumed))
        peak = peak_tokens_per_second(settings, self.engine.config, hardware.name, hardware.precision)
        self.peak_speed = peak and peak * context.ranks
        self.logger = TrainingLogger(work, context, settings, self.state, self.peak_speed)
        if not self.resumed:
            self.state.position += settings.skip_batches * settings.batch_size
        if checkpoint and context.is_main_process:
            say(f"{context.name}: resuming from step {self.state.step}")
        if self.state.untrained:
            self.engine.optimizer.train_only(self.state.untrained)
            if context.is_main_process:
                say(f"{context.name}: up to step {self.state.head_warmup}, only what init could not supply is trained")

    def train(self) -> Metrics:
        """Train to the last step and return the final metrics, or save a checkpoint and raise `Stopped`."""
        settings, context, engine, state = self.settings, self.context, self.engine, self.state
        resources, first_step, steps = settings.resources, state.step, settings.last_step
        starts = range(state.position, self._final_position(), settings.batch_size)
        throughput, scores = Throughput(self.peak_speed), None
        with self.logger as logger, StepProgress(context, state.step, steps) as progress:
            for micro_batches in prefetched(self._load_step, starts):
                state.step += 1
                lr = learning_rate(settings, state.step, state.head_warmup)
                dropout_seed = int(randint(2**63, settings.seed, RandomStream.DROPOUT, state.step)[0])
                metrics = engine.train_step(micro_batches, lr, dropout_seed, stop=context.should_stop)
                if state.step == state.head_warmup:
                    state.untrained = {}
                    engine.optimizer.train_only(None)
                state.position += settings.batch_size
                state.tokens += metrics.tokens
                throughput.add_step(metrics.tokens)
                progress.update(state.step, f"loss {metrics.loss:.3f}, {throughput}", metrics.loss)

                last, milestone = state.step == steps, state.step % settings.milestone_every == 0
                events: Metrics = check_step(state, metrics)
                due = {"heldout": last or settings.evaluates_at(state.step), "probes": last or milestone}
                if any(due.values()):
                    events |= (scores := self.evaluator.evaluate(engine, state, **due))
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
        scores = self.evaluator.evaluate(engine, state) if scores is None else scores
        return self._summary(throughput) | scores | self.evaluator.start_metrics()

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
        epochs = format_epochs(self._epochs())
        return (
            f" At {throughput.tokens_per_second:,.0f} tokens/s the whole run takes {format_duration(steps * seconds)}"
            f" ({format_duration((steps - self.state.step) * seconds)} more) and makes {epochs} epochs."
        )

    def _summary(self, throughput: "Throughput") -> Metrics:
        examples = self.loader.examples
        shares = {kind.name.lower(): round(int(examples.kind_sizes[kind]) / len(examples), 4) for kind in ExampleKind}
        return {
            "parameters": self.engine.parameter_count,
            "device": self.engine.hardware.name,
            "precision": self.engine.hardware.precision,
            "compiled": not self.engine.why_eager,
            "steps": self.state.step,
            "head_warmup": self.state.head_warmup,
            "skipped_steps": self.state.step - self.engine.optimizer.updates,
            "tokens": self.state.tokens,
            "epochs": round(self._epochs(), 3),
            "tokens_per_second": round(throughput.tokens_per_second) or None,
            "shares": shares,
        }


def learning_rate(settings: PretrainSettings, step: int, head_warmup: int) -> float:
    """Return the rate of a step. The head warm-up has a schedule of its own, before that of the rest."""
    if step <= head_warmup:
        return settings.optimizer.head_lr * lr_factor(HEAD_SCHEDULE, step, head_warmup)
    factor = lr_factor(settings.schedule, step - head_warmup, settings.last_step - head_warmup)
    return settings.optimizer.peak_lr * factor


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

    def __init__(self, peak_speed: float | None) -> None:
        self.peak_speed = peak_speed
        self.tokens_per_second = self.seconds_per_step = 0.0
        self._since, self._steps, self._tokens, self._warm = time.perf_counter(), 0, 0, False

    def __str__(self) -> str:
        share = f", {self.tokens_per_second / self.peak_speed:.0%} of the peak" if self.peak_speed else ""
        return f"{self.tokens_per_second:,.0f} tokens/s{share}"

    def add_step(self, tokens: int) -> None:
        now = time.perf_counter()
        self._steps, self._tokens = self._steps + 1, self._tokens + tokens
        self.seconds_per_step = (now - self._since) / self._steps
        self.tokens_per_second = self._tokens / (now - self._since)
        if not self._warm:
            self._since, self._steps, self._tokens, self._warm = now, 0, 0, True
