"""The settings of the pretrain stage, and the tables of objectives, losses and optimizers.

This module does not import torch, so a table names each class as `module:name`, and loads it when it is first used.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from ..core.errors import did_you_mean
from ..core.plugins import PluginSettings
from ..core.settings import (
    Count,
    Input,
    Names,
    OneOrMany,
    Seed,
    Settings,
    Share,
    StageSettings,
    TrainingResources,
)
from ..modeling.config import EncoderConfig
from .model_settings import ModelSettings

MIN_EVAL_INTERVAL = 20  # steps
EMOJI_SHARE = 0.25
MAX_EMOJI_REPEATS = 8  # in one epoch, so that a few tweets with emoji cannot take over the batches


def _key_of(table: Callable[[], Mapping[str, object]]) -> tuple[Any, Any]:
    """Return annotations that accept the keys of a table, like a `Literal` that follows the table's rows."""

    def check(key: str) -> str:
        if key not in table():
            hint = "Write a class of your own as module:name." if "." in key else did_you_mean(key, table())
            raise ValueError(f"there is no '{key}'. {hint}")
        return key

    return AfterValidator(check), Field(json_schema_extra=lambda schema: schema.update(enum=list(table())))


class MaskingSettings(Settings):
    strategy: Literal["token", "word", "span"] = "span"
    """Whether to mask single tokens, whole words, or spans of one to three tokens."""
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.15
    """The share of tokens to predict. Of those, 80% become `[MASK]`, 10% become a random token and 10% stay."""


class OptimizerSettings(Settings):
    """The keys that every optimizer has. One with keys of its own has a subclass, which its row names."""

    name: Annotated[str, *_key_of(lambda: OPTIMIZERS)] = "lamb"
    """`lamb`, `adamw`, `muon`, or [your own](plugins.md) as `module:name`. LAMB has one trust ratio per matrix at every
    ZeRO stage. Muon orthogonalises the update of each whole matrix, and leaves embeddings, biases and norms to
    AdamW."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak learning rate. Default: 0.005 for LAMB, 0.0005 for AdamW and 0.003 for Muon; with `init`, 0.0005,
    0.00005 and 0.0001. A plug-in has AdamW's."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """The decoupled weight decay of matrices. Biases and norms have none."""
    clip: Annotated[float, Field(ge=0)] = 1.0
    """The largest global gradient norm, or 0 for no clipping."""

    @property
    def spec(self) -> "OptimizerSpec":
        return OPTIMIZERS[self.name]

    @property
    def peak_lr(self) -> float:
        return self.lr or self.spec.lr

    @property
    def head_lr(self) -> float:
        """The peak rate of the head warm-up. New heads have nothing to lose, so it is that for random weights."""
        return self.spec.lr

    def build(self) -> Any:
        """Return the `Optimizer` that these settings describe."""
        return _load_class(self.spec.path)(self)


class AdamSettings(OptimizerSettings):
    betas: tuple[Share, Share] = (0.9, 0.98)
    """The decay rates of Adam's first and second moments."""
    eps: Annotated[float, Field(gt=0)] = 1e-6
    """The constant that is added to the square root of the second moment."""


class PluginOptimizerSettings(OptimizerSettings, PluginSettings):
    base: ClassVar[str] = "Optimizer"
    name: str  # pyright: ignore[reportGeneralTypeIssues]

    @property
    def spec(self) -> "OptimizerSpec":
        return PLUGIN_OPTIMIZER

    @property
    def head_lr(self) -> float:
        return self.peak_lr  # no other rate is known to suit it

    def build(self) -> Any:
        return self.configured_class(self)


class PluginLossSettings(PluginSettings):
    base: ClassVar[str] = "LossTerm"


@dataclass(frozen=True)
class OptimizerSpec:
    """What the planner must know of an optimizer."""

    path: str  # of its subclass of `Optimizer`
    settings: type[OptimizerSettings]
    state_tensors: int  # how many `state_names` it has, for the memory estimate
    lr: float  # the default peak rate
    pretrained_lr: float  # the default with `init`, since the other could undo a pretraining in one step


@dataclass(frozen=True)
class ObjectiveSpec:
    """What the planner must know of an objective. Its own settings are a block of `PretrainSettings`."""

    path: str  # of its subclass of `Objective`
    reading: Literal["whole", "two-way"] = "whole"  # see `EncoderConfig`
    predictions_per_token: float | None = None  # for the memory estimate; by default the masking rate


