"""What a pretraining run will need, by arithmetic alone, so that a login node can tell."""

from dataclasses import dataclass

from ..core.settings import Precision
from ..modeling.shape import Shape
from .settings import PretrainSettings

RELATIVE_DISTANCES = 33
LIBRARIES, USABLE = 2e9, 0.9  # bytes that they take of a GPU, and the share that fragmentation leaves
USUAL_LENGTH = 36  # of a sequence of tweets, special tokens included


@dataclass(frozen=True)
class Estimate:
    parameters: int
    tokens: int
    state_bytes: int  # on each rank's device: weights, gradients, moments and the optimizer's workspace
    activation_bytes: int  # of one forward pass


def parameters(shape: Shape) -> int:
    hidden, embedding = shape.hidden, shape.embedding
    layers = sum(map(_in_layers, shape.halves if shape.reading == "two-way" else [shape]))
    if shape.modern:
        return shape.vocab_size * (hidden + 1) + layers + 3 * hidden + hidden**2 + (hidden + 1) * (hidden + 2)
    rows = shape.vocab_size + shape.segments + shape.positions * (shape.position_encoding == "learned")
    embeddings = (rows + 2) * embedding + (embedding + 1) * hidden * shape.factorised
    return embeddings + layers + (hidden + 1) * (hidden + 2 + embedding) + 2 * embedding + shape.vocab_size


def _in_layers(shape: Shape) -> int:
    hidden, total = shape.hidden, 0
    if shape.modern:
        return shape.layers * (4 * hidden + 3 * shape.feed_forward + 2) * hidden - hidden
    for layer in set(shape.layer_at_depth):
        total += 4 * (hidden + 1) * hidden + 4 * hidden
        total += RELATIVE_DISTANCES * hidden // shape.heads * (shape.position_encoding == "relative")
        if (memory := shape.memory) and shape.layer_at_depth.index(layer) in memory.layers:
            total += memory.heads * memory.width * (hidden + 1 + memory.keys) + memory.keys**2 * hidden
        else:
            total += (2 * hidden + 1) * shape.feed_forward + hidden
    return total


def estimate(
    settings: PretrainSettings, shape: Shape, ranks: int, on_gpu: bool, length: float = USUAL_LENGTH
) -> Estimate:
    """Leaves out the libraries' own memory and DeepSpeed's buckets, which add one or two gigabytes on a GPU."""
    resources, count, length = settings.resources, parameters(shape), min(length, settings.max_length)
    state = state_bytes(settings, shape, ranks)
    sequences = min(resources.sequences_per_pass(on_gpu), -(-settings.batch_size // ranks))
    # Batches are sorted by length, so the first pass of several holds the longest sequences.
    tokens = sequences * (min(2 * length, settings.max_length) if sequences * ranks < settings.batch_size else length)
    precision = resources.precision or ("bf16" if on_gpu else "fp32")
    activations = tokens * bytes_per_token(settings, shape, precision, on_gpu)
    return Estimate(count, round(settings.last_step * settings.batch_size * length), round(state), round(activations))


def sequences_that_fit(settings: PretrainSettings, shape: Shape, ranks: int, precision: Precision, memory: int) -> int:
    """In one pass on a GPU with this much memory, if all are of the greatest length."""
    free = USABLE * memory - LIBRARIES - state_bytes(settings, shape, ranks)
    return max(1, int(free / (settings.max_length * bytes_per_token(settings, shape, precision, on_gpu=True))))


def state_bytes(settings: PretrainSettings, shape: Shape, ranks: int) -> float:
    # Four bytes each for weights and gradients, eight for the moments and four for the update's direction.
    resources, count = settings.resources, parameters(shape)
    sizes = ((4, 3), (4, 2), (0 if resources.offload_optimizer else 12, 1))
    return sum(size * count / (ranks if resources.zero_stage >= divided_from else 1) for size, divided_from in sizes)


def bytes_per_token(settings: PretrainSettings, shape: Shape, precision: Precision, on_gpu: bool) -> float:
    """Of activations, at the height of a pass."""
    layer = 10 * shape.hidden + (4 if shape.modern else 2) * shape.feed_forward
    layer += 2 * shape.hidden * (shape.modern and precision != "fp32")  # its residual sums stay fp32
    layer += 4 * shape.hidden * (not on_gpu and precision != "fp32")  # and so does a CPU's attention
    wanted = settings.predictions_a_token  # the last layer and the loss see only the masked tokens
    recomputed = shape.hidden * shape.layers + layer
    layers = recomputed if settings.resources.activation_checkpointing else (shape.layers - 1 + wanted) * layer
    return (4 if precision == "fp32" else 2) * (layers + wanted * 3 * shape.vocab_size)
