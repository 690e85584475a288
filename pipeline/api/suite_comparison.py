"""The results of encoders on a suite of tasks: a row for each encoder, a column for each task, and their mean."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.scores import CROSS_VALIDATION, remarks, scores_in
from ...scoring.metrics import LOWER_IS_BETTER, title
from ...scoring.tables import SuiteComparison
from ...tasks import TASKS
from ..store.integrity import require_intact
from ..store.lineage import producers
from ..store.scores import checked_record, contaminated_rows_of
from ..store.store import Artifact, Checkpoint, Store

# Each baseline row of the table, and the stored baselines that fill it, of which a task has one.
BASELINE_ROWS = {
    "Baseline: TF-IDF, or each word's commonest tag": ("tfidf", "frequent_tag"),
    "Baseline: a constant": ("majority", "mean"),
}


class SuiteEntry(NamedTuple):
    """The classifier that was fine-tuned from an encoder for a task."""

    encoder: str
    task: str
    model: Artifact


class Cell(NamedTuple):
    """What the table shows of a classifier."""

    model: Artifact
    metric: str
    split: str
    seeds: dict[int, float]


def entry_of(model: Artifact | Checkpoint) -> SuiteEntry:
    """Name a classifier's row after its encoder, or else its method, and its column after its dataset."""
    assert isinstance(model, Artifact)

    def input_name(key: str) -> str:
        sources = model.record["inputs"].get(key, [])
        names = (str(each[form]) for each in sources for form in each.keys() & {"artifact", "hub", "folder"})
        return next(names, model.record["settings"]["method"])

    return SuiteEntry(input_name("encoder"), input_name("data").partition("@")[0], model)


def compare_on_suite(entries: Sequence[SuiteEntry], split: str | None) -> SuiteComparison:
    """Tabulate the scores, averaged over seeds, and test each encoder against the first on each task."""
    rows: dict[str, dict[str, Cell]] = {}
    baselines: dict[str, dict[str, float]] = {name: {} for name in BASELINE_ROWS}
    columns: list[str] = []
    for encoder, task, model in entries:
        cell, record = _cell_of(model, split), checked_record(model)
        if (column := f"{task} ({title(cell.metric)})") in rows.setdefault(encoder, {}):
            raise UserError(f"{model.name} is the second model of {encoder} for {task}. Name only one.")
        rows[encoder][column] = cell
        if column not in columns:
            columns.append(column)
            texts = scores_in(record["metrics"])[cell.split][WHOLE_SPLIT]["rows"]
            say(f"{task}: {title(cell.metric)} on {texts:,} texts of {cell.split}")
        if remark := remarks(record, cell.split):
            say(remark)
        stored = record["metrics"].get("baselines", {})
        for name, systems in BASELINE_ROWS.items():
            for system in stored.keys() & systems:
                baselines[name].setdefault(column, stored[system][cell.split][WHOLE_SPLIT][cell.metric])

    seeds = {name: {column: cell.seeds for column, cell in cells.items()} for name, cells in rows.items()}
    means = {name: {column: fmean(each.values()) for column, each in cells.items()} for name, cells in seeds.items()}
    scores = {
        name: dict.fromkeys(columns) | row | {"Mean": fmean(row.values()) if len(row) == len(columns) else None}
        for name, row in (means | baselines).items()
        if row
    }
    return SuiteComparison(scores, seeds, _p_values(rows))


def _cell_of(model: Artifact, split: str | None) -> Cell:
    record = checked_record(model)
    metrics, splits = record["metrics"], scores_in(record["metrics"])
    # Only scores that rise to 100 can be averaged over tasks.
    metric = next(each for each in TASKS[metrics["task"]].metrics if each not in LOWER_IS_BETTER)
    split = split or ("test" if "test" in splits else next(iter(splits), "dev"))
    if split not in splits:
        raise UserError(f"{model.name} has no scores on {split}.")
    by_seed = metrics.get("seeds", {}).get(split, {}).get(WHOLE_SPLIT, {}).get(metric)
    if by_seed and not record["settings"].get("average_seeds"):  # an average of seeds is one model
        return Cell(model, metric, split, dict(zip(metrics["seeds"]["seeds"], by_seed, strict=True)))
    return Cell(
        model,
        metric,
        split,
        {metrics.get("seeds", {}).get("chosen", record["settings"]["seed"]): splits[split][WHOLE_SPLIT][metric]},
    )


def _p_values(rows: dict[str, dict[str, Cell]]) -> dict[str, dict[str, float]]:
    """Test each row against the first, with Holm's correction within each task.

    A difference must hold both for other texts and for other seeds, so its p is the larger of the two tests'.
    """
    from ...scoring.resampling import holm

    (_, first), *others = rows.items()
    found: dict[str, dict[str, float]] = {}
    for column, reference in first.items():
        tested = {
            name: max(over_texts, _p_over_seeds(reference, cells[column]))
            for name, cells in others
            if column in cells and (over_texts := _p_over_texts(reference, cells[column]))
        }
        for name, p in zip(tested, holm(list(tested.values())), strict=True):
            found.setdefault(name, {})[column] = p
    return found


def _p_over_seeds(*cells: Cell) -> float:
    """Return the p of Welch's t-test, or 0 if a single seed leaves nothing to test."""
    from scipy.special import stdtr

    one, other = samples = [list(cell.seeds.values()) for cell in cells]
    if min(map(len, samples)) < 2 or not any(variances := [stdev(each) ** 2 / len(each) for each in samples]):
        return 0.0
    freedom = sum(variances) ** 2 / sum(v**2 / (len(each) - 1) for v, each in zip(variances, samples, strict=True))
    return float(2 * stdtr(freedom, -abs(fmean(one) - fmean(other)) / sum(variances) ** 0.5))


def _p_over_texts(first: Cell, other: Cell) -> float | None:
    """Return the p of the paired randomisation test on the stored predictions, or None if they are not paired."""
    from ...finetune.evaluation import read_labels
    from ...finetune.splits import load_splits, scored_rows, train_and_dev_rows
    from ...tasks.formatting import load_prediction
    from .paired_comparison import seed_folders

    models, name = (first.model, other.model), first.split
    stores = [Store(model.folder.parents[1]) for model in models]
    ours, theirs = (model.record["inputs"]["data"] for model in models)
    dataset = next((run for _, run in producers(stores[0], {"data": ours}) if isinstance(run, Artifact)), None)
    if not dataset or ours[0]["content"] != theirs[0]["content"] or name != other.split:
        say(f"{other.model.ref} is not tested against {first.model.ref}, since their texts differ or are gone.")
        return None
    for artifact in (dataset, *models):
        require_intact(stores[0], artifact)
    splits = load_splits(str(dataset.folder), "label")
    task = TASKS[splits.task].task.from_references(splits["train"]["label"])
    split = train_and_dev_rows(splits) if name == CROSS_VALIDATION else splits[name]
    learnt = [row for pair in zip(models, stores, strict=True) for row in contaminated_rows_of(*pair).get(name, [])]
    if not (rows := scored_rows(split, "label", learnt).get(WHOLE_SPLIT)):
        return None
    systems = [
        [[load_prediction(task, line) for line in read_labels(name, split, each)] for each in seed_folders(model, name)]
        for model in models
    ]
    return task.compare(split["label"], {WHOLE_SPLIT: rows}, systems, first.metric)[1].p_value
