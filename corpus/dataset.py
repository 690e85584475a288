"""The dataset stage, which reads labelled texts, or documents with summaries, into train, dev and test splits."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path

import pyarrow as pa

from ..core.arrow import ArrowShards, save_dataset_dict
from ..core.errors import UserError
from ..core.progress import say
from ..core.stage import Context, Metrics
from ..scoring.agreement import annotator_agreement
from ..tasks import SINGLE_LABEL, TASKS
from ..tasks.task import Task
from .copies import has_duplicate_in
from .gold import GoldReader
from .labels import merge_annotators, parse_labels, validate_labels
from .minhash import hash_strings, text_keys
from .readers import Record
from .readers.record import normalize_author, texts_of
from .settings import GROUP_FIELDS, SUBMITTED_TASKS, WHOLE_SPLIT, DatasetSettings
from .splitting import hold_out, most_similar_rows, sample_rows
from .submission import SubmissionLayout

Split = list[Record]


def run(settings: DatasetSettings, context: Context) -> Metrics:
    splits, task = _read_splits(settings), TASKS[settings.task].task
    target = "summary" if any(record.summary for record in splits["train"]) else "label"
    agreements = {}
    if target == "label":
        if settings.blank == "unlabelled":
            unlabel_blank_rows(list(chain(*splits.values())))
        parse_labels(settings.task, list(chain(*splits.values())))
        splits = {name: merge_annotators(settings.task, split) for name, split in splits.items()}
        agreements = {name: _drop_ties(split, f"{context.name}: {name}") for name, split in splits.items()}
    if settings.unlabelled == "skip" and any(_has(record, target) for record in splits["train"]):
        splits = {name: _drop_unlabelled(split, name, target, context) for name, split in splits.items()}
    _require_targets(splits, target)
    rows_read = len(splits["train"])
    splits["train"] = _drop_leaked(splits, target, context)
    copies_dropped = rows_read - len(splits["train"])
    if target == "label":
        validate_labels(settings.task, splits)
    splits = _select_rows(splits, task, settings)
    if settings.context and not any(record.context for record in splits["train"]):
        raise UserError("context: no row of train has a second text. Name its column topic, context or parent.")
    save_dataset_dict(_tables(splits, target, settings.context), context.output)
    if "test" in splits and target == "label" and settings.task in SUBMITTED_TASKS:
        SubmissionLayout.for_dataset(settings, splits["test"]).save(context.output)

    metrics = {name: _counts(split, task if target == "label" else None) for name, split in splits.items()}
    for name in splits:
        if agreements.get(name):
            metrics[name][WHOLE_SPLIT]["agreement"] = agreements[name]
    if copies_dropped:
        metrics["train"][WHOLE_SPLIT]["copies_dropped"] = copies_dropped
    return metrics


def unlabel_blank_rows(records: list[Record]) -> int:
    """Mark as unlabelled the rows whose raw label cells are all blank, unless they are annotated. Return how many."""
    cells = ((row, row.label.values() if isinstance(row.label, dict) else [row.label]) for row in records)
    blank = [row for row, values in cells if not row.annotated and all(value in (None, "") for value in values)]
    for row in blank:
        row.label = None
    return len(blank)


def stored_task(folder: str | Path) -> str:
    """Return the task of a saved dataset, which the type of its labels shows. It does not import `datasets`."""
    schema = ArrowShards(Path(folder, "train")).schema
    if "label" not in schema.names:
        return SINGLE_LABEL
    return next(name for name, task in TASKS.items() if str(schema.field("label").type).startswith(task.arrow_type))


def _has(record: Record, target: str) -> bool:
    return getattr(record, target) is not None


def _read_splits(settings: DatasetSettings) -> dict[str, Split]:
    layout = settings.layout()
    reader = GoldReader(map(Path, settings.gold), layout.only(*layout.wanted, "author", "group", "round"))
    splits: dict[str, Split] = {"train": [], "dev": [], "test": []}
    for name, split in splits.items():
        # The variants are sorted, because the stage's fingerprint ignores the order of a mapping.
        for variant, paths in sorted(getattr(settings, name).items()):
            records = reader.all_texts(map(Path, paths))
            if paths and not records:
                raise UserError(f"{paths[0]} holds no records.")
            split.extend(replace(record, variant=variant, author=normalize_author(record.author)) for record in records)
    reader.require_used()
    if not splits["train"]:
        raise UserError("train lists no file.")
    _link_suggested(splits["train"] + splits["dev"])
    return splits


def _link_suggested(records: list[Record]) -> None:
    """Link each text that `suggest` chose with its copy in the original sheet.

    The suggested row takes the copy's group. The copy may have been labelled too, so it takes the round.
    """
    if not any(record.round for record in records):
        return
    by_text = defaultdict(list)
    for key, record in zip(text_keys(texts_of(records)), records, strict=True):
        by_text[key].append(record)
    for copies in by_text.values():
        if suggested := next((record for record in copies if record.round), None):
            suggested.group = next((record.group for record in (suggested, *copies) if record.group), None)
            for record in copies:
                record.round = record.round or suggested.round


def _drop_ties(split: Split, title: str) -> Metrics | None:
    """Remove the rows whose votes tie from `split`, and return the inter-annotator agreement."""
    if not (agreement := annotator_agreement(record.votes or [] for record in split)):
        return None
    kept = [record for record in split if record.label is not None or not record.votes]
    agreement["ties"] = len(split) - len(kept)
    split[:] = kept
    message = (
        f"{title}: two annotators agree {agreement['pairwise']:.0f}% of the time, and Krippendorff's alpha is "
        f"{agreement['alpha']:.0f} of 100."
    )
    if agreement["ties"]:
        message += f" Texts left out since their votes tie: {agreement['ties']:,}."
    say(message)
    return agreement


def _drop_unlabelled(split: Split, name: str, target: str, context: Context) -> Split:
    """Return the rows that have a target. A test variant without any is kept whole, to get predictions."""
    scored_variants = {record.variant for record in split if name != "test" or _has(record, target)}
    kept = [record for record in split if _has(record, target) or record.variant not in scored_variants]
    if skipped := len(split) - len(kept):
        say(f"{context.name}: {name} has {len(kept):,} rows with a {target}, and {skipped:,} without.")
    return kept


def _require_targets(splits: dict[str, Split], target: str) -> None:
    if not splits["train"]:
        raise UserError("The annotators' votes tie on every row of train. Are those columns of the same question?")
    if not any(_has(record, target) for record in splits["train"]):
        raise UserError(
            f"{splits['train'][0].place}: no row of train has a label or a summary. Name its column under "
            "columns, or list a file of labels under gold. If there is a column of 0 or 1 for each label, "
            "set task: multi-label and list them under label_columns."
        )
    scored_variants = {record.variant for record in splits["test"] if _has(record, target)}
    for name, split in splits.items():
        for record in split:
            if _has(record, target):
                continue
            if name != "test":
                raise UserError(
                    f"{record.place}: this {name} row has no {target}. Add it, remove the row, or set unlabelled: skip."
                )
            if record.variant in scored_variants:
                raise UserError(
                    f"{record.place}: this test row has no {target}, though others of its variant do. "
                    "Complete them, set unlabelled: skip, or list the files without any under a variant of their own."
                )


def _drop_leaked(splits: dict[str, Split], target: str, context: Context) -> Split:
    """Return train without its duplicates and near duplicates of the texts that a model is scored on."""
    train, scored = splits["train"], [row for row in splits["dev"] + splits["test"] if _has(row, target)]
    kept = list(compress(train, ~has_duplicate_in(texts_of(train), texts_of(scored))))
    if not kept:
        raise UserError(
            f"Every text of train is also in dev or test, starting with {train[0].place}, so nothing is left "
            "to learn. List other files there, or leave dev out to have a part of train held out."
        )
    if dropped := len(train) - len(kept):
        say(f"{context.name}: {dropped:,} of {len(train):,} rows leave train, as copies or near copies of dev or test.")
    return kept


def _select_rows(splits: dict[str, Split], task: type[Task], settings: DatasetSettings) -> dict[str, Split]:
    """Apply `like`, hold out a dev split if there is none, and apply `max_rows`. Empty splits are left out."""
    train, dev = splits["train"], splits["dev"]
    if settings.like:
        reader = GoldReader(layout=replace(settings.layout().only("text"), or_usual=True))
        target_texts = texts_of(reader.all_texts(map(Path, settings.like)))
        strata = task.strata([record.label for record in train])
        kept = most_similar_rows(texts_of(train), strata, target_texts, settings.like_share, settings.seed)
        train = [train[row] for row in kept]
    if not dev:
        label_strata = task.strata([record.label for record in train])
        strata = [(row.variant, stratum) for row, stratum in zip(train, label_strata, strict=True)]
        in_dev = hold_out(train, strata, settings.dev_share, settings.seed)
        train, dev = list(compress(train, ~in_dev)), list(compress(train, in_dev))
    splits = splits | {"train": train, "dev": dev}
    for name, size in settings.max_rows.items():
        splits[name] = [splits[name][row] for row in sample_rows(len(splits[name]), size, settings.seed)]
    return {name: split for name, split in splits.items() if split}


def _tables(splits: dict[str, Split], target: str, with_context: bool) -> dict[str, pa.Table]:
    """Return the columns of each split. They are built for all the splits together, so that all have one schema."""
    records = list(chain(*splits.values()))

    def column(field: str) -> list:
        return [getattr(record, field) for record in records]

    columns = {field: pa.array(column(field), pa.string()) for field in ("id", "text")}
    columns[target] = pa.array(column(target))
    if with_context:
        columns["context"] = pa.array(column("context"), pa.string())
    if any(len(record.votes or []) > 1 for record in records):
        columns["votes"] = pa.array(column("votes"))
    columns["variant"] = pa.array(column("variant"), pa.string())
    if target == "label":
        # Names are hashed: grouping needs only to know which rows share one, and an author's is personal.
        optional = {name: hash_strings(column(field)).cast(pa.string()) for name, field in GROUP_FIELDS.items()}
        optional["round"] = pa.array(column("round"), pa.string())
        columns |= {name: values for name, values in optional.items() if values.null_count < len(values)}
    table, tables, start = pa.table(columns), {}, 0
    for name, split in splits.items():
        # `take` copies the rows. A slice could be written with bytes of the next split as its padding.
        tables[name] = table.take(list(range(start, start + len(split))))
        start += len(split)
    return tables


def _counts(split: Split, task: type[Task] | None) -> Metrics:
    """Count the rows and the labels of the whole split and of each variant."""
    by_variant = {WHOLE_SPLIT: split}
    for name in sorted({record.variant for record in split}):
        by_variant[name] = [record for record in split if record.variant == name]
    counts = {}
    for name, records in by_variant.items():
        labels = Counter(label for record in records if task and record.label for label in task.names_in(record.label))
        counts[name] = {"rows": len(records), "labels": dict(sorted(labels.items()))}
    return counts
