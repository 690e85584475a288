"""What a pretraining run will need, by arithmetic alone, so that a login node can tell."""

from dataclasses import dataclass

from ..modeling.shape import Shape
from .settings import PretrainSettings

RELATIVE_DISTANCES = 33
USUAL_LENGTH = 36  # of a sequence of tweets, special tokens included


@dataclass(frozen=True)
class Estimate:
    parameters: int
    tokens: int
    state_bytes: int  # on each rank's device: weights, gradients, moments and the optimizer's workspace
    activation_bytes: int  # of one forward pass


def parameters(shape: Shape) -> int:
    hidden, embedding = shape.hidden, shape.embedding
    rows = shape.vocab_size + shape.segments + shape.positions * (shape.position_encoding == "learned")
    total = (rows + 2) * embedding + (embedding + 1) * hidden * shape.factorised
    for layer in set(shape.layer_at_depth):
        total += 4 * (hidden + 1) * hidden + 4 * hidden
        total += RELATIVE_DISTANCES * hidden // shape.heads * (shape.position_encoding == "relative")
        if (memory := shape.memory) and shape.layer_at_depth.index(layer) in memory.layers:
            total += memory.heads * memory.width * (hidden + 1 + memory.keys) + memory.keys**2 * hidden
        else:
            total += (2 * hidden + 1) * shape.feed_forward + hidden
    return total + (hidden + 1) * (hidden + 2 + embedding) + 2 * embedding + shape.vocab_size


def estimate(
    settings: PretrainSettings, shape: Shape, ranks: int, on_gpu: bool, length: float = USUAL_LENGTH
) -> Estimate:
    """Leaves out the libraries' own memory and DeepSpeed's buckets, which add one or two gigabytes on a GPU."""
    resources, count, length = settings.resources, parameters(shape), min(length, settings.max_length)
    # Four bytes each for weights and gradients, eight for the moments and four for the update's direction.
    sizes = ((4, 3), (4, 2), (0 if resources.offload_optimizer else 12, 1))
    state = sum(size * count / (ranks if resources.zero_stage >= divided_from else 1) for size, divided_from in sizes)

    sequences = min(resources.sequences_per_pass(on_gpu), -(-settings.batch_size // ranks))
    # Batches are sorted by length, so the first pass of several holds the longest sequences.
    tokens = sequences * (min(2 * length, settings.max_length) if sequences * ranks < settings.batch_size else length)
    product = 2 if (resources.precision or ("bf16" if on_gpu else "fp32")) == "bf16" else 4
    layer = (8 + 8 * product) * shape.hidden + 2 * product * shape.feed_forward
    wanted = settings.masking.rate  # the last layer and the loss see only the masked tokens
    layers = (
        4 * shape.hidden * shape.layers + layer
        if resources.activation_checkpointing
        else (shape.layers - 1 + wanted) * layer
    )
    activations = tokens * (layers + wanted * 12 * shape.vocab_size)
    return Estimate(count, round(settings.steps * settings.batch_size * length), round(state), round(activations))
