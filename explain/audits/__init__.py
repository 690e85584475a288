"""The table of audits. Each is a class that validates an `AuditContext`, and returns metrics when it is called."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Audit:
    source: str  # `module:class`
    options: tuple[str, ...]  # the keys of the stage that it reads


AUDITS = {
    "triggers": Audit("triggers:UniversalTriggers", ("trigger_words",)),
    "authors": Audit("authors:AuthorLeakage", ("start", "group_by")),
    "likeness": Audit("similarity:RepresentationSimilarity", ("variants", "compare_with")),
    "pruning": Audit("pruning:LotteryTickets", ("start", "variants", "pruning_rounds")),
}
