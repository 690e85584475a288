"""Write reference.md from the settings classes: `python docs/generate_reference.py`."""

import inspect
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tuitbert.core.settings import Resources, TrainingResources
from tuitbert.finetune.classify.settings import METHODS, combined_settings, methods_taking
from tuitbert.pipeline.kinds import KINDS
from tuitbert.pretrain.settings import OPTIMIZERS, OptimizerSettings
from tuitbert.slurm.site import Site

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Recipe and site keys

This page is generated from the settings classes by `python docs/generate_reference.py`. A dotted key such as
`optimizer.lr` is nested in YAML, and written with the dot after `--set`. [Recipes](recipes.md) explains the whole file.
"""


def literal(value: Any) -> str:
    return json.dumps(value).strip('"')


def row(key: str, field: FieldInfo, remark: str = "") -> str:
    if field.is_required():
        default = "required"
    else:
        default = "" if field.default in (None, [], {}) else f"`{literal(field.default)}`"
    meaning = " ".join(str(field.description).split())
    for annotation in (field.annotation, *get_args(field.annotation)):
        if get_origin(annotation) is Literal:
            meaning += " One of " + ", ".join(f"`{each}`" for each in get_args(annotation)) + "."
            break
    return f"| `{key}` | {default} | {meaning}{remark} |"


def rows(model: type[BaseModel], prefix: str = "", inherited: type[BaseModel] | None = None) -> Iterator[str]:
    """Yield a row for each key of a model and its nested blocks, except the keys that `inherited` documents."""
    for name, field in model.model_fields.items():
        if inherited and name in inherited.model_fields:
            continue
        if isinstance(field.default, OptimizerSettings):
            yield from optimizer_rows(f"{prefix}{name}.")
        elif isinstance(field.default, BaseModel):
            shared = next((each for each in (TrainingResources, Resources) if isinstance(field.default, each)), None)
            yield from rows(type(field.default), f"{prefix}{name}.", shared)
        else:
            yield row(prefix + name, field)


def optimizer_rows(prefix: str) -> Iterator[str]:
    """Yield the keys of all the optimizers, and name the optimizers that take a key if some do not."""
    fields = {key: field for spec in OPTIMIZERS.values() for key, field in spec.settings.model_fields.items()}
    for key, field in fields.items():
        takers = [f"`{name}`" for name, spec in OPTIMIZERS.items() if key in spec.settings.model_fields]
        yield row(prefix + key, field, f" Only for {', '.join(takers)}." if len(takers) < len(OPTIMIZERS) else "")


def keys_by_method(combined: type[BaseModel]) -> str:
    """Return a table of the keys that only some classifier methods take, and the methods' own defaults."""
    groups, defaults = defaultdict(list), []
    for key, field in combined.model_fields.items():
        takers = methods_taking(key)
        if len(takers) < len(METHODS):
            groups[", ".join(f"`{name}`" for name in takers)].append(f"`{key}`")
            own = {name: METHODS[name].settings.model_fields[key].default for name in takers}
            if others := [f"`{literal(value)}` for `{name}`" for name, value in own.items() if value != field.default]:
                defaults.append(f"The default `{key}` is {', '.join(others)}.")
    table = (f"| {methods} | {', '.join(keys)} |" for methods, keys in groups.items())
    return "\n".join(["| Methods | Keys that only they take |", "|---|---|", *table, "", *defaults, ""])


def section(title: str, summary: str | None, lines: Iterator[str]) -> str:
    required_first = sorted(lines, key=lambda line: ("| required |" not in line, "| `resources." in line))
    header = [f"## {title}", "", inspect.cleandoc(str(summary)), "", "| Key | Default | Meaning |", "|---|---|---|"]
    return "\n".join([*header, *required_first, ""])


def page() -> str:
    parts = [INTRODUCTION]
    for name, kind in KINDS.items():
        model = combined_settings(*METHODS) if name == "classify" else kind.settings
        keys = rows(model, "", KINDS["pretrain"].settings) if name == "ladder" else rows(model)
        parts.append(section(f"`{name}`", model.__doc__, keys))
        if name == "classify":
            parts.append(keys_by_method(model))
    training = rows(TrainingResources, "resources.", Resources)
    parts += [
        section("Resources of every stage", Resources.__doc__, rows(Resources, "resources.")),
        section("Resources of training stages", "These apply to pretraining and fine-tuning.", training),
        section("Site file", Site.__doc__, rows(Site)),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
