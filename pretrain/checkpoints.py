"""Saving and restoring a run. A checkpoint is a transformers folder, plus moments and counters."""

import json
import math
import shutil
import struct
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..core.errors import Failure
from ..core.files import discard, empty_folder, link_or_copy, read_json, rename_durably, seal, write_json
from ..core.precision import LossScale
from ..core.progress import warn
from ..core.ranks import from_leader, wait_for_all
from ..core.stage import Context
from ..inference.folders import save_config
from ..inference.formats import WEIGHTS
from ..modeling.stock import TRAINING_ONLY, pretraining_config
from ..tokenizer.saving import save_beside_model
from .kept import (
    CHECKPOINTS,
    FORMAT_VERSION,
    INDEX,
    STATE,
    TRAINING_FILES,
    TRAINING_WEIGHTS,
    checkpoint_damage,
    kept_checkpoints,
)
from .settings import PretrainSettings
from .zero.engine import MOMENTS, Engine, Part


@dataclass
class TrainingState:
    """Everything besides tensors. The rate and all random numbers follow from the step and the position."""

    step: int = 0
    position: int = 0  # sequences taken from the stream
    tokens: int = 0
    updates: int = 0  # steps that changed the weights, for Adam's bias correction
    failed_in_a_row: int = 0
    recent_losses: list[float] = field(default_factory=list)


def restore(folder: Path, engine: Engine) -> TrainingState:
    """Load the moments into an engine that was built from this checkpoint's weights."""
    for moment in MOMENTS:
        with safe_open(folder / f"{moment}.safetensors", "pt") as file:
            # A head that was frozen until now has no moments yet.
            saved = set(file.keys())
            engine.load_moment(moment, lambda name, saved=saved: file.get_tensor(name) if name in saved else None)
    saved = read_json(folder / STATE)
    engine.scale = LossScale.under(engine.hardware.precision, **saved.pop("loss_scale", asdict(LossScale())))
    state = TrainingState(**saved)
    engine.optimizer.updates = state.updates
    return state


class Checkpoints:
    def __init__(
        self, work: Path, context: Context, settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast
    ) -> None:
        self.context, self.settings, self.tokenizer = context, settings, tokenizer
        self.work, self.folder = work, work / CHECKPOINTS

    def newest_intact(self) -> Path | None:
        return from_leader(self._set_damaged_aside() if self.context.leads else None)

    def _set_damaged_aside(self) -> Path | None:
        for step, folder in reversed(kept_checkpoints(self.work).items()):
            if not (problems := checkpoint_damage(folder)):
                return folder
            warn(
                f"{self.context.name}: the checkpoint of step {step} is damaged ({problems[0]}); going back before it."
            )
            folder.rename(folder.with_name(f"damaged-{folder.name}-{uuid.uuid4().hex[:8]}"))
        return None

    def save(self, engine: Engine, state: TrainingState) -> None:
        """Every rank must call this. Tensors pass through rank 0 one at a time."""
        if self.context.leads:
            draft = empty_folder(self.folder / ".draft")
            try:
                self._write(draft, engine, state)
                rename_durably(draft, self.folder / f"step{state.step}")
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            self._prune()
        else:
            for part, shapes in _contents(engine).values():
                deque(engine.whole_tensors(part, shapes), maxlen=0)
        wait_for_all()

    def _write(self, folder: Path, engine: Engine, state: TrainingState) -> None:
        for file, (part, shapes) in _contents(engine).items():
            _stream_safetensors(folder / file, shapes, engine.whole_tensors(part, shapes), state.step)
        save_config(pretraining_config(engine.shape), folder)
        self.tokenizer.model_max_length = engine.shape.positions
        if not engine.shape.segments:
            names = ["input_ids", "attention_mask"]
            self.tokenizer.model_input_names = self.tokenizer.init_kwargs["model_input_names"] = names
        save_beside_model(self.tokenizer, folder)
        scale = {"loss_scale": asdict(engine.scale)} if engine.scale.value > 1 else {}
        write_json(folder / STATE, asdict(state) | {"updates": engine.optimizer.updates} | scale)
        milestone = state.step % self.settings.milestone_every == 0
        write_json(folder / INDEX, {"format_version": FORMAT_VERSION, "milestone": milestone, "files": seal(folder)})

    def _prune(self) -> None:
        for folder in list(kept_checkpoints(self.work).values())[: -self.settings.resources.keep_last]:
            try:
                milestone = read_json(folder / INDEX)["milestone"]
            except (OSError, ValueError, KeyError):
                continue
            if not milestone:
                discard(folder)

    def export(self) -> None:
        """Make the output the last checkpoint's model, with the kept checkpoints inside. Links cost no space."""
        kept = kept_checkpoints(self.work)
        for folder in kept.values():
            shutil.copytree(folder, self.context.output / CHECKPOINTS / folder.name, copy_function=link_or_copy)
        for path in kept[self.settings.last_step].iterdir():
            if path.name not in TRAINING_FILES:
                # A copy, so that damage to the model cannot also take its checkpoint.
                shutil.copyfile(path, self.context.output / path.name)


def _contents(engine: Engine) -> dict[str, tuple[Part, dict[str, torch.Size]]]:
    """What each file of tensors holds. The model's own has nothing that its stock class would not know."""
    own = {name: shape for name, shape in engine.shapes("weights").items() if not name.startswith(TRAINING_ONLY)}
    others = {name: shape for name, shape in engine.shapes("weights").items() if name not in own}
    files: dict[str, tuple[Part, dict[str, torch.Size]]] = {WEIGHTS: ("weights", own)}
    files |= {TRAINING_WEIGHTS: ("weights", others)} if others else {}
    for moment in MOMENTS:
        files[f"{moment}.safetensors"] = moment, engine.shapes(moment)
    return files


def _stream_safetensors(path: Path, shapes: Mapping[str, torch.Size], tensors: Iterable[Tensor], step: int) -> None:
    """The library's writer needs every tensor in memory at once, which is what ZeRO is there to avoid."""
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
