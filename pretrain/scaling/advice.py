"""Choosing the size and the length that a scaling law favours, for a budget and the corpus at hand."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from ...core.errors import UserError
from ...core.progress import format_epochs, warn
from ...modeling.config import EncoderConfig
from ..model_settings import ModelSettings
from ..planning import GPU_FLOPS, count_parameters, flops_per_token
from .law import BACKTEST_REACH, Fit, Pilots, ScalingLaw
from .settings import transferred_lr
from .table import Pretraining, PretrainingRow

MIN_PILOTS = 4
WIDTHS = (32, *range(64, 1024, 64), *range(1024, 4097, 256))
MAX_EPOCHS = 40  # by then a further pass is worth under a tenth of the first
MANY_EPOCHS = 4  # up to here a repeat is worth nearly as much as fresh text
NEGLIGIBLE_LOSS = 0.01  # a gain that is not worth twice the compute
FAR_REACH = 30


def advise(runs: Sequence[Pretraining], hours: float, tflops: float | None) -> tuple[PretrainingRow, list[str]]:
    """Return the run to train in this many GPU hours, and the sentences that explain it."""
    fit = Fit(_pilots(runs))
    largest = max(runs, key=lambda run: run.row.flops)
    rate, basis = _gpu_flops(runs, tflops)
    choices = Choices(largest, hours * 3600 * rate)
    config, steps = choices.best(fit.law)
    size, tokens = flops_per_token(largest.settings, config), round(steps * _step_tokens(largest))
    loss, interval = fit.predict(size, tokens, _epoch_tokens(largest))
    epochs, reach = tokens / _epoch_tokens(largest), fit.reach(size, tokens)
    shape = config.layers, config.hidden, count_parameters(config)
    row = PretrainingRow("advised", *shape, steps, tokens, round(epochs, 4), size * tokens, loss, interval=interval)

    widths = np.percentile([choices.best(law)[0].hidden for law in fit.resampled], [2.5, 97.5], method="nearest")
    findings = [
        f"{_instructions(largest, config, steps)} That is {tokens:,} tokens, or "
        f"{format_epochs(epochs)} epochs of this corpus, and {row.flops / rate / 3600:.3g} GPU hours at {basis}.",
        "Its held-out loss should be {:.2f} (95%: {:.2f} to {:.2f}). ".format(loss, *interval)
        + "The fit's uncertainty allows a hidden size of {} to {}.".format(*widths),
        _describe(fit),
    ]
    if epochs > MANY_EPOCHS:
        findings.append(
            "The corpus is repeated, so more tweets would help. What a repeat is worth is assumed from other studies."
        )
    if row.flops < choices.budget / 2:
        findings.append("The corpus is the limit, and not the budget: the remaining hours would gain next to nothing.")
    if reach > FAR_REACH:
        warn(
            f"this reaches {reach:,.0f} times beyond the largest pilot's compute, so take it as a rough guide. "
            f"Add a pilot of at least {row.flops / FAR_REACH:.1e} FLOPs."
        )
    return row, findings


class Choices:
    """The runs that a budget of FLOPs allows, with the largest pilot's settings and its ratio of depth to width."""

    def __init__(self, pilot: Pretraining, budget: float) -> None:
        self.pilot, self.budget, self.configs = pilot, budget, list(_scaled_configs(pilot))
        self.sizes = np.array([[flops_per_token(pilot.settings, config)] for config in self.configs])
        longest = np.minimum(budget / self.sizes, MAX_EPOCHS * _epoch_tokens(pilot)) / _step_tokens(pilot)
        self.steps = np.floor(longest * 0.9 ** np.arange(40))  # [sizes, lengths]
        if not self.steps.any():
            raise UserError("This budget does not pay for one step of the smallest model. It is counted in GPU hours.")

    def best(self, law: ScalingLaw) -> tuple[EncoderConfig, int]:
        """Return the model and the steps with the lowest loss, or a far cheaper run that is nearly as good."""
        tokens = np.maximum(self.steps, 1) * _step_tokens(self.pilot)
        losses = np.where(self.steps > 0, law.loss(self.sizes, tokens, _epoch_tokens(self.pilot)), np.inf)
        costs = np.where(losses <= losses.min() + NEGLIGIBLE_LOSS, self.sizes * tokens, np.inf)
        index = int(costs.argmin() if costs.min() < self.budget / 2 else losses.argmin())
        return self.configs[index // self.steps.shape[1]], int(self.steps.flat[index])


def _scaled_configs(pilot: Pretraining) -> Iterator[EncoderConfig]:
    """Yield a model of each width. The law knows no overfitting, so none has more parameters than the corpus tokens."""
    config = pilot.config
    most = max(_epoch_tokens(pilot), count_parameters(config))
    for hidden in sorted({*WIDTHS, config.hidden}):
        layers = max(1, round(hidden * config.layers / config.hidden))
        with suppress(ValueError):  # the pilot's width may suit only its own number of heads
            model = ModelSettings(architecture=config.architecture, layers=layers, hidden=hidden)
            if count_parameters(scaled := model.encoder_config(config.vocab_size, config.positions)) <= most:
                yield scaled


def _pilots(runs: Sequence[Pretraining]) -> Pilots:
    for run in runs:
        if problem := _why_unfit(run, runs[0]):
            raise UserError(f"{run.row.run} cannot be a pilot, because {problem}. Leave it out.")
    rows = [(run.row.flops / run.row.tokens, run.row.tokens, _epoch_tokens(run), run.row.loss) for run in runs]
    pilots = Pilots(*np.array(rows, float).T)
    if len(runs) < MIN_PILOTS or any(each.max() < 1.2 * each.min() for each in (pilots.sizes, pilots.tokens)):
        raise UserError(
            f"A scaling law needs at least {MIN_PILOTS} pilots, of several sizes and of several lengths. "
            "`tuitbert init ladder` writes a recipe for them."
        )
    return pilots


def _why_unfit(run: Pretraining, first: Pretraining) -> str | None:
    problems = {
        "it has no held-out loss": run.row.loss is None,
        "it took no steps": not run.row.tokens,
        "it began from a pretrained model": not run.from_scratch,
        "its encoded data is not in this store": not run.examples,
        f"its architecture is not that of {first.row.run}": run.config.architecture != first.config.architecture,
    }
    return next((problem for problem, applies in problems.items() if applies), None)


def _step_tokens(run: Pretraining) -> float:
    return run.row.tokens / run.row.steps


def _epoch_tokens(run: Pretraining) -> float:
    return run.settings.epoch_size(run.examples or 0) / run.settings.batch_size * _step_tokens(run)


def _gpu_flops(runs: Sequence[Pretraining], tflops: float | None) -> tuple[float, str]:
    """Return what a GPU does in a second, and that in words with its source."""
    if tflops:
        return tflops * 1e12, f"{tflops:g} TFLOP/s"
    if measured := max(run.gpu_flops or 0 for run in runs):
        return measured, f"the fastest pilot's {measured / 1e12:.3g} TFLOP/s, which a larger model should exceed"
    return GPU_FLOPS, f"an assumed {GPU_FLOPS / 1e12:.0f} TFLOP/s, since no pilot ran on a GPU"


def _instructions(pilot: Pretraining, config: EncoderConfig, steps: int) -> str:
    text = (
        f"Train `model: {{ architecture: {config.architecture}, layers: {config.layers}, hidden: {config.hidden} }}` "
        f"for `steps: {steps}` at `batch_size: {pilot.settings.batch_size}`"
    )
    if pilot.lr is None:
        return f"{text}."
    lr = transferred_lr(pilot.lr, pilot.config.hidden, config.hidden)
    return f"{text}, with `optimizer.lr: {np.format_float_positional(lr, 2, fractional=False, trim='-')}`."


def _describe(fit: Fit) -> str:
    text = f"The law is `{fit.law}`. It fits {len(fit.pilots.losses)} pilots with a weighted error of {fit.error:.3f}."
    if fit.backtest_error is None:
        return f"{text} They are too few to test it on the largest ones, so the interval is partly a guess."
    return (
        f"{text} Fitted only to those with up to 1/{BACKTEST_REACH} of the largest's compute, it misses the others "
        f"by {fit.backtest_error:.3f}."
    )
