import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ..core.errors import suggest
from ..core.settings import (
    Count,
    Input,
    Names,
    Seed,
    Settings,
    ShardedSettings,
    Share,
    StageSettings,
    TrainingResources,
)
from ..modeling.families import FAMILIES
from ..modeling.shape import Architecture, Shape

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": {"layers": 2, "hidden": 128},
    "mini": {"layers": 4, "hidden": 256},
    "small": {"layers": 4, "hidden": 512},
    "medium": {"layers": 8, "hidden": 512},
    "bert-base": {"layers": 12, "hidden": 768},
    "bert-large": {"layers": 24, "hidden": 1024},
    "albert-base": {"architecture": "albert", "layers": 12, "hidden": 768},
    "albert-large": {"architecture": "albert", "layers": 24, "hidden": 1024},
    "modern-mini": {"architecture": "modernbert", "layers": 4, "hidden": 256},
    "modern-base": {"architecture": "modernbert", "layers": 12, "hidden": 768},
    "modern-large": {"architecture": "modernbert", "layers": 24, "hidden": 1024},
    # The published base model has six heads of 64; in a stock BERT the heads must fill the hidden width.
    "twilbert-base": {"layers": 6, "hidden": 768, "heads": 6},
    "twilbert-large": {"layers": 12, "hidden": 768, "heads": 12},
}
# The default peak rates. Those for random weights can undo a large model's pretraining in one step.
FROM_SCRATCH_LR = {"lamb": 5e-3, "adamw": 5e-4, "muon": 3e-3}
PRETRAINED_LR = {"lamb": 5e-4, "adamw": 5e-5, "muon": 1e-4}


class EncodeSettings(ShardedSettings):
    """Turns a corpus into memory-mapped token ids, with each tweet's two parts marked where it has them."""

    corpus: Annotated[str, Input(("corpus",))]
    """The tweets."""
    tokenizer: Annotated[str, Input(("tokenizer", "pretrain"), external=True)]
    """A tokenizer stage, or a model whose tokenizer to use."""
    heldout: Annotated[int, Field(ge=0)] = 2048
    """Tweets kept out of training to measure it, in whole threads. Never more than a twentieth of the corpus."""


class MemorySettings(Settings):
    layers: list[Annotated[int, Field(ge=0)]] = []
    """The layers, from 0, whose feed-forward is replaced by a product-key memory."""
    keys: Count = 256
    """Half-keys on each side. The table has this many squared rows."""
    heads: Count = 4
    """Queries for each token."""
    nearest: Count = 32
    """Rows that each query reads."""
    width: Annotated[int, Field(ge=4, multiple_of=2)] = 512
    """Of a query."""


