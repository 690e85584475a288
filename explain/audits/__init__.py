"""The table of audits. Each is a class that checks its `Subject` when it is made, and measures when it is called."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Audit:
    source: str  # `module:class`
    options: tuple[str, ...]  # the keys of the stage that it reads


AUDITS = {
    "triggers": Audit("triggers:Triggers", ("trigger_words",)),
    "authors": Audit("authors:Authors", ("start", "group_by")),
    "likeness": Audit("likeness:Likeness", ("variants", "compare_with")),
    "pruning": Audit("pruning:Pruning", ("start", "variants", "pruning_rounds")),
}
