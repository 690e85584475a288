from typing import Annotated

from pydantic import Field

from ..core.settings import Count, Seed, Share, StageSettings, TrainingResources


class FinetuneSettings(StageSettings):
    """What every fine-tuning stage has: AdamW with linear warm-up and decay, keeping the best epoch on dev."""

    epochs: Count | None = None
    """Passes over train. Default: 3, or on word vectors 15 to 30, or as many more as give enough steps."""
    batch_size: Count | None = None
    """Examples per step, over all processes. Default: 32; without `epochs`, 16 or 8 if that gives too few steps."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak rate. Default: 0.0002 for an encoder 256 wide, less for a wider one (0.00004 at 768)."""
    warmup: Share = 0.1
    """Share of the steps over which the rate rises."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """On matrices; biases and norms have none."""
    dropout: Share = 0.1
    """On hidden states. Attention weights are never dropped."""
    seed: Seed = 0
    """Decides the new head's weights, the order of the examples and the dropout."""
    resources: TrainingResources = TrainingResources()
    """How the result is computed. Changing it never causes a rebuild."""

    @property
    def usual_epochs(self) -> int:
        """The default where there are rows enough."""
        raise NotImplementedError

    def peak_lr(self, hidden: int) -> float:
        return self.lr or min(1e-3, 2e-4 * (256 / hidden) ** 1.5)
