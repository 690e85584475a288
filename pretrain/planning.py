"""What a dry run can tell about a pretraining without torch: the model that it continues, its size and its memory."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import UserError
from ..core.settings import Precision
from ..inference.formats import config_of
from ..modeling.config import MAX_RELATIVE_DISTANCE, EncoderConfig
from ..modeling.families import parse_encoder_config
from .settings import EMOJI_SHARE, PretrainSettings

LIBRARY_BYTES = 2e9  # what CUDA and the libraries are assumed to take of a GPU
USABLE_SHARE = 0.9  # of a GPU's memory, allowing for fragmentation
GPU_FLOPS = 100e12  # what a GPU is assumed to do in a second without a pilot: a third of an A100's bf16 peak
SAMPLED_COLUMNS = 2048
TYPICAL_LENGTH = 36  # of a sequence of tweets, with its special tokens


def continued_config(folder: Path, settings: PretrainSettings, key: str) -> EncoderConfig:
    """Return the configuration with which the model in `folder` is pretrained further, or raise if it cannot be.

    `key` is the setting that names the folder.
    """
    stored = config_of(folder)
    try:
        if stored.get("classifier"):
            raise ValueError("it is a classifier with a head of its own")
        if not stored.get("tie_word_embeddings", True):
            raise ValueError("its output matrix is not tied to its embeddings")
        config = parse_encoder_config(stored)
    except ValueError as error:
        raise UserError(f"{key}: the model in {folder} cannot be pretrained here, because {error}.") from None
    stated = settings.encoder_config(config.vocab_size, config.positions)
    if stated.reading != config.reading:
        raise UserError(f"{key}: objective two-way has an encoder of its own, so both runs or neither must use it.")
    if settings.disagreement and config.heads < settings.min_heads_for_disagreement:
        raise UserError(f"{key}: the model in {folder} has too few heads for disagreement.")
    for size in settings.model.stated_sizes():
        if getattr(config, size) != (value := getattr(stated, size)):
            raise UserError(
                f"model.{size} is {value}, but {key} has {getattr(config, size)}. Leave the sizes out of model."
            )
    return replace(config, dropout=settings.model.dropout, segments=2 if config.segments == 1 else config.segments)


def count_parameters(config: EncoderConfig) -> int:
    """Return the number of parameters of a `PretrainingModel`, without building it."""
    hidden, embedding = config.hidden, config.embedding
    layers = sum(map(_layer_parameters, config.bilm_directions or [config]))
    if config.modern:
        return config.vocab_size * (hidden + 1) + layers + 3 * hidden + hidden**2 + (hidden + 1) * (hidden + 2)
    rows = config.vocab_size + config.segments + (config.positions if config.position_encoding == "learned" else 0)
    embeddings = (rows + 2) * embedding + ((embedding + 1) * hidden if config.factorised else 0)
    return embeddings + layers + (hidden + 1) * (hidden + 2 + embedding) + 2 * embedding + config.vocab_size


def _layer_parameters(config: EncoderConfig) -> int:
    hidden, total = config.hidden, 0
    if config.modern:
        return config.layers * (4 * hidden + 3 * config.feed_forward + 2) * hidden - hidden
    for layer in set(config.layer_at_depth):
        total += 4 * (hidden + 1) * hidden + 4 * hidden
        if config.position_encoding == "relative":
            total += (2 * MAX_RELATIVE_DISTANCE + 1) * hidden // config.heads
        if (memory := config.memory) and config.layer_at_depth.index(layer) in memory.layers:
            total += memory.heads * memory.width * (hidden + 1 + memory.keys) + memory.keys**2 * hidden
        else:
            total += (2 * hidden + 1) * config.feed_forward + hidden
    return total


def softmax_columns(settings: PretrainSettings, config: EncoderConfig) -> int:
    """Return how many pieces a target is scored against in training."""
    if settings.sampled_softmax is not None:
        return min(settings.sampled_softmax or config.vocab_size, config.vocab_size)
    sampled, full = (_flops_per_token(settings, config, columns) for columns in (SAMPLED_COLUMNS, config.vocab_size))
    return SAMPLED_COLUMNS if sampled < 0.8 * full else config.vocab_size


def flops_per_token(settings: PretrainSettings, config: EncoderConfig) -> float:
    return _flops_per_token(settings, config, softmax_columns(settings, config))


def _flops_per_token(settings: PretrainSettings, config: EncoderConfig, columns: int) -> float:
    """Count six FLOPs for each weight that a token meets, forward and backward. Attention over a tweet adds little."""
    layer = config.hidden * (4 * config.attention_width + (3 if config.modern else 2) * config.feed_forward)
    return 6 * (config.layers * layer + settings.predictions_per_token * config.embedding * columns)


def output_share(settings: PretrainSettings) -> float:
    """Return the share of the tokens that the last layer finishes. The emoji loss reads all those of its sequences."""
    predicted = settings.predictions_per_token
    return predicted + (settings.emoji_share or EMOJI_SHARE) * max(0, 1 - predicted) * bool(settings.emoji_weight)


@dataclass(frozen=True)
class Estimate:
    parameters: int
    tokens: int
    state_bytes: int  # on each rank's device: weights, gradients, and the optimizer's state and workspace
    activation_bytes: int  # of one micro-batch


def estimate(
    settings: PretrainSettings, config: EncoderConfig, ranks: int, on_gpu: bool, length: float = TYPICAL_LENGTH
) -> Estimate:
    """Estimate the size of a run. The memory leaves out what the libraries and DeepSpeed's buckets take."""
    resources, length = settings.resources, min(length, settings.max_length)
    sequences = min(resources.initial_micro_batch(on_gpu), -(-settings.batch_size // ranks))
    # A batch is sorted by length, so with gradient accumulation the first micro-batch holds the longest sequences.
    tokens = sequences * (min(2 * length, settings.max_length) if sequences * ranks < settings.batch_size else length)
    precision = resources.precision or ("bf16" if on_gpu else "fp32")
    return Estimate(
        parameters=count_parameters(config),
        tokens=round(settings.last_step * settings.batch_size * length),
        state_bytes=round(_state_bytes(settings, config, ranks)),
        activation_bytes=round(tokens * _activation_bytes_per_token(settings, config, precision, on_gpu)),
    )


def largest_micro_batch(
    settings: PretrainSettings, config: EncoderConfig, ranks: int, precision: Precision, memory: int
) -> int:
    """Return how many sequences of the greatest length fit in one forward pass on a GPU with this much memory."""
    free = USABLE_SHARE * memory - LIBRARY_BYTES - _state_bytes(settings, config, ranks)
    per_sequence = settings.max_length * _activation_bytes_per_token(settings, config, precision, on_gpu=True)
    return max(1, int(free / per_sequence))


def _state_bytes(settings: PretrainSettings, config: EncoderConfig, ranks: int) -> float:
    resources = settings.resources
    # Beside its state, the optimizer holds the update that it is about to apply.
    optimizer = 0 if resources.offload_optimizer else settings.optimizer.spec.state_tensors + 1
    # ZeRO partitions the optimizer's tensors from stage 1, the gradients from stage 2 and the weights at stage 3.
    copies_by_stage = {1: optimizer, 2: 1, 3: 1}
    copies = sum(each / (ranks if resources.zero_stage >= stage else 1) for stage, each in copies_by_stage.items())
    return 4 * copies * count_parameters(config)


def _activation_bytes_per_token(
    settings: PretrainSettings, config: EncoderConfig, precision: Precision, on_gpu: bool
) -> float:
    layer = 10 * config.hidden + (4 if config.modern else 2) * config.feed_forward
    if precision == "fp16" and config.modern:
        layer += 2 * config.hidden  # its residual stream stays in fp32
    if precision != "fp32" and not on_gpu:
        layer += 4 * config.hidden  # a CPU's attention stays in fp32
    if settings.resources.activation_checkpointing:
        layers = config.hidden * config.layers + layer
    else:
        layers = (config.layers - 1 + output_share(settings)) * layer
    return (4 if precision == "fp32" else 2) * (layers + settings.predictions_per_token * 3 * config.vocab_size)
