"""The dataset stage: labelled texts, or documents with summaries, to train, dev and test splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..core.arrow import BATCH_ROWS, save
from ..core.errors import UserError
from ..core.files import write_json
from ..core.keyed import keyed
from ..core.progress import say
from ..core.stage import Context, Metrics
from ..scoring.agreement import agreement
from ..tasks import SINGLE_LABEL, TASKS
from ..tasks.task import Task
from .copies import copies_in, groups_of, several_authors
from .gold import Gold
from .minhash import hashed, text_keys
from .readers import Record
from .readers.record import author_name
from .settings import WHOLE_SPLIT, DatasetSettings

TARGET_TEXTS = 20_000  # beyond which `like` learns from a sample


class Row(NamedTuple):
    record: Record
    variant: str


def run(settings: DatasetSettings, context: Context) -> Metrics:
    layout = settings.layout()
    gold = Gold(map(Path, settings.gold), layout.only(*layout.wanted, "author", "group", "round"))
    splits = {name: _read(getattr(settings, name), gold) for name in ("train", "dev", "test")}
    gold.require_used()
    if not splits["train"]:
        raise UserError("train lists no file.")
    target = "summary" if any(record.summary for record, _ in splits["train"]) else "label"
    for record in (record for rows in splits.values() for record, _ in rows if record.author):
        record.author = author_name(record.author)
    _join_suggested([record for record, _ in splits["train"] + splits["dev"]])
    task, agreements = TASKS[settings.task].task, {}
    if target == "label":
        task.read([record for rows in splits.values() for record, _ in rows])
        agreements = {name: _settle_votes(rows, f"{context.name}: {name}") for name, rows in splits.items()}
    if settings.unlabelled == "skip" and any(_has(record, target) for record, _ in splits["train"]):
        splits = {name: _labelled(rows, name, target, context) for name, rows in splits.items()}
    _require_targets(splits, target)
    read = len(splits["train"])
    splits["train"] = _without_copies(splits, target, context)
    copies = read - len(splits["train"])
    if target == "label":
        task.check({name: [record for record, _ in rows] for name, rows in splits.items()})
    if settings.like:
        splits["train"] = _most_alike(splits["train"], task, settings)
    if not splits["dev"]:
        splits["train"], splits["dev"] = _hold_out(splits["train"], task, settings.dev_share, settings.seed)
    for name, most in settings.max_rows.items():
        splits[name] = _sample(splits[name], most, settings.seed)
    splits = {name: rows for name, rows in splits.items() if rows}
    if settings.context and not any(record.context for record, _ in splits["train"]):
        raise UserError("context: no row of train has a second text. Name its column topic, context or parent.")
    _save(splits, target, settings, context.output)
    metrics = {name: _counts(rows, task if target == "label" else None) for name, rows in splits.items()}
    for name in (name for name in splits if agreements.get(name)):
        metrics[name][WHOLE_SPLIT]["agreement"] = agreements[name]
    if copies:
        metrics["train"][WHOLE_SPLIT]["copies_dropped"] = copies
    return metrics


def _save(splits: dict[str, list[Row]], target: str, settings: DatasetSettings, folder: Path) -> None:
    records = [record for rows in splits.values() for record, _ in rows]
    voted = any(len(record.votes or []) > 1 for record in records)
    fields = ("id", "text", target, *["context"] * settings.context, *["votes"] * voted)
    origins = _origins(records) if target == "label" else {}
    types = {field: pa.infer_type([getattr(each, field) for each in records]) for field in {target, "votes"}}
    for name, rows in splits.items():
        columns = {field: [getattr(record, field) for record, _ in rows] for field in fields}
        columns["variant"] = [variant for _, variant in rows]
        columns |= {field: [next(values) for _ in rows] for field, values in origins.items()}
        schema = pa.schema({field: types.get(field, pa.string()) for field in columns})
        save(pa.table(columns, schema=schema).to_batches(BATCH_ROWS), schema, folder / name)
    named = {"task": settings.task} if settings.task != SINGLE_LABEL else {}
    write_json(folder / "dataset_dict.json", {"splits": list(splits)} | named)


def _read(files: dict[str, list[str]], gold: Gold) -> list[Row]:
    rows = []
    # Sorted, because the fingerprint does not see the order of a mapping.
    for variant, paths in sorted(files.items()):
        records = [record for path in paths for record in gold.texts(Path(path))]
        if paths and not records:
            raise UserError(f"{paths[0]} holds no records.")
        rows += [Row(record, variant) for record in records]
    return rows


def _has(record: Record, target: str) -> bool:
    return getattr(record, target) is not None


def _settle_votes(rows: list[Row], title: str) -> Metrics | None:
    """Takes out the rows whose votes tie, and returns how far the annotators agree."""
    if figures := agreement(record.votes or [] for record, _ in rows):
        settled = [row for row in rows if row.record.label is not None or not row.record.votes]
        figures["ties"], rows[:] = len(rows) - len(settled), settled
        say(
            f"{title}: two annotators agree {figures['pairwise']:.0f}% of the time, and Krippendorff's alpha is "
            f"{figures['alpha']:.0f} of 100."
            + f" Texts left out since their votes tie: {figures['ties']:,}."
            * bool(figures["ties"])
        )
    return figures


def _labelled(rows: list[Row], name: str, target: str, context: Context) -> list[Row]:
    """A test variant without any labels stays, to get predictions."""
    scored = {variant for record, variant in rows if name != "test" or _has(record, target)}
    kept = [row for row in rows if _has(row.record, target) or row.variant not in scored]
    if skipped := len(rows) - len(kept):
        say(f"{context.name}: {name} has {len(kept):,} rows with a {target}, and {skipped:,} without.")
    return kept


def _require_targets(splits: dict[str, list[Row]], target: str) -> None:
    if not splits["train"]:
        raise UserError("The annotators' votes tie on every row of train. Are those columns of the same question?")
    if not any(_has(record, target) for record, _ in splits["train"]):
        raise UserError(
            f"{splits['train'][0].record.place}: no row of train has a label or a summary. Name its column under "
            "columns, or list a file of labels under gold. If there is a column of 0 or 1 for each label, "
            "set task: multi-label and list them under label_columns."
        )
    scored_variants = {variant for record, variant in splits["test"] if _has(record, target)}
    for name, rows in splits.items():
        for record, variant in rows:
            if _has(record, target):
                continue
            if name != "test":
                raise UserError(
                    f"{record.place}: this {name} row has no {target}. Add it, remove the row, or set unlabelled: skip."
                )
            if variant in scored_variants:
                raise UserError(
                    f"{record.place}: this test row has no {target}, though others of its variant do. "
                    "Complete them, set unlabelled: skip, or list the files without any under a variant of their own."
                )


def _texts(rows: list[Row]) -> list[str]:
    return [record.text or "" for record, _ in rows]


def _without_copies(splits: dict[str, list[Row]], target: str, context: Context) -> list[Row]:
    """The rows of train, less those that would let a model learn a text that it is scored on."""
    train, scored = splits["train"], [row for row in splits["dev"] + splits["test"] if _has(row.record, target)]
    kept = list(compress(train, ~copies_in(_texts(train), _texts(scored))))
    if not kept:
        raise UserError(
            f"Every text of train is also in dev or test, starting with {train[0].record.place}, so nothing is left "
            "to learn. List other files there, or leave dev out to have a part of train held out."
        )
    if dropped := len(train) - len(kept):
        say(f"{context.name}: {dropped:,} of {len(train):,} rows leave train, as copies or near copies of dev or test.")
    return kept


def _join_suggested(records: list[Record]) -> None:
    """A text from `suggest` is also in the first sheet, which knows its group and may have been given its label too."""
    if not any(record.round for record in records):
        return
    copies = defaultdict(list)
    for key, record in zip(text_keys([record.text or "" for record in records]), records, strict=True):
        copies[key].append(record)
    for same in copies.values():
        if chosen := next((record for record in same if record.round), None):
            chosen.group = next((record.group for record in (chosen, *same) if record.group), None)
            for record in same:
                record.round = record.round or chosen.round


def _origins(records: list[Record]) -> dict[str, Iterator[str | None]]:
    """What ties rows together, where the files say. Names are hashed, since only their sameness matters."""
    fields = {"author": "author", "topic": "context", "group": "group"}
    names = {column: hashed([getattr(record, field) for record in records]) for column, field in fields.items()}
    columns = {column: values.cast(pa.string()).to_pylist() for column, values in names.items()}
    columns["round"] = [record.round for record in records]
    return {column: iter(values) for column, values in columns.items() if any(values)}


def _most_alike(rows: list[Row], task: type[Task], settings: DatasetSettings) -> list[Row]:
    """After Ma et al. (2019), but within each label, so that the labels keep their shares."""
    from ..scoring.resemblance import FOLDS, resemblance, sampled

    files = Gold(layout=replace(settings.layout().only("text"), or_usual=True))
    target = [record.text or "" for path in settings.like for record in files.texts(Path(path))]
    if min(len(rows), len(target)) < FOLDS:
        raise UserError(f"like: it takes at least {FOLDS} texts there, and as many in train, to tell what is alike.")
    target = sampled(target, TARGET_TEXTS, settings.seed)
    by_label, strata = defaultdict(list), task.strata([record.label for record, _ in rows])
    for index in np.argsort(-resemblance(_texts(rows), target)[0], kind="stable"):
        by_label[strata[index]].append(index)
    kept = (index for members in by_label.values() for index in members[: ceil(settings.like_share * len(members))])
    return [rows[index] for index in sorted(kept)]


def _hold_out(rows: list[Row], task: type[Task], share: float, seed: int) -> tuple[list[Row], list[Row]]:
    """Stratified by variant and label. Copies, near copies and one author's rows stay on one side."""
    authors = several_authors([record.author for record, _ in rows])
    groups, kinds = groups_of(_texts(rows), *authors), task.strata([record.label for record, _ in rows])
    all_chosen = all(record.round for record, _ in rows)
    strata: dict[int, Counter] = defaultdict(Counter)  # the rows of each group, with the groups in a random order
    for index in np.argsort(keyed(seed, np.arange(len(rows)))).tolist():
        if all_chosen or not rows[index].record.round:  # what `suggest` chose is no fair test
            strata[int(groups[index])][rows[index].variant, kinds[index]] += 1
    if not (held := _held_groups(strata, share)):
        problem = "no label has two rows that are not copies or near copies"
        if authors:
            problem += ", by different authors. To score on authors that the model knows, set columns: {author: }"
        raise UserError(f"Train is too small to hold out a dev split: {problem}.")
    in_dev = np.isin(groups, list(held))
    return list(compress(rows, ~in_dev)), list(compress(rows, in_dev))