class ModelSettings(Settings):
    preset: str | None = None
    """One of tiny, mini, small, medium, bert-base, bert-large, albert-base, albert-large, modern-mini, modern-base,
    modern-large, twilbert-base and twilbert-large. The other keys override it."""
    architecture: Architecture | None = None
    """ALBERT factorises the embeddings and shares one layer. ModernBERT has rotary positions, norms before each block,
    a gated feed-forward and no biases. Default: bert."""
    layers: Count | None = None
    """Default: 12."""
    hidden: Count | None = None
    """Default: 768."""
    heads: Count | None = None
    """Default: one for every 64 of `hidden`."""
    feed_forward: Count | None = None
    """Default: four times `hidden`; in ModernBERT 8/3 of it, which costs the same."""
    embedding: Count | None = None
    """Width of the embeddings; below `hidden` they are factorised. Default: `hidden`, and in ALBERT at most 128."""
    share_layers: bool | None = None
    """One layer's weights serve every depth. Default: only in ALBERT."""
    position_encoding: Literal["learned", "sinusoidal", "relative", "none"] | None = None
    """Default: learned."""
    attention: Literal["softmax", "sparsemax", "entmax"] | None = None
    """The last two give irrelevant words exactly zero; entmax has α = 1.5. Default: softmax."""
    window: Count | None = None
    """In every layer a token sees only this many others on each side. Default: all."""
    memory: MemorySettings = MemorySettings()
    """Product-key memory."""
    dropout: Share = 0.0
    """On hidden states. Attention weights are never dropped."""

    def chosen(self) -> dict[str, Any]:
        """The sizes that the recipe states, itself or through the preset."""
        others = {"preset", "dropout"} if self.memory.layers else {"preset", "dropout", "memory"}
        return PRESETS.get(self.preset or "", {}) | self.model_dump(exclude_none=True, exclude=others)

    def shape(self, vocab_size: int, positions: int, pad_id: int = 0) -> Shape:
        given = {"vocab_size": vocab_size, "positions": positions, "pad_id": pad_id, "dropout": self.dropout}
        return Shape.from_dict(self.sizes() | given)

    def sizes(self) -> dict[str, Any]:
        chosen = self.chosen()
        hidden, architecture = chosen.get("hidden", 768), chosen.get("architecture", "bert")
        return {
            "architecture": architecture,
            "layers": 12,
            "hidden": hidden,
            "heads": max(1, hidden // 64),
            "feed_forward": 4 * hidden,
            "embedding": hidden,
            **FAMILIES[architecture].usual_sizes(hidden),
        } | chosen

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise ValueError(f"there is no preset '{self.preset}'. {suggest(self.preset, PRESETS)}")
        sizes = self.sizes()
        if sizes["hidden"] % sizes["heads"]:
            raise ValueError(f"hidden ({sizes['hidden']}) must be a multiple of heads ({sizes['heads']})")
        if sizes["architecture"] == "modernbert":
            if others := sorted(self.chosen().keys() & {"position_encoding", "embedding", "share_layers", "memory"}):
                raise ValueError(f"{others[0]} is an option of bert and albert, and not of modernbert")
            if sizes["hidden"] // sizes["heads"] % 2:
                raise ValueError("rotary positions turn pairs of numbers, so hidden divided by heads must be even")
        if max(self.memory.layers, default=0) >= sizes["layers"]:
            raise ValueError(f"memory.layers counts from 0, so the last layer is {sizes['layers'] - 1}")
        if self.memory.nearest > self.memory.keys:
            raise ValueError(f"memory.nearest ({self.memory.nearest}) cannot exceed memory.keys ({self.memory.keys})")
        if not self.memory.layers and self.memory != MemorySettings():
            raise ValueError("memory.layers must name the layers that have a memory")
        return self


class MaskingSettings(Settings):
    strategy: Literal["token", "word", "span"] = "span"
    """Single pieces, whole words, or runs of one to three pieces."""
    rate: Annotated[float, Field(gt=0, lt=1)] = 0.15
    """Share of pieces to predict. Of those, 80% become `[MASK]`, 10% a random piece and 10% stay."""


class OptimizerSettings(Settings):
    name: Literal["lamb", "adamw", "muon"] = "lamb"
    """LAMB has one trust ratio per matrix at every ZeRO stage. Muon orthogonalises the update of each whole matrix,
    and leaves embeddings, biases and norms to AdamW."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak rate. Default: 0.005 for LAMB, 0.0005 for AdamW, 0.003 for Muon; with `init`, 0.0005, 0.00005 and
    0.0001."""
    betas: tuple[Share, Share] = (0.9, 0.98)
    """Decay of the first and second moments."""
    eps: Annotated[float, Field(gt=0)] = 1e-6
    """Added to the root of the second moment."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """On matrices; biases and norms have none."""
    clip: Annotated[float, Field(ge=0)] = 1.0
    """The largest global gradient norm, or 0 for no clipping."""

    @property
    def peak_lr(self) -> float:
        return self.lr or FROM_SCRATCH_LR[self.name]


class ScheduleSettings(Settings):
    name: Literal["linear", "cosine", "noam", "warmup-stable-decay"] = "linear"
    """What follows the linear warm-up. Noam falls with the inverse root of the step."""
    warmup: Annotated[float, Field(ge=0)] = 0.08
    """A share of `steps` if below 1, else a number of steps."""
    decay: Annotated[float, Field(gt=0, le=1)] = 0.2
    """For warmup-stable-decay, the final share of `steps` over which the rate falls."""


class SweepSettings(Settings):
    lr: list[Annotated[float, Field(gt=0)]] = []
    """Peak rates to try. The run takes the one whose pilot has the lowest held-out masked loss."""
    steps: Count | None = None
    """Of each pilot, which has the whole schedule in little. Default: a tenth of the run."""


class PretrainResources(TrainingResources):
    zero_stage: Annotated[int, Field(ge=0, le=3)] = 1
    """DeepSpeed divides the moments between processes at 1, the gradients too at 2, and the weights too at 3."""
    compile: bool = False
    """Fuse each layer's small operations, and the loss, with `torch.compile`. Needs a C++ compiler; not at stage 3."""
    activation_checkpointing: bool = False
    """Keep only each layer's input, and compute the layer again in the backward pass."""
    offload_optimizer: bool = False
    """Keep the moments in the host's memory, and update there. From stage 2."""
    checkpoint_every: Count = 1000
    """Steps between checkpoints."""
    keep_last: Annotated[int, Field(ge=2)] = 3
    """Recent checkpoints to keep, besides the milestones."""
    milestone_every: Count | None = None
    """Steps between checkpoints that are kept for good. Default: about a tenth of the run."""
    log_every: Count = 50
    """Steps between lines of log.jsonl."""
    eval_every: Count | None = None
    """Steps between held-out measurements. Default: at each milestone."""

    @model_validator(mode="after")
    def _suits_the_stage(self) -> Self:
        if self.compile and self.zero_stage == 3:
            raise ValueError("compile cannot see the weights that zero_stage 3 gathers layer by layer; use stage 2")
        if self.offload_optimizer and self.zero_stage < 2:
            raise ValueError("offload_optimizer needs zero_stage 2 or 3")
        return self


class PretrainSettings(StageSettings):
    """Pretrains a BERT, ALBERT or ModernBERT encoder under DeepSpeed ZeRO."""

    data: Annotated[str, Input(("encode",))]
    """The encoded tweets."""
    epochs: Annotated[float, Field(gt=0)] | None = None
    """The length of the run in passes over the data, instead of `steps`."""
    steps: Annotated[int | None, Field(ge=0, validate_default=True)] = None
    """The last step; required without `epochs`. With 0, the stage exports its starting weights: a baseline without
    pretraining."""
    model: ModelSettings = ModelSettings()
    """With `init` or `resume_from` the sizes come from that model."""
    init: Annotated[str | None, Input(("pretrain",), external=True)] = None
    """A BERT, ALBERT, ModernBERT, RoBERTa or XLM-R to start from. The vocabulary and the length may differ."""
    resume_from: Annotated[str | None, Input(("pretrain",))] = None
    """A kept checkpoint, such as `encoder@step40000`, to take weights, moments, step and data position from."""
    skip_batches: Annotated[int, Field(ge=0)] = 0
    """With `resume_from`, batches to pass over before going on."""
    max_length: Annotated[int, Field(ge=8)] = 128
    """The most tokens in a sequence, special ones included."""
    objective: Literal["masked", "two-way", "permutation"] = "masked"
    """Predict hidden words as BERT does, each word from either side as ELMo, or words in a random order as XLNet."""
    masking: MaskingSettings = MaskingSettings()
    """Which pieces are predicted. `two-way` predicts them all."""
    pair_objective: Literal["next-sentence", "order", "none"] = "next-sentence"
    """Whether the second part belongs to the first, or whether the two parts were swapped."""
    teacher: Annotated[str | None, Input(("pretrain", "classify"), external=True)] = None
    """A model, with any tokenizer, toward whose vector for each tweet the encoder's own is drawn."""
    teacher_weight: Annotated[float, Field(gt=0)] = 2.0
    """Of the teacher's loss, which is one minus a cosine, beside the masked loss."""
    teacher_examples: Count | None = None
    """The most examples that the teacher reads, spread evenly over the data. Default: all that the run meets."""
    disagreement: Annotated[float, Field(ge=0)] = 0.0
    """Weight of a loss on the mean cosine between the outputs of a layer's heads."""
    probes: Annotated[Names, Input(("dataset",))] = []
    """Datasets to score with a linear classifier on the frozen encoder, at every milestone and at the end."""
    optimizer: OptimizerSettings = OptimizerSettings()
    """The update rule."""
    sweep: SweepSettings = SweepSettings()
    """Short pilots that choose `optimizer.lr`. `submit` runs them side by side, as a job array."""
    schedule: ScheduleSettings = ScheduleSettings()
    """The learning rate over time."""
    batch_size: Count = 2048
    """Sequences per step, over all processes."""
    seed: Seed = 0
    """Decides the starting weights, the order of the data, the masks and the negatives."""
    resources: PretrainResources = PretrainResources()
    """How the result is computed. Changing it never causes a rebuild."""

    @field_validator("steps")
    @classmethod
    def _one_length(cls, steps: int | None, others: ValidationInfo) -> int | None:
        if "epochs" in others.data and (steps is None) == (others.data["epochs"] is None):
            raise ValueError("this key is required, or epochs" if steps is None else "give steps or epochs, not both")
        return steps

    @model_validator(mode="before")
    @classmethod
    def _with_rate_for_pretrained_weights(cls, values: Any) -> Any:
        """A malformed block is left for its own field to report."""
        if not isinstance(values, dict) or not values.get("init"):
            return values
        optimizer, sweep = values.get("optimizer", {}), values.get("sweep", {})
        if not isinstance(optimizer, dict) or not isinstance(sweep, dict) or sweep.get("lr"):
            return values
        name = str(optimizer.get("name", OptimizerSettings().name))
        return values | {"optimizer": {"lr": PRETRAINED_LR.get(name)} | optimizer}

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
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
        if not self.teacher and (self.teacher_examples or self.teacher_weight != 2):
            raise ValueError("teacher_weight and teacher_examples only apply with teacher")
        return self

    @model_validator(mode="after")
    def _enough_heads(self) -> Self:
        if self.init or self.resume_from:
            return self
        heads = self.model.sizes()["heads"]
        if self.objective == "two-way" and heads % 2:
            raise ValueError(f"two-way gives each direction half of the heads, so model.heads ({heads}) must be even")
        if self.disagreement and heads < self.fewest_heads:
            raise ValueError(f"disagreement compares heads, so model.heads must be at least {self.fewest_heads}")
        return self

    def shape(self, vocab_size: int, positions: int, pad_id: int = 0) -> Shape:
        reading = "two-way" if self.objective == "two-way" else "whole"
        return replace(self.model.shape(vocab_size, positions, pad_id), reading=reading)

    @property
    def fewest_heads(self) -> int:
        """That can disagree."""
        return 4 if self.objective == "two-way" else 2

    @property
    def predictions_a_token(self) -> float:
        return 2 if self.objective == "two-way" else self.masking.rate

    def in_steps(self, examples: int) -> Self:
        """With `epochs` turned into `steps`, for data of this size."""
        if self.epochs is None:
            return self
        return self.model_copy(update={"epochs": None, "steps": math.ceil(self.epochs * examples / self.batch_size)})

    @property
    def last_step(self) -> int:
        assert self.steps is not None, "epochs must first be turned into steps"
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
