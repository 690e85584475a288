"""What a pretraining takes over from the run whose checkpoint it resumes."""

from typing import Any

from ...core.errors import UserError
from ...pretrain.settings import PRETRAINED_LR
from ..hub.cache import PREFIX
from ..store.store import Checkpoint
from .inputs import Source
from .recipe import Stage

# The length, the data and what only watches are the new stage's own.
INHERITED = (
    *("max_length", "objective", "masking", "pair_objective", "disagreement"),
    *("optimizer", "schedule", "batch_size", "seed"),
)
TEACHER = ("teacher", "teacher_weight", "teacher_examples")


def inherited_settings(stage: Stage, origin: Source) -> dict[str, Any]:
    """Defaults for a stage with `resume_from`, so that it goes on with the same training unless it says otherwise."""
    assert origin.stored
    record = (origin.stored.run if isinstance(origin.stored, Checkpoint) else origin.stored).record
    theirs, ours = record["settings"], stage.written
    inherited = {key: theirs[key] for key in INHERITED if key in theirs}
    inherited["model"] = {"dropout": theirs["model"]["dropout"]}
    if (teachers := record["inputs"].get("teacher")) and ours.get("teacher", True):
        inherited |= {key: theirs[key] for key in TEACHER} | {"teacher": _pinned(teachers[0]) or theirs["teacher"]}
    optimizer = ours.get("optimizer", {})
    if optimizer.get("name", theirs["optimizer"]["name"]) != theirs["optimizer"]["name"]:
        # One optimizer's settings do not suit another.
        inherited["optimizer"] = {"lr": PRETRAINED_LR.get(optimizer["name"])} if theirs["init"] else {}
    elif theirs.get("sweep", {}).get("lr") and "lr" not in optimizer:
        if "metrics" not in record:
            raise UserError(f"{stage.name}: a sweep chose the rate of {origin.label}. Give it as optimizer.lr.")
        inherited["optimizer"] = theirs["optimizer"] | {"lr": record["metrics"]["lr"]}
    return inherited


def _pinned(source: dict[str, Any]) -> str | None:
    """The very model that a run read, unless that was a folder."""
    return (
        f"{PREFIX}{source['hub'].partition('@')[0]}@{source['commit']}" if "hub" in source else source.get("artifact")
    )
