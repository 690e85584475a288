"""The dataset stage: labelled texts, or documents with summaries, to train, dev and test splits."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..core.arrow import BATCH_ROWS, save
from ..core.errors import UserError
from ..core.files import write_json
from ..core.keyed import keyed
from ..core.stage import Context, Metrics
from .gold import Gold
from .labels import check_labels
from .readers import Record
from .readers.layout import ONE_LABEL
from .settings import WHOLE_SPLIT, DatasetSettings


class Row(NamedTuple):
    record: Record
    variant: str


def run(settings: DatasetSettings, context: Context) -> Metrics:
    gold = Gold(map(Path, settings.gold), settings.layout())
    splits = {name: _read(getattr(settings, name), gold) for name in ("train", "dev", "test")}
    gold.require_used()
    if not splits["train"]:
        raise UserError("train lists no file.")
    target = "summary" if any(record.summary for record, _ in splits["train"]) else "label"
    _require_targets(splits, target)
    if target == "label":
        check_labels({name: [record for record, _ in rows] for name, rows in splits.items()})
    if not splits["dev"]:
        splits["train"], splits["dev"] = _hold_out(splits["train"], settings.dev_share, settings.seed)
    splits = {name: rows for name, rows in splits.items() if rows}
    if settings.context and not any(record.context for record, _ in splits["train"]):
        raise UserError("context: no row of train has a second text. Name its column topic, context or parent.")
    fields = ("id", "text", target, *["context"] * settings.context)
    for name, rows in splits.items():
        columns = {field: [getattr(record, field) for record, _ in rows] for field in fields}
        columns["variant"] = [variant for _, variant in rows]
        schema = pa.schema(dict.fromkeys(columns, pa.string()))
        save(pa.table(columns, schema=schema).to_batches(BATCH_ROWS), schema, context.output / name)
    write_json(context.output / "dataset_dict.json", {"splits": list(splits)})
    return {name: _counts(rows) for name, rows in splits.items()}


def _read(files: dict[str, list[str]], gold: Gold) -> list[Row]:
    rows = []
    # Sorted, because the fingerprint does not see the order of a mapping.
    for variant, paths in sorted(files.items()):
        records = [record for path in paths for record in gold.texts(Path(path))]
        if paths and not records:
            raise UserError(f"{paths[0]} holds no records.")
        rows += [Row(record, variant) for record in records]
    return rows


def _require_targets(splits: dict[str, list[Row]], target: str) -> None:
    if not any(getattr(record, target) for record, _ in splits["train"]):
        raise UserError(
            f"{splits['train'][0].record.place}: no row of train has a label or a summary. Name its column under "
            f"columns, or list a file of labels under gold. If there is a column for each class: {ONE_LABEL}."
        )
    scored_variants = {variant for record, variant in splits["test"] if getattr(record, target)}
    for name, rows in splits.items():
        for record, variant in rows:
            if getattr(record, target):
                continue
            if name != "test":
                raise UserError(f"{record.place}: this {name} row has no {target}. Add it, or remove the row.")
            if variant in scored_variants:
                raise UserError(
                    f"{record.place}: this test row has no {target}, though others of its variant do. "
                    "Complete them, or list the files without any under a variant of their own."
                )


def _hold_out(rows: list[Row], share: float, seed: int) -> tuple[list[Row], list[Row]]:
    strata = defaultdict(list)
    for index in np.argsort(keyed(seed, np.arange(len(rows)))).tolist():
        strata[rows[index].variant, rows[index].record.label].append(index)
    held = set()
    for members in strata.values():
        held.update(members[: min(max(1, round(share * len(members))), len(members) - 1)])
    if not held:
        raise UserError("Train is too small to hold out a dev split: no label has two rows.")
    return [row for index, row in enumerate(rows) if index not in held], [rows[index] for index in sorted(held)]


def _counts(rows: list[Row]) -> Metrics:
    variants = {WHOLE_SPLIT: rows} | {
        variant: [row for row in rows if row.variant == variant] for variant in sorted({row.variant for row in rows})
    }
    return {
        variant: {
            "rows": len(members),
            "labels": dict(sorted(Counter(row.record.label for row in members if row.record.label).items())),
        }
        for variant, members in variants.items()
    }
