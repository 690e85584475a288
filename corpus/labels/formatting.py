"""Write predictions as the cells of a spreadsheet, or as the lines of a predictions file."""

import json

from ...scoring.metrics import round_significant
from ...tasks import DECIMALS, MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING
from ...tasks.tagging import Span
from ...tasks.task import Answer, Prediction, Task

Cell = str | float


def column_names(task: Task) -> list[str]:
    """Return the columns that a spreadsheet gains: the prediction, and then the probability of any classes."""
    classes = task.labels if task.name in (SINGLE_LABEL, MULTI_LABEL) else []
    return [task.field, *(f"p_{label}" for label in classes)]


def answer_cells(task: Task, answer: Answer) -> list[Cell]:
    """Return a cell for each of `column_names`."""
    prediction = answer[task.field]
    if isinstance(prediction, list):
        prediction = "; ".join(map(_format_span, prediction) if task.name == TAGGING else prediction)
    return [prediction, *(answer["scores"][label] for label in task.labels if "scores" in answer)]


def round_cell(task: Task, value: float) -> float:
    """Round a probability to a fixed precision. A regression's value may be tiny, so it keeps significant digits."""
    return round_significant(value, DECIMALS) if task.name == REGRESSION else round(value, DECIMALS)


def dump_prediction(task: Task, prediction: Prediction) -> str:
    """Serialise a prediction on one line: a class as it is, and anything else as JSON."""
    return prediction if task.name == SINGLE_LABEL else json.dumps(prediction, ensure_ascii=False)


def load_prediction(task: Task, line: str) -> Prediction:
    return line if task.name == SINGLE_LABEL else json.loads(line)


def _format_span(span: Span) -> str:
    return f"{' '.join(span['text'].split())} [{span['label']} {span['start']}-{span['end']}]"
