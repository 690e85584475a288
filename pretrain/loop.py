"""The training loop."""

import math
from pathlib import Path

from ..core.errors import Stopped
from ..core.keyed import below
from ..core.parallel import prefetched
from ..core.progress import StepProgress, clock, say
from ..core.ranks import Hardware
from ..core.stage import Context, Metrics
from ..tokenizer.loading import load_tokenizer
from .checkpoints import Checkpoints, TrainingState, restore
from .data.batches import Stream
from .data.examples import Kind
from .data.masking import Draw
from .initial_model import branch_point, starting_objective
from .journal import Journal, note_health
from .measures import Measures
from .objective import Inputs
from .schedules import share_of_peak
from .settings import PretrainSettings
from .speed import Speed
from .teacher import Teacher
from .zero.engine import Engine


class Pretraining:
    def __init__(
        self, settings: PretrainSettings, context: Context, hardware: Hardware, work: Path, teacher: Teacher | None
    ) -> None:
        self.settings, self.context = settings, context
        tokenizer = load_tokenizer(settings.data)
        self.stream = Stream.of(settings, tokenizer)
        self.measures = Measures(self.stream, tokenizer)
        self.checkpoints = Checkpoints(work, context, settings, tokenizer)
        self.resumed = self.checkpoints.newest_intact()
        origin = self.resumed or branch_point(settings, tokenizer)
        context.micro_batch = hardware.micro_batch  # to be halved if even building the engine runs out of memory
        self.engine = Engine(starting_objective(self.stream, tokenizer, origin, hardware, teacher), settings)
        context.micro_batch = math.ceil(settings.batch_size / context.ranks / self.engine.passes)
        self.state = restore(origin, self.engine) if origin else TrainingState()
        self.journal = Journal(work, context, self.state)
        if not self.resumed:
            self.state.position += settings.skip_batches * settings.batch_size
        if origin and context.leads:
            say(f"{context.name}: resuming from step {self.state.step}")

    def train(self) -> Metrics:
        settings, context, engine, state = self.settings, self.context, self.engine, self.state
        resources, first_step, steps = settings.resources, state.step, settings.last_step
        starts = range(state.position, self._final_position(), settings.batch_size)
        speed, heldout, probes = Speed(), None, None
        with self.journal as journal, StepProgress(context, state.step, steps) as progress:
            for passes in prefetched(self._inputs_at, starts):
                state.step += 1
                lr = settings.optimizer.peak_lr * share_of_peak(settings.schedule, state.step, steps)
                seed = int(below(2**63, settings.seed, Draw.DROPOUT, state.step)[0])
                outcome = engine.train_step(passes, lr, seed, context.should_stop)
                state.position += settings.batch_size
                state.tokens += outcome.tokens
                speed.add(outcome.tokens)
                figures = f"loss {outcome.loss:.3f}, {speed.tokens_per_second:,.0f} tokens/s"
                progress.update(state.step, figures, outcome.loss)

                last, milestone = state.step == steps, state.step % settings.milestone_every == 0
                notable: Metrics = note_health(state, outcome)
                if last or state.step % (resources.eval_every or settings.milestone_every) == 0:
                    notable |= (heldout := self.measures.heldout(engine))
                if last or milestone:
                    notable |= (probes := self.measures.probes(engine))
                if notable or last or state.step % resources.log_every == 0:
                    journal.write(state, outcome.logged | {"lr": lr} | notable)

                piloted = state.step - first_step == context.pilot_steps
                stopping = (outcome.stop_wished or piloted) and not last
                if last or stopping or milestone or state.step % resources.checkpoint_every == 0:
                    journal.sync()
                    self.checkpoints.save(engine, state)
                if stopping:
                    raise Stopped(f"saved at step {state.step} of {steps}.{self._projection(speed) if piloted else ''}")

        if steps == 0 and not self.resumed:
            self.checkpoints.save(engine, state)
        return (
            self._summary(speed) | (heldout or self.measures.heldout(engine)) | (probes or self.measures.probes(engine))
        )

    def export(self) -> None:
        self.checkpoints.export()
        self.journal.export()

    def _inputs_at(self, start: int) -> list[Inputs]:
        rank, ranks = self.context.rank, self.context.ranks
        batches = self.stream.share(start, self.settings.batch_size, rank, ranks, self.engine.passes)
        return list(map(self.engine.objective.inputs, batches))

    def _final_position(self) -> int:
        return self.state.position + (self.settings.last_step - self.state.step) * self.settings.batch_size

    def _epochs(self) -> float:
        return self._final_position() / len(self.stream.examples)

    def _projection(self, speed: Speed) -> str:
        left = self.settings.last_step - self.state.step
        return (
            f" At {speed.tokens_per_second:,.0f} tokens/s the whole run takes"
            f" {self.settings.last_step * speed.seconds_per_step / 3600:.2f} hours"
            f" ({clock(left * speed.seconds_per_step)} more) and makes {self._epochs():.2f} epochs."
        )

    def _summary(self, speed: Speed) -> Metrics:
        examples = self.stream.examples
        return {
            "parameters": self.engine.parameter_count,
            "device": self.engine.hardware.name,
            "precision": self.engine.hardware.precision,
            "steps": self.state.step,
            "skipped_steps": self.state.step - self.engine.optimizer.updates,
            "tokens": self.state.tokens,
            "epochs": round(self._epochs(), 3),
            "tokens_per_second": round(speed.tokens_per_second) or None,
            "shares": {kind.name.lower(): round(int(examples.kind_sizes[kind]) / len(examples), 4) for kind in Kind},
        }
