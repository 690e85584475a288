"""The state of a fine-tuning run, in one file that is replaced whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from ..core import migrations
from ..core.errors import UserError
from ..core.files import drafting
from ..core.precision import LossScale
from ..core.progress import warn
from ..core.stage import Metrics


def trainable(network: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


def changing(network: nn.Module) -> dict[str, Tensor]:
    """What training alters: those parameters, and buffers such as a batch norm's statistics."""
    saved = network.state_dict().keys()
    return trainable(network) | {name: buffer for name, buffer in network.named_buffers() if name in saved}


@dataclass
class Snapshot:
    step: int = 0
    epoch_loss: float = 0.0
    history: list[Metrics] = field(default_factory=list)  # one entry for each finished epoch
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    average: dict[str, Tensor] = field(default_factory=dict)
    scale: LossScale = field(default_factory=LossScale)

    def average_in(self, network: nn.Module, decay: float) -> None:
        # Corrected as Adam's moments are, so that the starting weights have no part in it.
        share = (1 - decay) / (1 - decay**self.step)
        for name, parameter in trainable(network).items():
            if name not in self.average:
                self.average[name] = parameter.detach().clone()
            self.average[name].lerp_(parameter.detach(), share)

    @contextmanager
    def averaged(self, network: nn.Module) -> Iterator[None]:
        """For the while, the network has the moving average of its weights, if one is kept."""
        parameters = trainable(network)
        own = {name: parameters[name].detach().clone() for name in self.average}
        for name, tensor in self.average.items():
            parameters[name].data.copy_(tensor)
        yield
        for name, tensor in own.items():
            parameters[name].data.copy_(tensor)

    def save(self, path: Path, network: nn.Module, optimizer: Optimizer) -> None:
        tensors = {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        tensors |= {f"average/{name}": tensor for name, tensor in self.average.items()}
        for name, parameter in changing(network).items():
            tensors[f"weights/{name}"] = parameter.detach().contiguous()
            tensors |= {f"{part}/{name}": value for part, value in optimizer.state.get(parameter, {}).items()}
        counters = {"step": self.step, "epoch_loss": self.epoch_loss, "history": self.history}
        with drafting(path) as draft:
            save_file(tensors, draft, {"counters": json.dumps(counters | {"scale": asdict(self.scale)})})
            draft.chmod(path.parent.stat().st_mode & 0o666)

    @staticmethod
    def thaw(path: Path, network: nn.Module) -> None:
        """A run goes on training whatever it has moments for, even if a new run would freeze it."""
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "pt") as file:
            saved = set(file.keys())
            for name, parameter in network.named_parameters():
                if f"exp_avg/{name}" in saved:
                    parameter.requires_grad_(True)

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
            counters = migrations.snapshot_counters(json.loads(file.metadata()["counters"]))
            snapshot = cls(scale=LossScale(**counters.pop("scale")), **counters)
            parameters = dict(network.named_parameters()) | dict(network.named_buffers())
            for key in file.keys():  # noqa: SIM118 (not a dict)
                (part, name), tensor = key.split("/", 1), file.get_tensor(key)
                if (name := migrations.snapshot_name(name, parameters)) not in parameters:
                    raise UserError(f"{path} is of another model, so it cannot be resumed. --force starts afresh.")
                parameter = parameters[name]
                if part == "best":
                    snapshot.best_weights[name] = tensor.clone()
                elif part == "average":
                    snapshot.average[name] = tensor.to(parameter.device, copy=True)
                elif part == "weights":
                    parameter.data.copy_(tensor)
                else:
                    optimizer.state[parameter][part] = tensor.to(parameter.device, copy=True)
        return snapshot
