"""Comparing classifiers on one dataset, encoders on a suite of tasks, or pretraining runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ...core.errors import UserError
from ...corpus.sheets.tables import SUFFIXES
from ...inference.formats import CONFIG
from ...pretrain.scaling.table import PretrainingComparison
from ...scoring.tables import Comparison, SuiteComparison
from ..run.plan import Plan
from ..run.recipe import ENCODER, Recipe
from ..run.runner import run_plan
from ..store.store import Store
from .answer_files import answers_path
from .arguments import (
    LANGUAGES,
    Language,
    Overrides,
    PathLike,
    as_assignments,
    as_list,
    as_path,
    checked_output,
    open_store,
    require_choice,
    require_count,
)
from .models import ModelLike, Result, model_name, resolve_model, store_of
from .pretraining_comparison import compare_pretrainings, names_a_pretraining
from .suite_comparison import SuiteEntry, compare_on_suite, entry_of


def compare(
    *models: ModelLike | Sequence[ModelLike],
    data: PathLike | Result | None = None,
    split: Literal["dev", "test"] | None = None,
    metric: str | None = None,
    stem: bool = False,
    recall_at: int | None = None,
    language: Language = "es",
    suite: PathLike | None = None,
    overrides: Overrides | None = None,
    errors: PathLike | None = None,
    force: bool = False,
    budget: float | None = None,
    tflops: float | None = None,
    store: PathLike | None = None,
) -> Comparison | SuiteComparison | PretrainingComparison:
    """Compare classifiers and their baselines, with confidence intervals and paired tests against the first.

    `data` is the REF of the dataset, by default the first model's. `split` is by default `test` if it has labels, else
    the cross-validated rows if every model has them, else `dev`. Rows that any model was trained on are left out for
    all. `metric` is one of the task's, such as `accuracy`, `rmse` or `f1:LABEL`.

    A file of ids and answers may stand in a model's place, and a labelled file in the dataset's. `errors` is a sheet to
    write each text to that any of them gets wrong.

    Summarizers are set beside lead and the oracle. `stem`, `recall_at` and `language` are as for `score`.

    With `suite`, which is a recipe, the models are encoders to fine-tune on its tasks, and `data` is the folder of its
    data sets. The result is then a `SuiteComparison`, as it is for classifiers of different tasks.

    Pretraining runs and ladders give a `PretrainingComparison`. With a `budget` in GPU hours it also advises what to
    train, on GPUs that reach `tflops` each.
    """
    require_choice("split", split, ("dev", "test"))
    require_choice("language", language, LANGUAGES)
    require_count("recall_at", recall_at)
    given = [model for each in models for model in as_list(each)]
    opened = open_store(store) if store or not given else store_of(given[0], None)
    data_name = model_name(data, opened) if data else None
    if not suite and (budget is not None or tflops is not None or names_a_pretraining(given[:1], opened)):
        if data or split or metric or overrides or errors:
            raise UserError("Pretraining runs are compared by their own held-out loss, on no other data or metric.")
        return compare_pretrainings([resolve_model(model, opened.root) for model in given], budget, tflops)
    if budget is not None or tflops is not None:
        raise UserError("--budget and --tflops are for pretraining runs, and do not go with --suite.")
    if suite:
        _require_no_errors(errors)
        _require_no_metric(metric)
        return compare_on_suite(_run_suite(suite, given, data_name, overrides, opened), split)
    if overrides or not given:
        raise UserError("--set goes with --suite." if overrides else "Name some classifiers, or a --suite.")
    systems = [answers_path(model, opened) or resolve_model(model, opened.root) for model in given]
    from .paired_comparison import compare_classifiers, if_tasks_differ, is_about_summaries

    if is_about_summaries(systems, opened, data_name):
        from .summary_comparison import compare_summarizers

        _require_no_errors(errors)
        options = {"stem": stem, "recall_at": recall_at}
        return compare_summarizers(systems, opened, data_name, split, metric, language, options)
    if not data_name and (classifiers := if_tasks_differ(systems)):
        _require_no_errors(errors)
        _require_no_metric(metric)
        return compare_on_suite(list(map(entry_of, classifiers)), split)
    inputs = [*(each for each in systems if isinstance(each, Path)), *([Path(data_name)] if data_name else [])]
    sheet = checked_output(errors, force, SUFFIXES, inputs) if errors else None
    return compare_classifiers(systems, opened, data_name, split, metric, sheet)


def _require_no_errors(errors: PathLike | None) -> None:
    if errors:
        raise UserError("--errors is for classifiers of one task.")


def _require_no_metric(metric: str | None) -> None:
    if metric:
        raise UserError("--metric is for models of one task. In a table of several, each has its own.")


def _run_suite(
    suite: PathLike, encoders: list[ModelLike], data_folder: str | None, overrides: Overrides | None, store: Store
) -> list[SuiteEntry]:
    """Fine-tune each encoder on each task of a recipe, unless the store has the result."""
    assignments = list(as_assignments(overrides))
    if encoders:
        # A recipe's paths are relative to the recipe, and an argument's to the working folder.
        names = [model_name(encoder, store) for encoder in encoders]
        names = [str(Path(name).absolute()) if Path(name, CONFIG).exists() else name for name in names]
        assignments.insert(0, f"encoders={json.dumps(names, ensure_ascii=False)}")
    recipe = Recipe(as_path(suite, "suite"), assignments, data_folder=data_folder)
    stages = [stage for stage in recipe.stages.values() if stage.encoder and stage.kind == "classify"]
    if not stages:
        raise UserError(f"--suite: no classify stage of {suite} has encoder: {ENCODER}.")
    built = run_plan(Plan(recipe, store, [stage.name for stage in stages]))
    return [SuiteEntry(stage.encoder or "", stage.written_as, built[stage.name]) for stage in stages]