OPTIMIZERS = {
    "lamb": OptimizerSpec(".optimizers:Lamb", AdamSettings, state_tensors=2, lr=5e-3, pretrained_lr=5e-4),
    "adamw": OptimizerSpec(".optimizers:AdamW", AdamSettings, state_tensors=2, lr=5e-4, pretrained_lr=5e-5),
    "muon": OptimizerSpec(".optimizers:Muon", AdamSettings, state_tensors=2, lr=3e-3, pretrained_lr=1e-4),
}
# The planner does not import a plug-in, and takes it to be like AdamW.
PLUGIN_OPTIMIZER = replace(OPTIMIZERS["adamw"], path="", settings=PluginOptimizerSettings)
OBJECTIVES = {
    "masked": ObjectiveSpec(".objectives:MaskedLM"),
    "two-way": ObjectiveSpec(".research.bilm:BiLM", reading="two-way", predictions_per_token=2),
    "permutation": ObjectiveSpec(".research.permutation:PermutationLM"),
}
# Further subclasses of `LossTerm`, each under the key of `PretrainSettings` that turns it on by being truthy. The pair
# loss is always on, and has no targets with `pair_objective: none`.
LOSS_TERMS = {
    "pair_objective": ".objectives:SentencePairLoss",
    "emoji_weight": ".objectives:EmojiLoss",
    "teacher": ".research.teacher:TeacherLoss",
    "disagreement": ".research.disagreement:HeadDisagreement",
}


def _optimizer_spec(name: object) -> OptimizerSpec | None:
    return PLUGIN_OPTIMIZER if ":" in str(name) else OPTIMIZERS.get(str(name))


def default_lr(optimizer: object, pretrained: bool) -> float | None:
    """Return an optimizer's default rate for new or for pretrained weights, or None if there is no such optimizer."""
    spec = _optimizer_spec(optimizer)
    return spec and (spec.pretrained_lr if pretrained else spec.lr)


def _load_class(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(module, __package__), name)


class ScheduleSettings(Settings):
    name: Literal["linear", "cosine", "noam", "warmup-stable-decay"] = "linear"
    """The decay that follows the linear warm-up. `noam` falls with the inverse square root of the step."""
    warmup: Annotated[float, Field(ge=0)] = 0.08
    """The length of the warm-up: a share of `steps` if it is below 1, and else a number of steps."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.2
    """For warmup-stable-decay, the final share of `steps` over which the rate falls."""


class SweepSettings(Settings):
    lr: list[Annotated[float, Field(gt=0)]] = []
    """The peak learning rates to try. The run takes the one whose pilot has the lowest held-out masked loss."""
    steps: Count | None = None
    """The length of each pilot, into which the whole schedule is compressed. Default: a tenth of the run."""


class PretrainResources(TrainingResources):
    zero_stage: Annotated[int, Field(ge=0, le=3)] = 1
    """ZeRO partitions the optimizer's state between processes at 1, the gradients too at 2, and the weights at 3."""
    compile: bool | None = None
    """Fuse the layers' small operations, and the loss, with `torch.compile`. It needs a C++ compiler, and a
    `zero_stage` below 3. Default: on a GPU, if one batch gives the same gradient as without it."""
    activation_checkpointing: bool = False
    """Gradient checkpointing: keep only each layer's input, and compute the layer again in the backward pass."""
    offload_optimizer: bool = False
    """Keep the optimizer's state in the host's memory, and update there. It needs `zero_stage` 2 or 3."""
    checkpoint_every: Count = 1000
    """The number of steps between checkpoints."""
    keep_last: Annotated[int, Field(ge=2)] = 3
    """The number of recent checkpoints to keep, besides the milestones."""
    milestone_every: Count | None = None
    """The number of steps between milestones, whose checkpoints are never deleted. Default: about a tenth of the
    run."""
    log_every: Count = 50
    """The number of steps between lines of log.jsonl."""
    eval_every: Count | None = None
    """The number of steps between evaluations on the held-out tweets. Default: at each milestone, and with `init`
    also at every tenth of the run."""
    allow_worse: bool = False
    """With `init`, finish the stage even if it ends clearly worse than it started."""

    @model_validator(mode="after")
    def _suits_the_stage(self) -> Self:
        if self.compile and self.zero_stage == 3:
            raise ValueError("compile cannot see the weights that zero_stage 3 gathers layer by layer; use stage 2")
        if self.offload_optimizer and self.zero_stage < 2:
            raise ValueError("offload_optimizer needs zero_stage 2 or 3")
        return self


