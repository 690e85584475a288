"""What the planner does for particular kinds of stage. The table in `kinds.py` names these functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.settings import StageSettings
from ..finetune.classify.settings import METHODS, ClassifySettings
from ..pretrain.planning import continued_config
from ..pretrain.settings import PretrainSettings, default_pretrained_lr
from .hub import PREFIX

Values = dict[str, Any]

# The length, the data and the probes are not here, because they are the new stage's own.
INHERITED_KEYS = (
    *("max_length", "objective", "masking", "pair_objective", "disagreement", "losses"),
    *("emoji_weight", "emoji_share", "sampled_softmax", "embeddings", "embedding_lr_factor"),
    *("optimizer", "schedule", "batch_size", "seed"),
)
TEACHER_KEYS = ("teacher", "teacher_weight", "teacher_examples")


@dataclass(frozen=True)
class PlannedInput:
    """What is known of an input while the plan is made."""

    folder: Path | None  # None until it has been built
    settings: Values | None  # None for a model from outside the store


class InvalidSetting(UserError):
    """A setting does not suit an input. The planner adds the line of the recipe."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def validate_pretrain(name: str, settings: PretrainSettings, inputs: Mapping[str, PlannedInput]) -> None:
    """Check that the model in `init` can be pretrained further with these settings."""
    if (init := inputs.get("init")) and init.folder:
        continued_config(init.folder, settings, f"{name}.init")


def validate_classify(name: str, settings: ClassifySettings, inputs: Mapping[str, PlannedInput]) -> None:
    """Check that the method and its settings suit the dataset's task and variants."""
    if not (data := inputs.get("data")) or not (dataset := data.settings):
        return
    variants = {"train": dataset["train"], "dev": dataset["dev"] or dataset["train"], "test": dataset["test"]}
    if conflict := settings.task_conflict(dataset["task"]) or settings.variant_conflict(variants):
        raise InvalidSetting(*conflict)


def needs_refit(member: StageSettings, ensemble: StageSettings) -> bool:
    """Return whether a member learns the ensemble's dataset without its dev split, and could learn that too."""
    if not isinstance(member, ClassifySettings) or not isinstance(ensemble, ClassifySettings):
        return False
    can_learn = any(METHODS[name].depends_on_rows for name in member.methods)
    return can_learn and member.data == ensemble.data and not (member.refit or member.folds)


def inherit_pretraining(name: str, written: Values, ref: str, record: Values) -> Values:
    """Return the defaults of a stage that resumes from `ref`, so that it continues the same training.

    `written` has the keys that the stage sets, and `record` is that of the run which kept the checkpoint.
    """
    earlier = record["settings"]
    inherited = {key: earlier[key] for key in INHERITED_KEYS if key in earlier}
    inherited["model"] = {"dropout": earlier["model"]["dropout"]}
    if (teachers := record["inputs"].get("teacher")) and written.get("teacher", True):
        inherited |= {key: earlier[key] for key in TEACHER_KEYS}
        inherited["teacher"] = _pinned_name(teachers[0]) or earlier["teacher"]
    optimizer = written.get("optimizer", {})
    if optimizer.get("name", earlier["optimizer"]["name"]) != earlier["optimizer"]["name"]:
        # One optimizer's settings do not suit another.
        inherited["optimizer"] = {"lr": default_pretrained_lr(optimizer["name"])} if earlier["init"] else {}
    elif earlier.get("sweep", {}).get("lr") and "lr" not in optimizer:
        if "metrics" not in record:
            raise UserError(f"{name}: a sweep chose the rate of {ref}. Give it as optimizer.lr.")
        inherited["optimizer"] = earlier["optimizer"] | {"lr": record["metrics"]["lr"]}
    return inherited


def _pinned_name(source: Values) -> str | None:
    """Return the exact version or commit of a model that a run read, or None if that was a folder."""
    if "hub" in source:
        return f"{PREFIX}{source['hub'].partition('@')[0]}@{source['commit']}"
    return source.get("artifact")
