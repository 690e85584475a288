"""From a sheet to a model: `sample` and `suggest` pick the rows to label, and `train` learns from them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from ...core.errors import Failure, UserError
from ...core.files import discard
from ...core.locks import Busy, locked
from ...core.markup import html_page
from ...core.progress import say, warn
from ...corpus.sheets.tables import SUFFIXES, write_table
from ...corpus.streams import read_texts
from ...labelling.groups import group_names, grouping_layout, numbered_groups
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
from .frames import Frame, as_files, is_frame, naming_frames, save_frame
from .handle import ModelHandle
from .models import Model, ModelLike, model_files, model_name, resolve_model

DEFAULT_ENCODER = "hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FRAMES = ".frames"  # in the store, the labelled rows of the data frames that recipes read
MAX_LABEL_ISSUES = 10
CARRIED_FIELDS = ("context", "author", "group")  # training may need them, so a suggestion keeps them


class TrainedModel(Model):
    """The `Model` that `train` returns, with its scores, the recipe that built it, and a verdict on it."""

    def __init__(self, artifact: Artifact, store: Store, recipe: Path, unlabelled: int) -> None:
        from ...labelling.verdict import beats_the_baseline, compare_versions, more_labels_would_help, verdict

        super().__init__(handle := ModelHandle(artifact.ref, store))
        record = checked_record(artifact)
        self.ref, self.path, self.recipe = artifact.ref, artifact.folder, recipe.absolute()
        self.unlabelled = unlabelled  # the rows of its files that have no label
        self.metrics: dict[str, Any] = record["metrics"]
        self.ready = beats_the_baseline(self.metrics, handle.held_out)
        self.needs_labels = not self.ready or more_labels_would_help(self.metrics)
        lines = verdict(artifact.ref, record, self.ready)
        if earlier := [each.ref for each in store.versions(artifact.name) if each.version < artifact.version]:
            try:
                old = ModelHandle(earlier[-1], store, quiet=True).held_out
                lines.append(compare_versions(handle.held_out, old, earlier[-1]))
            except Failure as error:
                lines.append(f"It cannot be compared with the last version. {error}")
        self.verdict = "\n".join(lines)

    def _repr_html_(self) -> str:
        return html_page([], self.verdict.splitlines())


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
        """Return the rows to fill in, under the fields' own names, which `train` can read back."""
        carried = [field for field in CARRIED_FIELDS if any(getattr(each, field) for each in self.texts)]
        return [
            {"id": each.id, "text": each.text, "label": None}
            | {field: getattr(each, field) for field in carried}
            | {"suggested_round": str(self.round)}
            for each in self.texts
        ]

    def _repr_html_(self) -> str:
        issues = (f"Labelled {each.label}, but predicted {each.predicted}: {each.text}" for each in self.label_issues)
        return html_page([("id", "text"), *((each.id, each.text) for each in self.texts)], issues)


def sample(
    files: Files | Frame,
    *,
    n: int = 150,
    by: str | None = None,
    labels: Sequence[str] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    force: bool = False,
    **reader: Unpack[ReaderOptions],
) -> list[dict[str, Any]] | Any:
    """Draw `n` texts at random, and return their rows with a column for the label. `output` is a sheet to write.

    With `by`, as in `shares`, each group gets its proportion of them. A workbook offers `labels` in a drop-down, or by
    default those that the file has. With the same `seed`, a larger sample begins with the smaller one.
    """
    from ...labelling.sampling import draw_sample, label_column, labels_in_use, sheet_to_label

    require_count("n", n)
    require_count("seed", seed, minimum=0)
    layout, by = make_layout(**reader), str(by) if by else None
    with as_files(files, layout) as (paths, frame):
        target = checked_output(output, force, SUFFIXES, paths) if output else None
        records = read_texts(paths, replace(grouping_layout(layout, by), keeps_cells=True))
        _, groups = numbered_groups(group_names(records, by, layout) if by else [None] * len(records))
        chosen = [records[row] for row in draw_sample(groups, n, seed)]
        if len(chosen) < n:
            warn(f"there are only {len(chosen):,} texts, so all are taken.")
        table = sheet_to_label(chosen, layout, list(map(str, as_list(labels))) or labels_in_use(records, layout))
        if target:
            write_table(table, target, paths[0], layout)
    if not frame:
        return table.rows
    column = label_column(frame.headings, layout)
    return frame.take(chosen, {} if column in frame.headings else {column: None})


