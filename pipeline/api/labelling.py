"""From a partly labelled sheet to an answer: `train`, `shares` and `suggest`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from ...core.errors import UserError
from ...core.markup import json_line
from ...core.outputs import Output, write_lines
from ...core.progress import say, warn
from ...corpus.sheets.sheet import Sheet
from ...corpus.sheets.writing import write_csv, write_xlsx
from ...corpus.streams import read_texts
from ...labelling.groups import PERIODS, group_names, grouping_layout
from ...labelling.predictor import reporting_truncation, require_contexts
from ...labelling.verdict import verdict
from ...tasks import SINGLE_LABEL, TASKS, TaskName
from ..store.scores import checked_record
from ..store.store import NAME, Artifact, Store
from .arguments import (
    Files,
    PathLike,
    ReaderOptions,
    as_list,
    as_paths,
    checked_output,
    make_layout,
    open_store,
    require_choice,
    require_count,
)
from .handle import ModelHandle
from .models import Model, ModelLike, model_files, model_name, resolve_model

DEFAULT_ENCODER = "hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHEET_WRITERS = {"xlsx": write_xlsx, "csv": write_csv}
CHART_SUFFIXES = ("png", "svg", "pdf")
MAX_LABEL_ISSUES = 10
CARRIED_FIELDS = ("context", "author", "group")  # training may need them, so a suggested sheet keeps them


class TrainedModel(Model):
    """The `Model` that `train` returns, with its scores and the recipe that built it."""

    def __init__(self, artifact: Artifact, store: Store, recipe: Path) -> None:
        super().__init__(ModelHandle(artifact.ref, store))
        record = checked_record(artifact)
        self.ref, self.path, self.recipe = artifact.ref, artifact.folder, recipe.absolute()
        self.metrics: dict[str, Any] = record["metrics"]
        self.verdict = verdict(artifact.ref, record)


@dataclass(frozen=True)
class Share:
    """The prevalence of one label in one group, from 0 to 100, with its 95% confidence interval."""

    group: str
    label: str
    share: float
    low: float
    high: float
    texts: int
    labelled: int


@dataclass(frozen=True)
class Suggestion:
    """A text that is worth labelling."""

    id: str | None
    text: str
    context: str | None = None
    author: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class LabelIssue:
    """A labelled text of the model's dataset for which it finds another label far likelier."""

    id: str | None
    text: str
    label: str
    predicted: str


@dataclass(frozen=True)
class Suggestions:
    """One round of active learning."""

    texts: list[Suggestion]
    label_issues: list[LabelIssue]
    round: int
    labels: list[str]  # those of the model, to choose from

    def rows(self) -> list[dict[str, str | None]]:
        """Return the rows of the sheet to fill in, which `train` can read back."""
        carried = [field for field in CARRIED_FIELDS if any(getattr(each, field) for each in self.texts)]
        return [
            {"id": each.id, "text": each.text, "label": None}
            | {field: getattr(each, field) for field in carried}
            | {"suggested_round": str(self.round)}
            for each in self.texts
        ]


