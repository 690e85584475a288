"""Looking inside one forward pass, and switching parts of it off."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Probe:
    heads_on: Tensor | None = None  # [layers, heads]; multiplies each head's output
    layers_off: frozenset[int] = frozenset()
    records: bool = False
    # Filled if it `records`: the first layer's input, whose gradient can be asked for, and each layer's weights.
    embedded: Tensor | None = None
    attention: list[Tensor] = field(default_factory=list)
