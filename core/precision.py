"""Mixed precision: the fastest dtype of a device, and dynamic loss scaling for fp16."""

from dataclasses import dataclass
from typing import Self

import torch

from .settings import Precision

# The order matters: a GPU that supports one of these supports those before it.
DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
INITIAL_SCALE, MIN_SCALE, MAX_SCALE = 2.0**16, 2.0, 2.0**24
GROWTH_INTERVAL = 1000


def fastest_precision(device: torch.device) -> Precision:
    """Return the fastest precision that the device supports natively."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"  # older GPUs lack tensor cores
    capabilities = getattr(torch.cpu, "get_capabilities", dict)()
    is_native = torch.backends.cpu.get_cpu_capability() == "AVX512" and capabilities.get("avx512_bf16")
    return "bf16" if is_native else "fp32"


@dataclass
class LossScaler:
    """Dynamic loss scaling, which keeps small gradients from underflowing in fp16.

    The scale stays at 1 in bf16 and fp32, which have the range already.
    """

    value: float = 1.0
    steady_steps: int = 0

    @classmethod
    def under(cls, precision: Precision, value: float, steady_steps: int) -> Self:
        """Restore a saved scale, which may have been saved under another precision."""
        if precision != "fp16":
            return cls()
        return cls(value, steady_steps) if value > 1 else cls(INITIAL_SCALE)

    def adapt(self, gradient_is_finite: bool) -> bool:
        """Update the scale after a backward pass. Return True if the gradient overflowed and the scale was halved."""
        if not gradient_is_finite and self.value > MIN_SCALE:
            self.value, self.steady_steps = self.value / 2, 0
            return True
        if gradient_is_finite and self.value > 1:
            self.steady_steps += 1
        if self.steady_steps == GROWTH_INTERVAL:
            self.value, self.steady_steps = min(2 * self.value, MAX_SCALE), 0
        return False
