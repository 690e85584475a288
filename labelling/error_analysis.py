"""Error analysis: a sheet of every text that some system gets wrong, and scores by group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ..core.errors import UserError
from ..core.outputs import Output
from ..core.progress import say
from ..corpus.readers.layout import COLUMN_ALIASES, DEFAULT_LAYOUT, FileLayout, normalize_name
from ..corpus.readers.record import Record
from ..corpus.sheets.tables import Table, write_table
from ..tasks import SINGLE_LABEL

if TYPE_CHECKING:
    from ..tasks.task import Answer, Prediction, Task

BY_FILE = "file"  # groups by the file that a text came from, unless a column has this name


class SystemOutput(NamedTuple):
    """What a model or a file of answers says of each text. A prediction is None where it says nothing."""

    name: str
    predictions: "list[Prediction]"
    confidences: list[float] | None = None  # the probability of each predicted class

    @classmethod
    def from_answers(cls, name: str, task: "Task", answers: "Sequence[Answer | None]") -> Self:
        predictions = [answer and answer[task.field] for answer in answers]
        if task.name != SINGLE_LABEL:
            return cls(name, predictions)
        return cls(name, predictions, [max(answer["scores"].values()) if answer else 0.0 for answer in answers])


@dataclass(frozen=True)
class ErrorAnalysis:
    """What `score` does beyond the overall figures: scores `by` a column, and a sheet of `errors`."""

    by: str | None
    errors: Output | None

    @property
    def _field(self) -> str:
        """A column fills only one field of a record, and a model may need the topic as its context."""
        return "context" if normalize_name(self.by or "") in COLUMN_ALIASES["context"] else "group"

    def reading(self, layout: FileLayout) -> FileLayout:
        """Return the layout that also reads the column to group by."""
        if not self.by:
            return layout
        return replace(layout.only(*layout.wanted, self._field), named={**layout.named, self._field: [self.by]})

    def report(self, task: "Task", records: list[Record], output: SystemOutput, metric: str) -> dict[str, Any]:
        """Return the scores, with an interval for `metric`, and write the errors."""

        def scores(rows: Sequence[int]) -> dict[str, Any]:
            return task.scores(
                [output.predictions[row] for row in rows], [records[row].label for row in rows], [metric]
            )

        rows, groups = range(len(records)), self._groups(records)
        if self.errors:
            write_errors(task, records, rows, [output], self.errors)
        return scores(rows) | ({"groups": {name: scores(each) for name, each in groups.items()}} if groups else {})

    def _groups(self, records: list[Record]) -> dict[str, list[int]]:
        if not self.by:
            return {}
        values = [getattr(record, self._field) for record in records]
        if not any(values):
            if self.by != BY_FILE:
                raise UserError(f"--by: {records[0].file} has no column '{self.by}'.")
            values = [record.file for record in records]
        groups = defaultdict(list)
        for row, value in enumerate(values):
            groups[value or ""].append(row)
        return dict(sorted(groups.items()))


def write_errors(
    task: "Task", records: Sequence[Record], rows: Sequence[int], outputs: Sequence[SystemOutput], sheet: Output
) -> None:
    """Write those of `rows` that any system gets wrong. The first system's largest and surest errors come first."""
    fields = [name for name in ("id", "variant", "group", "context") if any(getattr(each, name) for each in records)]
    found = []
    for row in rows:
        record = records[row]
        errors = [task.describe_error(record.text or "", record.label, each.predictions[row]) for each in outputs]
        if not any(error.size for error in errors):
            continue
        cells = {name: getattr(record, name) for name in (*fields, "text")}
        # For a tagger, the expected entities are those that a system missed, so each system has its own.
        cells["label"] = "; ".join(dict.fromkeys(error.expected for error in errors))
        for output, error in zip(outputs, errors, strict=True):
            suffix = f": {output.name}" if len(outputs) > 1 else ""
            cells[f"predicted{suffix}"] = error.predicted
            if output.confidences:
                cells[f"confidence{suffix}"] = round(output.confidences[row], 4)
        found.append(((errors[0].size, outputs[0].confidences[row] if outputs[0].confidences else 0), cells))
    if not found:
        say(f"There is no error, so {sheet.path} was not written.")
        return
    ranked = [cells for _, cells in sorted(found, key=lambda each: each[0], reverse=True)]
    write_table(Table(ranked, title="errors", text_column="text"), sheet, Path(records[0].file), DEFAULT_LAYOUT)
    say(f"Wrote the {len(ranked):,} texts with an error, of {len(rows):,}, to {sheet.path}")
