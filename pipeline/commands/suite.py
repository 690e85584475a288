"""Encoders on a suite of tasks: a row for each encoder, a column for each task, and their mean."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.scores import remarks, scores_in
from ...scoring.metrics import LOWER_IS_BETTER, title
from ...tasks import TASKS
from ..run.plan import Plan
from ..run.recipe import DATA_FOLDER, ENCODER, Recipe
from ..run.runner import run_plan
from ..store.scores import checked_record
from ..store.store import Store

Manifest = dict[str, Any]
BASELINES = {
    "Baseline: TF-IDF, or each word's commonest tag": ("tfidf", "frequent_tag"),
    "Baseline: a constant": ("majority", "mean"),
}


class Entry(NamedTuple):
    encoder: str
    task: str
    manifest: Manifest


def run_suite(source: str, encoders: list[str], data: str | None, overrides: list[str], store: Store) -> list[Entry]:
    """Trains only what the store lacks."""
    if data:
        os.environ[DATA_FOLDER] = data
    # A recipe's paths are relative to itself, and those of a command to where it is typed.
    located = [str(Path(each).absolute()) if Path(each, "config.json").exists() else each for each in encoders]
    recipe = Recipe(source, [*[f"encoders={json.dumps(located, ensure_ascii=False)}"] * bool(encoders), *overrides])
    stages = [stage for stage in recipe.stages.values() if stage.encoder and stage.kind == "classify"]
    if not stages:
        raise UserError(f"--suite: no classify stage of {source} has encoder: {ENCODER}.")
    built = run_plan(Plan(recipe, store, [stage.name for stage in stages]))
    return [Entry(stage.encoder or "", stage.written_as, checked_record(built[stage.name])) for stage in stages]


def entries_of(manifests: Iterable[Manifest]) -> list[Entry]:
    """Named by what each classifier started from, and by its dataset."""

    def named(manifest: Manifest, key: str) -> str:
        origins = (
            str(each[form])
            for each in manifest["inputs"].get(key, [])
            for form in each.keys() & {"artifact", "hub", "folder"}
        )
        return next(origins, manifest["settings"]["method"])

    return [Entry(named(each, "encoder"), named(each, "data").partition("@")[0], each) for each in manifests]


def suite_table(entries: Sequence[Entry], split: str | None) -> tuple[list[str], dict[str, list[float | None]]]:
    """The headings, and each row's figures. A row that lacks a task has no mean."""
    rows: dict[str, dict[str, float]] = {}
    baselines: dict[str, dict[str, float]] = {name: {} for name in BASELINES}
    headings: dict[str, str] = {}
    for encoder, task, manifest in entries:
        metrics, splits = manifest["metrics"], scores_in(manifest["metrics"])
        metric, name = _rising_metric(metrics), split or ("test" if "test" in splits else next(iter(splits), "dev"))
        if name not in splits:
            raise UserError(f"{manifest['name']} has no scores on {name}.")
        if task in rows.setdefault(encoder, {}):
            raise UserError(f"{manifest['name']} is the second model of {encoder} for {task}. Name only one.")
        if task not in headings:
            say(f"{task}: {title(metric)} on {splits[name][WHOLE_SPLIT]['rows']:,} texts of {name}")
        if remark := remarks(manifest, name):
            say(remark)
        headings[task] = f"{task} ({title(metric)})"
        seeds = metrics.get("seeds", {}).get(name, {}).get(WHOLE_SPLIT, {})
        rows[encoder][task] = fmean(seeds.get(metric, [splits[name][WHOLE_SPLIT][metric]]))
        for row, systems in BASELINES.items():
            for system in metrics.get("baselines", {}).keys() & systems:
                baselines[row].setdefault(task, metrics["baselines"][system][name][WHOLE_SPLIT][metric])
    return [*headings.values(), "Mean"], {
        row: [*map(scores.get, headings), fmean(scores.values()) if len(scores) == len(headings) else None]
        for row, scores in (rows | baselines).items()
        if scores
    }


def _rising_metric(metrics: dict[str, Any]) -> str:
    """One that runs to 100, so that a mean of tasks makes sense."""
    return next(each for each in TASKS[metrics["task"]].metrics if each not in LOWER_IS_BETTER)
