"""The data sheets of common GPUs, and the share of their peak that a pretraining reaches or could reach."""

from dataclasses import dataclass

from ..core.settings import Precision
from ..modeling.config import EncoderConfig
from .planning import flops_per_token, output_share
from .settings import PretrainSettings

# What a pass of the recipe `modern-base` reads and writes outside its matrix products, for each FLOP inside them,
# eager and compiled. benchmarks/counts.py counts these.
BYTES_PER_FLOP = {False: 0.0037, True: 0.00235}


@dataclass(frozen=True)
class Card:
    flops: float  # a second, in dense 16-bit matrix products
    bandwidth: float  # bytes a second

    def ceiling(self, bytes_per_flop: float) -> float:
        """Return the share of the peak if the products ran at that peak, and all else at the memory's bandwidth."""
        return 1 / (1 + bytes_per_flop * self.flops / self.bandwidth)


# From NVIDIA's data sheets. The first row whose words are all in a device's name describes it.
CARDS = {
    "H200 NVL": Card(835e12, 4.8e12),
    "H200": Card(989e12, 4.8e12),
    "GH200": Card(989e12, 4.0e12),
    "H100 NVL": Card(835e12, 3.9e12),
    "H100 PCIe": Card(756e12, 2.0e12),
    "H100": Card(989e12, 3.35e12),
    "A100 80GB": Card(312e12, 2.0e12),
    "A100": Card(312e12, 1.555e12),
    "L40S": Card(362e12, 0.864e12),
    "A40": Card(150e12, 0.696e12),
    "V100": Card(125e12, 0.9e12),
    "T4": Card(65e12, 0.32e12),
}


def card_of(device_name: str) -> Card | None:
    """Return a device's data sheet. A CPU, a card that is not listed and a MIG slice have none."""
    words = set(device_name.replace("-", " ").split())
    return next((card for name, card in CARDS.items() if words >= set(name.split()) and "MIG" not in words), None)


def useful_flops_per_token(settings: PretrainSettings, config: EncoderConfig) -> float:
    """Count the products that a pass performs. The last layer finishes only the tokens that a loss reads."""
    finishing = config.hidden * (config.attention_width + (3 if config.modern else 2) * config.feed_forward)
    return flops_per_token(settings, config) - 6 * finishing * (1 - min(1, output_share(settings)))


def peak_tokens_per_second(
    settings: PretrainSettings, config: EncoderConfig, device_name: str, precision: Precision
) -> float | None:
    """Return the speed at which one device would reach its peak, or None if that is not known."""
    card = card_of(device_name)
    return card.flops / useful_flops_per_token(settings, config) if card and precision != "fp32" else None
