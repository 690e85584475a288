"""The checkpoint of a fine-tuning run: one safetensors file, which is replaced atomically."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from ..core import migrations
from ..core.errors import UserError
from ..core.files import atomic_write
from ..core.progress import warn
from ..core.stage import Metrics


def trained_tensors(network: nn.Module) -> dict[str, Tensor]:
    """Return what training changes: the trainable parameters, and buffers such as a batch norm's statistics."""
    saved = network.state_dict().keys()
    parameters = {name: each.detach() for name, each in network.named_parameters() if each.requires_grad}
    return parameters | {name: buffer for name, buffer in network.named_buffers() if name in saved}


def unfreeze_saved_parameters(path: Path, network: nn.Module) -> None:
    """Make every parameter that has optimizer state in the snapshot trainable, even if a new run would freeze it."""
    with suppress(FileNotFoundError, SafetensorError), safe_open(path, "pt") as file:
        saved = set(map(migrations.weight_name, file.keys()))
        for name, parameter in network.named_parameters():
            if f"exp_avg/{name}" in saved:
                parameter.requires_grad_(True)


@dataclass
class Snapshot:
    """The progress of the loop. Its file also holds the weights, the optimizer's state and the loss scale."""

    step: int = 0
    epoch_loss: float = 0.0
    history: list[Metrics] = field(default_factory=list)  # one entry for each finished epoch
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_entry(self) -> Metrics:
        """The entry of the epoch with the best dev score, or of the last epoch if that was not scored."""
        if "dev_score" not in self.history[-1]:
            return self.history[-1]
        return max((entry for entry in self.history if "dev_score" in entry), key=lambda entry: entry["dev_score"])

    def save(self, path: Path, network: nn.Module, optimizer: Optimizer, scaler: GradScaler | None = None) -> None:
        tensors = {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        tensors |= {f"weights/{name}": tensor.contiguous() for name, tensor in trained_tensors(network).items()}
        for name, parameter in network.named_parameters():
            tensors |= {f"{part}/{name}": value for part, value in optimizer.state.get(parameter, {}).items()}
        scale = {"value": scaler.get_scale(), "steady_steps": scaler.state_dict()["_growth_tracker"]} if scaler else {}
        counters = {"step": self.step, "epoch_loss": self.epoch_loss, "history": self.history, "scale": scale}
        with atomic_write(path) as draft:
            save_file(tensors, draft, {"counters": json.dumps(counters)})
            draft.chmod(path.parent.stat().st_mode & 0o666)

    @classmethod
    def restore(cls, path: Path, network: nn.Module, optimizer: Optimizer, scaler: GradScaler | None = None) -> Self:
        """Load the saved state into the network, the optimizer and the scaler. Without a file, nothing changes."""
        if not path.exists():
            return cls()
        try:
            saved = safe_open(path, "pt")
        except SafetensorError as error:
            warn(f"{path} is damaged ({error}); starting again from the first epoch.")
            return cls()
        with saved as file:
            counters = migrations.snapshot_counters(json.loads(file.metadata()["counters"]))
            # A run that was saved in another precision has no loss scale, and starts from the scaler's first.
            if (scale := counters.pop("scale")).get("value", 1) > 1 and scaler:
                restored = {"scale": scale["value"], "_growth_tracker": scale["steady_steps"]}
                scaler.load_state_dict(scaler.state_dict() | restored)
            snapshot, tensors = cls(**counters), dict(network.named_parameters()) | dict(network.named_buffers())
            for key in file.keys():  # noqa: SIM118 (not a dict)
                (part, name), value = key.split("/", 1), file.get_tensor(key)
                if (name := migrations.snapshot_name(name, tensors)) not in tensors:
                    raise UserError(f"{path} belongs to another model and cannot be resumed. --force starts afresh.")
                if part == "best":
                    snapshot.best_weights[name] = value.clone()
                elif part == "weights":
                    tensors[name].data.copy_(value)
                else:
                    optimizer.state[tensors[name]][part] = value.to(tensors[name].device, copy=True)
        return snapshot
