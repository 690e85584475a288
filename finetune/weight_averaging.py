"""An exponential moving average (EMA) of the weights, which is evaluated and kept in their place."""

from typing import Any

import torch


class AveragedAdamW(torch.optim.AdamW):
    """AdamW with each parameter's moving average in its state, so that a snapshot saves it with the moments."""

    def __init__(self, groups: list[dict[str, Any]], decay: float, **options: Any) -> None:
        super().__init__(groups, **options)
        self.decay, self.evaluating = decay, False

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().step()
        updated = {parameter: state for parameter, state in self.state.items() if "step" in state}
        # The bias correction is Adam's, so the initial weights have no part in the average.
        share = (1 - self.decay) / (1 - self.decay ** int(next(iter(updated.values()))["step"]))
        for parameter, state in updated.items():
            if "average" not in state:
                state["average"] = parameter.detach().clone()
            state["average"].lerp_(parameter, share)

    @torch.no_grad()
    def train(self, mode: bool = True) -> None:
        """Give the parameters their trained values, or with `mode` false their averages."""
        if self.evaluating == mode:
            self.evaluating = not mode
            for parameter, state in self.state.items():
                average, state["average"] = state["average"], parameter.detach().clone()
                parameter.copy_(average)

    def eval(self) -> None:
        self.train(False)
