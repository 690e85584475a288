"""Comparing pretraining runs, and advising what to train with a budget."""

import math
from collections.abc import Sequence
from contextlib import suppress

from ...core.errors import UserError
from ...core.progress import warn
from ...pretrain.scaling.table import PretrainingComparison
from ..store.pretrainings import PRETRAINING_KINDS, pretrainings_of
from ..store.store import Artifact, NotFound, Store, manifest_in
from .handle import ModelHandle
from .models import ModelLike, model_name


def names_a_pretraining(models: Sequence[ModelLike], store: Store) -> bool:
    """Return whether any of these is a pretraining or a ladder in the store."""
    for model in models:
        with suppress(NotFound):
            if store.resolve(model_name(model)).record["kind"] in PRETRAINING_KINDS:
                return True
    return False


def compare_pretrainings(
    models: list[ModelHandle], budget: float | None, tflops: float | None
) -> PretrainingComparison:
    """Tabulate finished runs and the pilots of ladders. `budget` is in GPU hours."""
    for name, value in {"budget": budget, "tflops": tflops}.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise UserError(f"--{name} must be a number above 0, not {value!r}.")
    if not models or (tflops and not budget):
        raise UserError("--tflops goes with --budget." if models else "Name a ladder, or some pretraining runs.")
    runs = [each for artifact in dict.fromkeys(map(_finished_run, models)) for each in pretrainings_of(artifact)]
    if not runs:
        raise UserError("Every pilot diverged. Lower optimizer.lr, and run the ladder again.")
    for run in runs:
        if differing := [key for key, value in run.loss_conditions.items() if value != runs[0].loss_conditions[key]]:
            problem = (
                f"{run.row.run} and {runs[0].row.run} differ in {differing[0]}, so their losses cannot be compared"
            )
            if budget:
                raise UserError(f"{problem}. Leave one of them out.")
            warn(f"{problem}. With one vocabulary, `tuitbert score` gives both the same test.")
            break
    rows = [run.row for run in runs]
    if not budget:
        return PretrainingComparison(rows)
    from ...pretrain.scaling.advice import advise

    return PretrainingComparison(rows, *advise(runs, budget, tflops))


def _finished_run(model: ModelHandle) -> Artifact:
    found = model.stored or (model.source and manifest_in(model.source.path))
    if not found or found.record["kind"] not in PRETRAINING_KINDS:
        raise UserError(f"{model.label} is no pretraining run. `tuitbert score` gives any encoder's masked loss.")
    if not isinstance(found, Artifact) or (model.source and found.folder.resolve() != model.source.path.resolve()):
        raise UserError(f"{model.label} is a checkpoint. Name a finished run, or give this one to `tuitbert score`.")
    return found