def train(
    files: Files | Frame | Sequence[PathLike | Frame],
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
    """Train a classifier on the labelled rows of sheets or data frames, and cross-validate it.

    It writes the recipe `NAME.yaml` in the current folder, whatever the store, and runs it. A later call replaces that
    file unless it has been edited. `phrases` maps labels to typical texts. `group_by` names a column whose values never
    span two folds.
    """
    from ...labelling.recipe import build_recipe, is_unedited, stage_kinds
    from ..run.plan import Plan
    from ..run.recipe import Recipe
    from ..run.runner import run_plan

    layout, opened = make_layout(**reader), open_store(store)
    require_choice("task", task, TASKS)
    _require_free_name(name, stage_kinds(name), opened)
    sources: list[Any] = [files] if is_frame(files) or isinstance(files, Mapping) else as_list(files)
    frames = {id(each): save_frame(each, layout, opened.root / FRAMES, True) for each in sources if is_frame(each)}
    paths = as_paths([frames[id(each)].path if id(each) in frames else each for each in sources])
    recipe = checked_output(f"{name}.yaml", force, ["yaml"], paths, is_unedited)
    typical, group_by = _checked_phrases(phrases or {}), str(group_by) if group_by else None
    with naming_frames(list(frames.values())), _refusing_cleanly(name, opened):
        text, unlabelled = build_recipe(name, paths, layout, task, model_name(encoder, opened), typical, group_by)
        with recipe.open() as file:
            file.write(text)
        say(f"Wrote {recipe.path}.")
        artifact = run_plan(Plan(Recipe(recipe.path), opened))[name]
    return TrainedModel(artifact, opened, recipe.path, unlabelled)


def suggest(
    model: ModelLike,
    files: Files | Frame,
    *,
    n: int = 50,
    output: PathLike | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> Suggestions | Any:
    """Pick the `n` texts most worth labelling next, by uncertainty sampling, and find the labels that look wrong.

    `output` is a sheet to write them to, for filling in and passing to `train`. A data frame gives those of its rows.
    """
    from ...labelling.active_learning import next_round, query, unlabelled_pool
    from ...labelling.sampling import ROUND_COLUMN, label_column, sheet_to_label
    from ...labelling.validation import read_with_labels

    layout = make_layout(**reader)
    require_count("n", n, minimum=0)
    with as_files(files, layout) as (paths, frame):
        target = checked_output(output, force, SUFFIXES, [*paths, *model_files(model)]) if output else None
        handle = resolve_model(model, store)
        task = handle.cached_classifier.task
        records = read_with_labels(paths, replace(layout, keeps_cells=True), task.name, task)
        validation = handle.validation_set("suggest", records)
        chosen, round = (
            query(handle.cached_classifier, unlabelled_pool(records, validation), n) if n else [],
            next_round(validation),
        )
        if 0 < len(chosen) < n:
            warn(f"only {len(chosen):,} different texts are left to label.")
        if target and chosen:
            write_table(sheet_to_label(chosen, layout, task.names, round), target, paths[0], layout)
    if issues := _label_issues(handle):
        say("These labels are worth a second look, though it may well be the model that is wrong:")
    for issue in issues:
        place = f" (id {issue.id})" if issue.id else ""
        say(f"  labelled {issue.label}, predicted {issue.predicted}{place}: {' '.join(issue.text.split())[:200]}")
    if frame:
        column = label_column(frame.headings, layout)
        is_blank = column in frame.headings and all(record.label is None for record in chosen)
        return frame.take(chosen, ({} if is_blank else {column: None}) | {ROUND_COLUMN: str(round)})
    texts = [Suggestion(each.id, each.text or "", each.context, each.author, each.group) for each in chosen]
    return Suggestions(texts, issues, round, list(task.names))


def _label_issues(model: ModelHandle) -> list[LabelIssue]:
    from ...labelling.active_learning import find_label_issues

    rows = model.held_out
    found = find_label_issues(rows.probabilities, rows.targets) if model.task == SINGLE_LABEL else []
    pairs = ((rows.records[row], rows.predictions[row]) for row in found[:MAX_LABEL_ISSUES])
    return [LabelIssue(record.id, record.text or "", record.label, predicted) for record, predicted in pairs]


@contextmanager
def _refusing_cleanly(name: str, store: Store) -> Iterator[None]:
    """Make a refusal name train's option in place of a recipe's key, and leave no unfinished dataset behind."""
    try:
        yield
    except UserError as error:
        for work in store.unfinished(f"{name}-data"):
            with suppress(Busy), locked(work.lock_file):
                discard(work.folder)
        message = re.sub(r"(set )?task: (?=[a-z])", lambda key: "give --task " if key[1] else "--task ", str(error))
        raise type(error)(message) from None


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