def train(
    files: Files,
    *,
    name: str,
    task: TaskName = SINGLE_LABEL,
    phrases: Mapping[str, str | Sequence[str]] | None = None,
    group_by: str | None = None,
    encoder: ModelLike = DEFAULT_ENCODER,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> TrainedModel:
    """Train a classifier on the labelled rows of a sheet, and cross-validate it.

    It writes the recipe `NAME.yaml` in the current folder, whatever the store, and runs it. A later call replaces that
    file unless it has been edited. `phrases` maps labels to typical texts. `group_by` names a column whose values never
    span two folds.
    """
    from ...labelling.recipe import build_recipe, is_unedited, stage_kinds
    from ..run.plan import Plan
    from ..run.recipe import Recipe
    from ..run.runner import run_plan

    paths, layout, opened = as_paths(files), make_layout(**reader), open_store(store)
    require_choice("task", task, TASKS)
    _require_free_name(name, stage_kinds(name), opened)
    recipe = checked_output(f"{name}.yaml", force, ["yaml"], paths, is_unedited)
    typical, group_by = _checked_phrases(phrases or {}), str(group_by) if group_by else None
    text = build_recipe(name, paths, layout, task, model_name(encoder, opened), typical, group_by)
    with recipe.open() as file:
        file.write(text)
    say(f"Wrote {recipe.path}.")
    return TrainedModel(run_plan(Plan(Recipe(recipe.path), opened))[name], opened, recipe.path)


def shares(
    model: ModelLike,
    files: Files,
    *,
    by: str | None = None,
    labelled: PathLike | None = None,
    output: PathLike | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> list[Share]:
    """Estimate the prevalence of each label among the texts, corrected for the model's mistakes.

    `by` adds groups: a column's heading, or "day", "week", "month" or "file". `labelled` is a file of rows labelled at
    random, to use in place of the model's own. `output` is a sheet or a chart to write as well.
    """
    from ...labelling.prevalence import estimate_prevalence, usable_labels

    paths, label_paths, layout = as_paths(files), as_paths(labelled, optional=True), make_layout(**reader)
    inputs = [*paths, *label_paths, *model_files(model)]
    target = checked_output(output, force, [*SHEET_WRITERS, *CHART_SUFFIXES, "jsonl"], inputs) if output else None
    by = str(by) if by else None
    records = read_texts(paths, grouping_layout(layout, by))
    groups = group_names(records, by, layout) if by else None
    handle = resolve_model(model, store)
    sample = validation = handle.validation_set("shares", records)
    classifier = handle.classifier
    if label_paths:
        # The labels may come in a sheet from `suggest`, whose headings are not the file's.
        layout = replace(layout, or_usual=True).only(*grouping_layout(layout).wanted, "label")
        rows = [record for record in read_texts(label_paths, layout) if record.label]
        require_contexts(classifier, rows)
        sample = validation.with_records(classifier, rows)
    sample = usable_labels(sample, str(labelled or handle.label))
    with reporting_truncation(classifier, "texts"):
        probabilities = validation.out_of_sample_proba(classifier, records)
    estimates = estimate_prevalence(records, probabilities, sample, groups)
    table = []
    for group in estimates:
        for label, *figures in zip(classifier.labels, *group.prevalence, strict=True):
            share, low, high = (round(100 * float(figure), 2) for figure in figures)
            table.append(Share(group.name, label, share, low, high, group.texts, group.labelled))
    if target and target.suffix in CHART_SUFFIXES:
        from ...labelling.chart import write_chart

        write_chart(estimates, classifier.labels, target, over_time=by in PERIODS)
    elif target:
        _write_rows(list(map(asdict, table)), target)
    return table


def suggest(
    model: ModelLike,
    files: Files,
    *,
    n: int = 50,
    output: PathLike | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> Suggestions:
    """Pick the `n` texts most worth labelling next, by uncertainty sampling, and find the labels that look wrong.

    `output` is a sheet to write them to, for filling in and passing to `train`.
    """
    from ...labelling.active_learning import find_label_issues, next_round, query, unlabelled_pool

    paths, layout = as_paths(files), make_layout(**reader)
    require_count("n", n, minimum=0)
    target = checked_output(output, force, [*SHEET_WRITERS, "jsonl"], [*paths, *model_files(model)]) if output else None
    records = read_texts(paths, layout.only("id", "text", "label", *CARRIED_FIELDS))
    handle = resolve_model(model, store)
    validation = handle.validation_set("suggest", records)
    chosen = query(handle.classifier, unlabelled_pool(records, validation), n) if n else []
    if 0 < len(chosen) < n:
        warn(f"only {len(chosen):,} different texts are left to label.")
    texts = [Suggestion(each.id, each.text or "", each.context, each.author, each.group) for each in chosen]
    issues = []
    for row in find_label_issues(validation.probabilities, validation.targets)[:MAX_LABEL_ISSUES]:
        record, predicted = validation.records[row], validation.labels[validation.probabilities[row].argmax()]
        issues.append(LabelIssue(record.id, record.text or "", record.label, predicted))
    suggestions = Suggestions(texts, issues, next_round(validation), list(validation.labels))
    if target and texts:
        _write_rows(suggestions.rows(), target)
    return suggestions


def _require_free_name(name: str, kinds: dict[str, str], store: Store) -> None:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise UserError(f"--name {name}: use only letters, digits, '-' and '_'.")
    for stage, kind in kinds.items():
        if (found := store.current(stage)) and found.record["kind"] != kind:
            raise UserError(f"--name {name}: {found.ref} is something else ({found.record['kind']}). Choose another.")


def _checked_phrases(phrases: Mapping[str, str | Sequence[str]]) -> dict[str, list[str]]:
    if isinstance(phrases, Mapping):
        lists = {str(label): as_list(texts) for label, texts in phrases.items()}
        if all(texts and all(isinstance(text, str) and text.strip() for text in texts) for texts in lists.values()):
            return {label: list(map(str, texts)) for label, texts in lists.items()}  # YAML cannot hold numpy's strings
    raise UserError("phrases must map each label to a text or a list of texts, as in {'queja': 'Qué mal servicio'}.")


def _write_rows(rows: list[dict[str, Any]], output: Output) -> None:
    """Write a sheet if the file's suffix names one, and otherwise JSON lines."""
    if write := SHEET_WRITERS.get(output.suffix):
        write(Sheet.from_dicts(rows), output)
    else:
        write_lines([list(map(json_line, rows))], output)
