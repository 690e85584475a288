"""The table of the checks that `doctor` runs. This module does not import torch."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

from ...core.settings import StageSettings, TrainingResources

# In the work folder, by the number of the attempt and the rank.
STARTED, OUTCOME = "started-{}-{}", "outcome-{}-{}"


@dataclass(frozen=True)
class Check:
    """A function of a context, the hardware and these arguments. It returns its finding, or raises."""

    function: str  # as `module:name`, so that a check imports only what it needs
    arguments: dict[str, Any] = field(default_factory=dict)


def _training(optimizer: str, stage: int, compiled: bool, architecture: str = "modernbert", **others: Any) -> Check:
    resources = {"zero_stage": stage, "compile": compiled} | others
    return Check("pretrain.checkup:training", {"architecture": architecture, "optimizer": optimizer, **resources})


def _at_each_stage(compiled: bool) -> dict[str, Check]:
    cases = product(("muon", "lamb"), range(3 if compiled else 4))
    return {f"{name}-zero{stage}{'-compiled' * compiled}": _training(name, stage, compiled) for name, stage in cases}


# The quick ones come first, and those that wait for the compiler last.
CHECKS = {
    "devices": Check("pretrain.checkup:devices"),
    "all-reduce": Check("pretrain.checkup:all_reduce"),
    "attention": Check("pretrain.checkup:attention"),
    "speed": Check("pretrain.checkup:speed", {"compiled": False}),
    "no-waiting": Check("pretrain.checkup:no_waiting"),
    **_at_each_stage(compiled=False),
    "bert": _training("lamb", 1, False, "bert"),
    "fp16": _training("lamb", 2, False, precision="fp16"),
    "offloading": _training("muon", 3, False, offload_optimizer=True, activation_checkpointing=True),
    "fine-tuning": Check("pipeline.checkup.stages:fine_tuning"),
    "prediction": Check("pipeline.checkup.stages:prediction"),
    **_at_each_stage(compiled=True),
    "bert-compiled": _training("lamb", 2, True, "bert"),
    "pretraining": Check("pipeline.checkup.stages:pretraining"),
    "speed-compiled": Check("pretrain.checkup:speed", {"compiled": True}),
}


class CheckupSettings(StageSettings):
    """The job that runs checks until one fails. No recipe names it."""

    checks: list[str]
    attempt: int  # how many times it has failed so far
    resources: TrainingResources = TrainingResources()