def _held_groups(strata: dict[int, Counter], share: float) -> set[int]:
    """Whole groups that come close to `share` of each stratum, and leave train some rows of every one."""
    sizes, taken, held = Counter(), Counter(), set()
    for counts in strata.values():
        sizes.update(counts)
    wanted = {stratum: max(1, round(share * size)) for stratum, size in sizes.items()}

    def take(group: int) -> None:
        if all(taken[stratum] + count < sizes[stratum] for stratum, count in strata[group].items()):
            held.add(group)
            taken.update(strata[group])

    for group, counts in strata.items():
        gaps = [(wanted[stratum] - taken[stratum], count) for stratum, count in counts.items()]
        if sum(abs(gap - count) - abs(gap) for gap, count in gaps) < 0:
            take(group)
    # Where every group is far too large, the smallest must do.
    for group in sorted(strata, key=lambda group: strata[group].total()):
        if not any(taken[stratum] for stratum in strata[group]):
            take(group)
    return held


def _sample(rows: list[Row], most: int, seed: int) -> list[Row]:
    return [rows[index] for index in np.sort(np.argsort(keyed(seed + 1, np.arange(len(rows))))[:most])]


def _counts(rows: list[Row], task: type[Task] | None) -> Metrics:
    def names(members: list[Row]) -> Iterator[str]:
        return (name for record, _ in members if task and record.label for name in task.names_in(record.label))

    variants = {WHOLE_SPLIT: rows} | {
        variant: [row for row in rows if row.variant == variant] for variant in sorted({row.variant for row in rows})
    }
    return {
        variant: {
            "rows": len(members),
            "labels": dict(sorted(Counter(names(members)).items())),
        }
        for variant, members in variants.items()
    }
