"""Writes reference.md from the settings classes: `python docs/generate_reference.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from tuitbert.core.settings import Resources, TrainingResources
from tuitbert.finetune.classify.settings import METHODS, combined_settings
from tuitbert.pipeline.kinds import KINDS
from tuitbert.slurm.site import Site

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Recipe and site keys

Generated from the settings classes by `python docs/generate_reference.py`. A dotted key such as `optimizer.lr` is
nested in YAML, and written with the dot after `--set`. [Recipes](recipes.md) explains the file as a whole.
"""


def rows(model: type[BaseModel], prefix: str = "", described: type[BaseModel] = BaseModel) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if described is not BaseModel and name in described.model_fields:
            continue
        if isinstance(field.default, BaseModel):
            shared = next(
                (each for each in (TrainingResources, Resources) if isinstance(field.default, each)), BaseModel
            )
            yield from rows(type(field.default), f"{prefix}{name}.", shared)
            continue
        unset = field.default in (None, [], {})
        default = (
            "required" if field.is_required() else "" if unset else "`" + json.dumps(field.default).strip('"') + "`"
        )
        literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
        choices = " One of " + ", ".join(f"`{each}`" for each in get_args(literals[0])) + "." if literals else ""
        yield f"| `{prefix}{name}` | {default} | {' '.join(str(field.description).split())}{choices} |"


def section(title: str, summary: str | None, lines: Iterator[str]) -> str:
    required_first = sorted(lines, key=lambda line: ("| required |" not in line, "`resources." in line))
    return "\n".join(
        [f"## {title}", "", str(summary), "", "| Key | Default | Meaning |", "|---|---|---|", *required_first, ""]
    )


def page() -> str:
    models = {name: kind.settings for name, kind in KINDS.items()} | {"classify": combined_settings(*METHODS)}
    kinds = (section(f"`{name}`", model.__doc__, rows(model)) for name, model in models.items())
    training = rows(TrainingResources, "resources.", Resources)
    return "\n".join(
        [
            INTRODUCTION,
            *kinds,
            section("Resources of every stage", Resources.__doc__, rows(Resources, "resources.")),
            section("Resources of training stages", "For pretraining and fine-tuning.", training),
            section("Site file", Site.__doc__, rows(Site)),
        ]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
