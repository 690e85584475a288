"""Which checkpoints a run has, and whether they are intact. This module does not import torch, for the store's sake."""

import re
from pathlib import Path

from ..core.errors import UserError
from ..core.files import checksum_mismatches, read_json
from ..inference.formats import WEIGHTS

FORMAT_VERSION = 1
CHECKPOINTS = "checkpoints"
INDEX = "checkpoint.json"
STATE = "state.json"
TRAINING_WEIGHTS = "training_weights.safetensors"  # heads that the stock model has no place for
TRAINING_BUFFERS = "training_buffers.safetensors"  # the buffers of the loss terms, if any has one


def list_checkpoints(run: Path) -> dict[int, Path]:
    """Return the checkpoints of a finished artifact or of an unfinished run's work folder, by ascending step."""
    matches = ((re.fullmatch(r"step(\d+)", path.name), path) for path in run.glob(f"{CHECKPOINTS}/step*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def last_checkpoint(folder: Path) -> Path:
    """Return the folder itself if it is a checkpoint, or else the last checkpoint of the finished run that it holds."""
    return folder if (folder / INDEX).exists() else list(list_checkpoints(folder).values())[-1]


def is_training_file(name: str) -> bool:
    """Return whether a checkpoint's file only serves to resume training, as the optimizer's state does."""
    return name in (INDEX, STATE) or (name.endswith(".safetensors") and name != WEIGHTS)


def checkpoint_damage(folder: Path) -> list[str]:
    """Return a description of each file that does not match the checkpoint's index."""
    try:
        index = read_json(folder / INDEX)
        if index["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer tuitbert. Upgrade to use it.")
        return checksum_mismatches(folder, index["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return [f"{INDEX} is missing or unreadable"]
