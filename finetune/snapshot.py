"""The state of a fine-tuning run, in one file that is replaced whole."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from ..core.files import rename_durably, sync
from ..core.progress import warn
from ..core.stage import Metrics


@dataclass
class Snapshot:
    step: int = 0
    epoch_loss: float = 0.0
    history: list[Metrics] = field(default_factory=list)  # one entry for each finished epoch
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, path: Path, network: nn.Module, optimizer: Optimizer) -> None:
        tensors = {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        for name, parameter in network.named_parameters():
            tensors[f"weights/{name}"] = parameter.detach().contiguous()
            tensors |= {f"{part}/{name}": value for part, value in optimizer.state.get(parameter, {}).items()}
        counters = {"step": self.step, "epoch_loss": self.epoch_loss, "history": self.history}
        draft = path.with_suffix(".draft")
        try:
            save_file(tensors, draft, {"counters": json.dumps(counters)})
            draft.chmod(path.parent.stat().st_mode & 0o666)
            sync(draft)
            rename_durably(draft, path)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def restore(cls, path: Path, network: nn.Module, optimizer: Optimizer) -> "Snapshot":
        """Put `network` and `optimizer` back as they were saved, or leave them if nothing was."""
        if not path.exists():
            return cls()
        try:
            saved = safe_open(path, "pt")
        except SafetensorError as error:
            warn(f"{path} is damaged ({error}); starting again from the first epoch.")
            return cls()
        with saved as file:
            snapshot = cls(**json.loads(file.metadata()["counters"]))
            parameters = dict(network.named_parameters())
            for key in file.keys():  # noqa: SIM118 (not a dict)
                (part, name), tensor = key.split("/", 1), file.get_tensor(key)
                parameter = parameters[name]
                if part == "best":
                    snapshot.best_weights[name] = tensor.clone()
                elif part == "weights":
                    parameter.data.copy_(tensor)
                else:
                    optimizer.state[parameter][part] = tensor.to(parameter.device, copy=True)
        return snapshot
