"""Reads another system's answers from a file, and matches them to the texts that they answer."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError, listed
from ..tasks import MULTI_LABEL, TASKS
from .gold import read_labels_file
from .readers import Record, read_records
from .readers.layout import COLUMN_ALIASES, FileLayout
from .readers.record import LabelColumns

# A sheet may hold the true labels too, so a column with one of these names wins over any other.
PREDICTION_COLUMNS = ("prediction", "predicted", "pred", "prediccion", "answer")


def read_answers(path: Path, layout: FileLayout, column: str | None = None) -> list[Record]:
    """Return the records of a file, a folder or an archive of answers, with their labels still to be parsed."""
    assert layout.task
    field = TASKS[layout.task].task.field
    usual = [f"predicted_{field}", *PREDICTION_COLUMNS, *layout.named.get("label", []), field, "label"]
    names = layout.label_names if layout.task == MULTI_LABEL else {}  # see `apply_label_names` for the other tasks
    named = {**layout.named, "label": [column] if column else list(dict.fromkeys(usual))}
    layout = replace(layout, named=named, label_names=names, keeps_cells=bool(column))
    if not (answers := list(read_labels_file(path, layout))):
        raise UserError(f"{path} holds no answers.")
    if column and column not in (answers[0].cells or ()):
        raise UserError(f"--predicted: {path} has no column '{column}'.")
    for answer in answers:
        if isinstance(answer.label, LabelColumns):
            answer.label = next(iter(answer.label.values()))
    return answers


def read_summaries(path: Path, layout: FileLayout, column: str | None = None) -> list[Record]:
    """Return the records of a file of summaries, each of which has its summary as its label."""
    names = [column] if column else ["predicted_summary", *PREDICTION_COLUMNS, *COLUMN_ALIASES["summary"]]
    named = {**layout.named, "text": names, "summary": []}
    layout = replace(layout.only("id", "text"), named=named, task=None, sheet=None)
    return [replace(record, label=record.text or None) for record in read_records(path, layout)]


def apply_label_names(records: Sequence[Record], names: Mapping[str, str], known: Collection[str]) -> None:
    """Give single labels the names that a dataset gave them, unless they have those names already."""
    spelt = [record for record in records if isinstance(record.label, str)]
    if any(record.label not in known for record in spelt):
        for record in spelt:
            record.label = names.get(record.label, record.label)


def match_answers(answers: Sequence[Record], texts: Sequence[Record]) -> tuple[list[Record | None], list[Record]]:
    """Return each text's answer or None, and the answers that are for no text. Refuse a second answer for a text.

    They are matched by id or, if the answers have none, by line.
    """
    if all(answer.id is None for answer in answers):
        return _match_by_line(answers, texts), []
    rows_by_id, matched, unknown = defaultdict(list), dict[int, Record](), []
    for row, text in enumerate(texts):
        rows_by_id[text.id].append(row)
    for answer in answers:
        if answer.id is None:
            raise UserError(f"{answer.place}: this answer has no id.")
        if not (rows := _rows_meant(answer, rows_by_id.get(answer.id, []), texts)):
            unknown.append(answer)
        elif free := [row for row in rows if row not in matched]:
            matched[free[0]] = answer
        else:
            raise UserError(f"{answer.place}: id {answer.id} is answered already, in {matched[rows[0]].place}.")
    # A test file may repeat a row, which one answer then serves.
    by_copy = {(texts[row].variant, texts[row].id, texts[row].text): answer for row, answer in matched.items()}
    return [
        matched.get(row) or by_copy.get((text.variant, text.id, text.text)) for row, text in enumerate(texts)
    ], unknown


def require_all_answered(name: str, texts: Sequence[Record], matched: Sequence[Record | None], remedy: str) -> None:
    """Refuse answers that miss any of these texts. `remedy` is offered if they miss all."""
    missing = [text.id for text, answer in zip(texts, matched, strict=True) if answer is None]
    if len(missing) == len(texts):
        raise UserError(f"{name} answers none of these ids, such as {missing[0]}. {remedy}")
    if missing:
        raise UserError(f"{name} has no answer for {len(missing):,} of {len(texts):,} ids: {listed(missing)}.")
    for answer in (answer for answer in matched if answer and answer.label is None):
        raise UserError(f"{answer.place}: there is no answer. If it is in another column, name that with --predicted.")


def _match_by_line(answers: Sequence[Record], texts: Sequence[Record]) -> list[Record | None]:
    variants = {text.variant for text in texts}
    if len(variants) > 1 or len(answers) != len(texts):
        parts = f" in {listed(sorted(variants))}" if len(variants) > 1 else ""
        raise UserError(
            f"{answers[0].file} has {len(answers):,} lines without ids, for {len(texts):,} texts{parts}. "
            "Write each answer as an id, a tab and a label."
        )
    return list(answers)


def _rows_meant(answer: Record, rows: list[int], texts: Sequence[Record]) -> list[int]:
    """Of the rows with an answer's id, return those that it is for. Ids may start again in every variant."""
    if len(variants := {texts[row].variant for row in rows}) < 2:
        return rows
    name = Path(answer.file).name
    named = {each for each in variants if re.search(rf"(?i)(?<![^\W_]){re.escape(each)}(?![^\W_])", name)}
    if len(named) == 1:
        return [row for row in rows if texts[row].variant in named]
    if len({(texts[row].text, str(texts[row].label)) for row in rows}) > 1:
        raise UserError(
            f"{answer.place}: id {answer.id} is in each of {listed(sorted(variants))}. "
            "Score them one at a time or, for a dataset, name each file of answers after its variant."
        )
    return rows
