"""Saving and restoring a run. A checkpoint is a `transformers` folder, with the optimizer's state and counters."""

import json
import math
import shutil
import struct
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..core.distributed import barrier, broadcast
from ..core.errors import Failure
from ..core.files import discard, empty_folder, link_or_copy, read_json, rename_durably, sync_and_checksum, write_json
from ..core.precision import LossScaler
from ..core.progress import warn
from ..core.stage import Context
from ..inference.folders import load_weights, save_config
from ..inference.formats import WEIGHTS
from ..modeling.stock import TRAINING_ONLY, pretraining_config
from ..tokenizer.serialization import save_pretrained_tokenizer
from .checkpoint_index import (
    CHECKPOINTS,
    FORMAT_VERSION,
    INDEX,
    STATE,
    TRAINING_BUFFERS,
    TRAINING_WEIGHTS,
    checkpoint_damage,
    is_training_file,
    list_checkpoints,
)
from .settings import PretrainSettings
from .zero.engine import Engine


@dataclass
class TrainerState:
    """The counters of a run. The learning rate and all random numbers follow from the step and the position."""

    step: int = 0
    position: int = 0  # sequences taken from the data loader
    tokens: int = 0
    updates: int = 0  # steps that changed the weights
    failed_in_a_row: int = 0
    recent_losses: list[float] = field(default_factory=list)
    head_warmup: int = 0  # the last step that trains only `untrained`
    # The parameters that `init` could not supply, each with its new rows, or None if all are new.
    untrained: dict[str, list[int] | None] = field(default_factory=dict)


def restore(folder: Path, engine: Engine) -> TrainerState:
    """Load the optimizer's state into an engine that was built from this checkpoint's weights.

    State that the checkpoint lacks stays zero, such as that of another optimizer or of a head that was frozen.
    """
    for state_name in engine.optimizer.rule.state_names:
        if (path := folder / f"{state_name}.safetensors").exists():
            engine.load_state(state_name, load_weights(path))  # the file is mapped, so only the shards are read
    # Buffers are loaded only now, since the engine's trial pass may have changed them.
    buffers = load_weights(folder / TRAINING_BUFFERS) if (folder / TRAINING_BUFFERS).exists() else {}
    for name, buffer in engine.module.heads.named_buffers():
        if name in buffers and buffers[name].shape == buffer.shape:
            buffer.copy_(buffers[name])
    saved = read_json(folder / STATE)
    engine.loss_scale = LossScaler.under(engine.hardware.precision, **saved.pop("loss_scale", asdict(LossScaler())))
    state = TrainerState(**saved)
    engine.optimizer.updates = state.updates
    return state


class Checkpoints:
    """The checkpoints in a run's work folder. Each appears by an atomic rename, and any number of ranks can load it."""

    def __init__(
        self, work: Path, context: Context, settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast
    ) -> None:
        self.context, self.settings, self.tokenizer = context, settings, tokenizer
        self.work, self.folder = work, work / CHECKPOINTS

    def latest_intact(self) -> Path | None:
        """Return the latest checkpoint that is intact, and set any later ones aside. Every rank must call this."""
        return broadcast(self._set_damaged_aside() if self.context.is_main_process else None)

    def _set_damaged_aside(self) -> Path | None:
        for step, folder in reversed(list_checkpoints(self.work).items()):
            if not (problems := checkpoint_damage(folder)):
                return folder
            warn(
                f"{self.context.name}: the checkpoint of step {step} is damaged ({problems[0]}); going back before it."
            )
            folder.rename(folder.with_name(f"damaged-{folder.name}-{uuid.uuid4().hex[:8]}"))
        return None

    def save(self, engine: Engine, state: TrainerState) -> None:
        """Write a checkpoint. Every rank must call this, and the tensors pass through rank 0 one at a time."""
        if self.context.is_main_process:
            draft = empty_folder(self.folder / ".draft")
            try:
                self._write(draft, engine, state)
                rename_durably(draft, self.folder / f"step{state.step}")
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            self._prune()
        else:
            for _, _, tensors in _tensor_files(engine):
                deque(tensors, maxlen=0)
        barrier()

    def _write(self, folder: Path, engine: Engine, state: TrainerState) -> None:
        for name, shapes, tensors in _tensor_files(engine):
            _stream_safetensors(folder / name, shapes, tensors, state.step)
        if buffers := {name: each.contiguous() for name, each in engine.module.heads.named_buffers()}:
            save_file(buffers, folder / TRAINING_BUFFERS)
        save_config(pretraining_config(engine.config), folder)
        self.tokenizer.model_max_length = engine.config.positions
        if not engine.config.segments:
            names = ["input_ids", "attention_mask"]
            self.tokenizer.model_input_names = self.tokenizer.init_kwargs["model_input_names"] = names
        save_pretrained_tokenizer(self.tokenizer, folder)
        scale = {"loss_scale": asdict(engine.loss_scale)} if engine.loss_scale.value > 1 else {}
        write_json(folder / STATE, asdict(state) | {"updates": engine.optimizer.updates} | scale)
        milestone = state.step % self.settings.milestone_every == 0
        index = {"format_version": FORMAT_VERSION, "milestone": milestone, "files": sync_and_checksum(folder)}
        write_json(folder / INDEX, index)

    def _prune(self) -> None:
        """Delete the checkpoints that are neither recent nor milestones."""
        for folder in list(list_checkpoints(self.work).values())[: -self.settings.resources.keep_last]:
            try:
                milestone = read_json(folder / INDEX)["milestone"]
            except (OSError, ValueError, KeyError):
                continue
            if not milestone:
                discard(folder)

    def export(self) -> None:
        """Put the last checkpoint's model in the stage's output, with hard links to all the checkpoints."""
        checkpoints = list_checkpoints(self.work)
        for folder in checkpoints.values():
            shutil.copytree(folder, self.context.output / CHECKPOINTS / folder.name, copy_function=link_or_copy)
        for path in checkpoints[self.settings.last_step].iterdir():
            if not is_training_file(path.name):
                # The model is a copy, so that damage to it cannot also take its checkpoint.
                shutil.copyfile(path, self.context.output / path.name)


def _tensor_files(engine: Engine) -> Iterator[tuple[str, dict[str, torch.Size], Iterator[Tensor]]]:
    """Yield the name, the shapes and the tensors of each file. The model's own has only what its stock class knows."""
    trained = {partition.name: partition.shape for partition in engine.optimizer.partitions}
    weights = trained | {name: tensor.shape for name, tensor in engine.frozen.items()}
    model = {name: shape for name, shape in weights.items() if not name.startswith(TRAINING_ONLY)}
    yield WEIGHTS, model, engine.gather(model)
    if heads := {name: shape for name, shape in weights.items() if name not in model}:
        yield TRAINING_WEIGHTS, heads, engine.gather(heads)
    for state_name in engine.optimizer.rule.state_names:
        yield f"{state_name}.safetensors", trained, engine.gather(trained, state_name)


def _stream_safetensors(path: Path, shapes: Mapping[str, torch.Size], tensors: Iterable[Tensor], step: int) -> None:
    """Write a safetensors file one tensor at a time. The library's writer needs them all in memory, unlike ZeRO."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": list(shape), "data_offsets": [start, end]}
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for name, tensor in zip(shapes, tensors, strict=True):
            if not tensor.isfinite().all():
                raise Failure(f"{name} overflowed by step {step}, and was not saved. Lower optimizer.lr.")
            file.write(tensor.cpu().contiguous().numpy().data)
