"""Writes predictions as the cells of a spreadsheet, or as the lines of a predictions file."""

import json
from typing import TYPE_CHECKING

from ..scoring.metrics import round_significant
from . import DECIMALS, MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING

if TYPE_CHECKING:
    from .tagging import Span
    from .task import Answer, Prediction, Task

Cell = str | float


def column_names(task: "Task") -> list[str]:
    """Return the columns that a spreadsheet gains: the prediction, and then the probability of any classes."""
    classes = task.labels if task.name in (SINGLE_LABEL, MULTI_LABEL) else []
    return [task.field, *(f"p_{label}" for label in classes)]


def answer_cells(task: "Task", answer: "Answer") -> list[Cell]:
    """Return a cell for each of `column_names`."""
    prediction = answer[task.field]
    if isinstance(prediction, list):
        prediction = "; ".join(map(_format_span, prediction) if task.name == TAGGING else prediction)
    return [prediction, *(answer["scores"][label] for label in task.labels if "scores" in answer)]


def rounded_cells(task: "Task", answer: "Answer") -> list[Cell]:
    """Return `answer_cells` with rounded numbers. A regression's value may be tiny, so it keeps significant digits."""
    round_value = round_significant if task.name == REGRESSION else round
    return [round_value(cell, DECIMALS) if isinstance(cell, float) else cell for cell in answer_cells(task, answer)]


def dump_prediction(task: "Task", prediction: "Prediction") -> str:
    """Serialise a prediction on one line: a class as it is, and anything else as JSON."""
    return prediction if task.name == SINGLE_LABEL else json.dumps(prediction, ensure_ascii=False)


def load_prediction(task: "Task", line: str) -> "Prediction":
    return line if task.name == SINGLE_LABEL else json.loads(line)


def _format_span(span: "Span") -> str:
    return f"{' '.join(span['text'].split())} [{span['label']} {span['start']}-{span['end']}]"