class PretrainSettings(StageSettings):
    """Pretrains a BERT, ALBERT or ModernBERT encoder under DeepSpeed ZeRO."""

    data: Annotated[str | Annotated[list[str], Field(min_length=1)], Input(("encode",))]
    """The encoded tweets, or several with their shares of the examples, as in `{old: 0.3, new: 0.7}`. The first
    gives the held-out loss."""
    data_shares: list[Annotated[float, Field(gt=0)]] = []
    """The shares, if `data` is a list. Default: in proportion to their sizes."""
    epochs: Annotated[float, Field(gt=0)] | None = None
    """The length of the run in passes over the data, instead of `steps`."""
    tokens: Annotated[float, Field(ge=1)] | None = None
    """The length of the run in tokens read, such as `2e9`, instead of `steps`. Special tokens count, and there is no
    padding."""
    steps: Annotated[int | None, Field(ge=0, validate_default=True)] = None
    """The last step, which is required without `epochs` or `tokens`. With 0, the stage exports its starting weights, as
    a baseline without pretraining."""
    model: ModelSettings = ModelSettings()
    """With `init` or `resume_from` the sizes come from that model."""
    init: Annotated[str | None, Input(("pretrain",), external=True)] = None
    """A BERT, ALBERT, ModernBERT, RoBERTa or XLM-R to start from. The vocabulary and the length may differ."""
    head_warmup: Annotated[int, Field(ge=0)] | None = None
    """The number of first steps that train only what `init` could not supply, such as a missing head or new pieces.
    Default: a fifth of the run and at most 200, if anything is missing."""
    embeddings: Literal["skip-gram", "random"] = "skip-gram"
    """How the table of pieces starts without `init`. Skip-gram vectors are trained once, on up to two million
    examples."""
    embedding_lr_factor: Annotated[float, Field(gt=0)] = 0.2
    """The table's learning rate as a share of the others'. It is low so that training does not wash skip-gram vectors
    out, and with `init` or random `embeddings` the default is 1."""
    resume_from: Annotated[str | None, Input(("pretrain",))] = None
    """A kept checkpoint, such as `encoder@step40000`, to take the weights, the optimizer's state, the step and the
    data position from."""
    skip_batches: Annotated[int, Field(ge=0)] = 0
    """With `resume_from`, the number of batches to skip before training continues."""
    max_length: Annotated[int, Field(ge=8)] = 128
    """The most tokens in a sequence, special ones included."""
    objective: Annotated[str, *_key_of(lambda: OBJECTIVES)] = "masked"
    """`masked` is BERT's masked language model, `two-way` is ELMo's bidirectional one, and `permutation` is XLNet's."""
    masking: MaskingSettings = MaskingSettings()
    """Which tokens are predicted. `two-way` predicts them all."""
    pair_objective: Literal["next-sentence", "order", "none"] = "next-sentence"
    """BERT's next-sentence prediction, ALBERT's sentence-order prediction, or neither."""
    emoji_weight: Annotated[float, Field(ge=0)] = 1.0
    """The weight of the loss for predicting a tweet's hidden emoji and emoticons, or 0 to turn it off."""
    emoji_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of the sequences that are tweets with their emoji hidden. Default: a quarter, or less if a tweet would
    come more than eight times in an epoch."""
    sampled_softmax: Annotated[int, Field(ge=0)] | None = None
    """The number of pieces that a target is scored against in training, or 0 for all. The held-out loss is exact.
    Default: 2048 if that saves a fifth of the arithmetic, as it does in a small model, and else 0."""
    teacher: Annotated[str | None, Input(("pretrain", "classify"), external=True)] = None
    """A model, with any tokenizer, whose embedding of each tweet is distilled into the encoder."""
    teacher_weight: Annotated[float, Field(gt=0)] = 2.0
    """The weight of the teacher's loss, which is one minus a cosine, relative to the masked loss."""
    teacher_examples: Count | None = None
    """The most examples that the teacher reads, spread evenly over the data. Default: all that the run sees."""
    disagreement: Annotated[float, Field(ge=0)] = 0.0
    """The weight of a loss on the mean cosine between the outputs of a layer's heads."""
    losses: Annotated[list[PluginLossSettings], OneOrMany] = []
    """Further loss terms [of your own](plugins.md). Each is `module:name`, or a block with that as its `name`, and with
    its `weight` and other keys."""
    probes: Annotated[Names, Input(("dataset",), only_watches=True)] = []
    """Datasets of any task to score with a linear model on the frozen encoder, at every milestone and at the end.
    One that is added later is scored on the kept checkpoints."""
    optimizer: SerializeAsAny[OptimizerSettings] = AdamSettings()
    """The update rule."""
    sweep: SweepSettings = SweepSettings()
    """Short pilots that choose `optimizer.lr`. `submit` runs them side by side, as a job array."""
    schedule: ScheduleSettings = ScheduleSettings()
    """The learning rate over time."""
    batch_size: Count = 2048
    """The number of sequences in a step, over all processes. Gradient accumulation makes up any size."""
    seed: Seed = 0
    """The seed of the starting weights, the order of the data, the masks and the negatives."""
    resources: PretrainResources = PretrainResources()
    """How the result is computed. Changing it never causes a rebuild."""

    @field_validator("steps")
    @classmethod
    def _one_length(cls, steps: int | None, others: ValidationInfo) -> int | None:
        if not {"epochs", "tokens"} <= others.data.keys():  # one of them is malformed, and reports that itself
            return steps
        lengths = {"steps": steps} | {key: others.data[key] for key in ("epochs", "tokens")}
        if not (given := [key for key, length in lengths.items() if length is not None]):
            raise ValueError("this key is required, or epochs or tokens")
        if len(given) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return steps

    @field_validator("optimizer", mode="before")
    @classmethod
    def _as_the_optimizers_own_settings(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        spec = _optimizer_spec(values.get("name", OptimizerSettings().name))
        # Any class will do to report an unknown name.
        return (spec.settings if spec else AdamSettings).model_validate(values)

    @model_validator(mode="before")
    @classmethod
    def _with_default_rate(cls, values: Any) -> Any:
        """Fill in the rate, so that a manifest holds it. A malformed block is left for its own field to report."""
        if not isinstance(values, dict):
            return values
        optimizer, sweep = values.get("optimizer", {}), values.get("sweep", {})
        if not isinstance(optimizer, dict) or not isinstance(sweep, dict) or sweep.get("lr"):
            return values
        name = optimizer.get("name", OptimizerSettings().name)
        return values | {"optimizer": {"lr": default_lr(name, bool(values.get("init")))} | optimizer}

    @model_validator(mode="before")
    @classmethod
    def _with_full_rate_for_other_tables(cls, values: Any) -> Any:
        if isinstance(values, dict) and (values.get("init") or values.get("embeddings") == "random"):
            return {"embedding_lr_factor": 1.0} | values
        return values

    @model_validator(mode="before")
    @classmethod
    def _without_head_warmup_unless_init(cls, values: Any) -> Any:
        return {"head_warmup": 0} | values if isinstance(values, dict) and not values.get("init") else values

    @model_validator(mode="before")
    @classmethod
    def _with_shares_beside_the_data(cls, values: Any) -> Any:
        """Split a mapping, so that its names are inputs like any other, and its shares a setting."""
        if not isinstance(values, dict) or not isinstance(data := values.get("data"), dict):
            return values
        return values | {"data": list(data), "data_shares": list(data.values())}

    @model_validator(mode="after")
    def _a_share_for_each_corpus(self) -> Self:
        if len(self.data_shares) not in (0, len(self.corpora)):
            raise ValueError(f"data_shares needs one number for each of the {len(self.corpora)} names in data")
        return self

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.head_warmup and not self.init:
            raise ValueError("head_warmup only applies with init")
        if self.init and self.resume_from:
            raise ValueError("resume_from brings its own weights; remove init")
        if self.skip_batches and not self.resume_from:
            raise ValueError("skip_batches only applies with resume_from")
        if self.sweep.lr and self.optimizer.lr:
            raise ValueError("sweep chooses the rate; remove optimizer.lr, or add it to sweep.lr")
        if self.sweep.lr and self.resume_from:
            raise ValueError("the pilots of a sweep start from step 0, so it does not go with resume_from; use init")
        if self.sweep.steps and not self.sweep.lr:
            raise ValueError("sweep.lr must list the rates to try")
        if self.sampled_softmax == 1:
            raise ValueError("sampled_softmax counts the target too, so it must be at least 2, or 0 for all pieces")
        if not self.teacher and (self.teacher_examples or self.teacher_weight != 2):
            raise ValueError("teacher_weight and teacher_examples only apply with teacher")
        return self

    @model_validator(mode="after")
    def _enough_heads(self) -> Self:
        if self.init or self.resume_from:
            return self
        heads = self.model.sizes()["heads"]
        if self._is_bilm and heads % 2:
            raise ValueError(f"two-way gives each direction half of the heads, so model.heads ({heads}) must be even")
        if self.disagreement and heads < (fewest := self.min_heads_for_disagreement):
            raise ValueError(f"disagreement compares heads, so model.heads must be at least {fewest}")
        return self

    def encoder_config(self, vocab_size: int, positions: int, pad_id: int = 0) -> EncoderConfig:
        config = self.model.encoder_config(vocab_size, positions, pad_id)
        return replace(config, reading=OBJECTIVES[self.objective].reading)

    def loss_terms(self) -> list[Any]:
        """Return the classes of the loss terms that are turned on, with the objective first."""
        further = [path for key, path in LOSS_TERMS.items() if getattr(self, key)]
        built_in = map(_load_class, [OBJECTIVES[self.objective].path, *further])
        return [*built_in, *(each.configured_class for each in self.losses)]

    @property
    def plugins(self) -> dict[tuple[str, ...], PluginSettings]:
        blocks = {("optimizer",): self.optimizer} | {("losses", str(at)): each for at, each in enumerate(self.losses)}
        return {key: block for key, block in blocks.items() if isinstance(block, PluginSettings)}

    @property
    def corpora(self) -> list[Path]:
        return list(map(Path, [self.data] if isinstance(self.data, str) else self.data))

    @property
    def _is_bilm(self) -> bool:
        return OBJECTIVES[self.objective].reading == "two-way"

    @property
    def min_heads_for_disagreement(self) -> int:
        """The loss compares at least two heads, and a biLM has half of them in each direction."""
        return 4 if self._is_bilm else 2

    @property
    def predictions_per_token(self) -> float:
        return OBJECTIVES[self.objective].predictions_per_token or self.masking.rate

    def compiles_on(self, device_type: str) -> bool:
        if self.resources.compile is None:
            return device_type == "cuda" and self.resources.zero_stage < 3 and self.steps != 0
        return self.resources.compile

    def epoch_size(self, examples: int, with_emoji: int | None = None) -> int:
        """Return the sequences in an epoch, with the copies whose emoji are hidden. By default, enough have emoji."""
        if not self.emoji_weight or with_emoji == 0:
            return examples
        size = round(examples / (1 - (self.emoji_share or EMOJI_SHARE)))
        return size if self.emoji_share or with_emoji is None else min(size, examples + MAX_EMOJI_REPEATS * with_emoji)

    def in_steps(self, epoch_size: int) -> Self:
        """Return these settings with `epochs` turned into `steps`, for epochs of this many sequences."""
        return self.with_steps(self.epochs * epoch_size / self.batch_size) if self.epochs else self

    def with_steps(self, steps: float) -> Self:
        """Return these settings with this length, rounded up, in place of the one that they state."""
        return self.model_copy(update={"epochs": None, "tokens": None, "steps": math.ceil(steps)})

    def with_lr(self, lr: float) -> Self:
        return self.model_copy(update={"optimizer": self.optimizer.model_copy(update={"lr": lr})})

    def as_pilot(self, steps: int) -> Self:
        """Return these settings with the whole schedule compressed into this many steps, and without milestones."""
        schedule = self.schedule
        if schedule.warmup >= 1:  # a warm-up in steps is scaled down, or the pilot might end before it reached its rate
            schedule = schedule.model_copy(update={"warmup": max(1, schedule.warmup * steps / max(1, self.last_step))})
        resources = self.resources.model_copy(update={"milestone_every": steps + 1})
        return self.model_copy(update={"steps": steps, "schedule": schedule, "resources": resources})

    @property
    def last_step(self) -> int:
        assert self.steps is not None, "the length must first be turned into steps"
        return self.steps

    @property
    def pilot_length(self) -> int:
        return self.sweep.steps or math.ceil(self.last_step / 10)

    @property
    def parts(self) -> int:
        return max(1, len(self.sweep.lr))

    @property
    def milestone_every(self) -> int:
        every = self.resources.checkpoint_every
        return self.resources.milestone_every or every * max(1, -(-self.last_step // (10 * every)))

    def evaluates_at(self, step: int) -> bool:
        """Return whether the held-out loss is due. With `init` it is due more often, so that harm shows early."""
        if self.resources.eval_every or not self.init:
            return step % (self.resources.eval_every or self.milestone_every) == 0
        return step % self.milestone_every == 0 or step % max(MIN_EVAL_INTERVAL, self.last_step // 10) == 0


class LateProbeSettings(PretrainSettings):
    """The job that scores probes which were added after a run had finished. No recipe names it."""

    models: dict[str, dict[str, int]]  # the folders to score, oldest first, each with its step and its tokens
