"""The dataset stage: labelled files to train, dev and test splits."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from datasets import Dataset, Features, Value

from ..core.errors import UserError
from ..core.files import write_json
from ..core.keyed import keyed
from ..core.stage import Context, Metrics
from .arrow import save
from .gold import Gold
from .readers import Record
from .settings import WHOLE_SPLIT, DatasetSettings

FEATURES = Features({column: Value("string") for column in ("id", "text", "label", "variant")})


@dataclass(frozen=True)
class Row:
    record: Record
    path: Path
    variant: str

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.record.line}"


def run(settings: DatasetSettings, context: Context) -> Metrics:
    gold = Gold(map(Path, settings.gold))
    splits = {name: _read(getattr(settings, name), gold) for name in ("train", "dev", "test")}
    gold.require_used()
    _check_labels(splits)
    if not splits["dev"]:
        splits["train"], splits["dev"] = _hold_out(splits["train"], settings.dev_share, settings.seed)
    splits = {name: rows for name, rows in splits.items() if rows}
    for name, rows in splits.items():
        columns = {field: [getattr(row.record, field) for row in rows] for field in ("id", "text", "label")}
        save(
            Dataset.from_dict(columns | {"variant": [row.variant for row in rows]}, FEATURES),
            context.output / name,
        )
    write_json(context.output / "dataset_dict.json", {"splits": list(splits)})
    return {name: _counts(rows) for name, rows in splits.items()}


def _read(files: dict[str, list[str]], gold: Gold) -> list[Row]:
    rows = []
    # Sorted, because the fingerprint does not see the order of a mapping.
    for variant, paths in sorted(files.items()):
        for path in map(Path, paths):
            if not (records := list(gold.texts(path))):
                raise UserError(f"{path} holds no records.")
            rows += [Row(record, path, variant) for record in records]
    return rows


def _check_labels(splits: dict[str, list[Row]]) -> None:
    scored_variants = {row.variant for row in splits["test"] if row.record.label}
    spellings: dict[str, str] = {}
    for name, rows in splits.items():
        for row in rows:
            label = row.record.label
            if label is None:
                if name != "test":
                    raise UserError(f"{row.place}: this {name} row has no label. Add it, or a gold file that has it.")
                if row.variant in scored_variants:
                    raise UserError(
                        f"{row.place}: this test row has no label, though others of its variant do. "
                        "Complete the labels, or list unlabelled files under a variant of their own."
                    )
                continue
            if name != "train" and label.casefold() not in spellings:
                raise UserError(
                    f"{row.place}: the label '{label}' is not in train, which has {sorted(spellings.values())}."
                )
            if (usual := spellings.setdefault(label.casefold(), label)) != label:
                raise UserError(f"{row.place}: the label '{label}' is written '{usual}' elsewhere. Use one spelling.")
    if len(spellings) < 2:
        raise UserError(f"Train needs at least two different labels, and has {sorted(spellings.values())}.")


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
