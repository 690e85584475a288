"""The results of encoders on a suite of tasks: a row for each encoder, a column for each task, and their mean."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..core.errors import UserError
from ..core.progress import say
from ..corpus.settings import WHOLE_SPLIT
from ..scoring.metrics import LOWER_IS_BETTER, title
from ..tasks import TASKS
from .scores import remarks, scores_in

Manifest = dict[str, Any]
# Each baseline row of the table, and the stored baselines that fill it, of which a task has one.
BASELINE_ROWS = {
    "Baseline: TF-IDF, or each word's commonest tag": ("tfidf", "frequent_tag"),
    "Baseline: a constant": ("majority", "mean"),
}


class SuiteEntry(NamedTuple):
    """One cell of the table: the classifier that was fine-tuned from an encoder for a task."""

    encoder: str
    task: str
    manifest: Manifest


def entry_from_manifest(manifest: Manifest) -> SuiteEntry:
    """Name a classifier's row after its encoder, or else its method, and its column after its dataset."""

    def input_name(key: str) -> str:
        sources = manifest["inputs"].get(key, [])
        names = (str(each[form]) for each in sources for form in each.keys() & {"artifact", "hub", "folder"})
        return next(names, manifest["settings"]["method"])

    return SuiteEntry(input_name("encoder"), input_name("data").partition("@")[0], manifest)


def suite_table(entries: Sequence[SuiteEntry], split: str | None) -> tuple[list[str], dict[str, list[float | None]]]:
    """Return the column headings and each row's scores, averaged over seeds. A row that lacks a task has no mean."""
    rows: dict[str, dict[str, float]] = {}
    baselines: dict[str, dict[str, float]] = {name: {} for name in BASELINE_ROWS}
    headings: dict[str, str] = {}
    for encoder, task, manifest in entries:
        metrics, splits = manifest["metrics"], scores_in(manifest["metrics"])
        # Only scores that rise to 100 can be averaged over tasks.
        metric = next(each for each in TASKS[metrics["task"]].metrics if each not in LOWER_IS_BETTER)
        name = split or ("test" if "test" in splits else next(iter(splits), "dev"))
        if name not in splits:
            raise UserError(f"{manifest['name']} has no scores on {name}.")
        if task in rows.setdefault(encoder, {}):
            raise UserError(f"{manifest['name']} is the second model of {encoder} for {task}. Name only one.")
        if task not in headings:
            say(f"{task}: {title(metric)} on {splits[name][WHOLE_SPLIT]['rows']:,} texts of {name}")
        if remark := remarks(manifest, name):
            say(remark)
        headings[task] = f"{task} ({title(metric)})"
        is_one_seed = not manifest["settings"].get("average_seeds")
        seeds = metrics.get("seeds", {}).get(name, {}).get(WHOLE_SPLIT, {}) if is_one_seed else {}
        rows[encoder][task] = fmean(seeds.get(metric, [splits[name][WHOLE_SPLIT][metric]]))
        for row, systems in BASELINE_ROWS.items():
            for system in metrics.get("baselines", {}).keys() & systems:
                baselines[row].setdefault(task, metrics["baselines"][system][name][WHOLE_SPLIT][metric])
    return [*headings.values(), "Mean"], {
        row: [*map(scores.get, headings), fmean(scores.values()) if len(scores) == len(headings) else None]
        for row, scores in (rows | baselines).items()
        if scores
    }
