"""The `evaluate.Metric` classes. They convert their inputs, and the scorers that score our own models do the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar

import evaluate
import numpy as np
from datasets import Features, List, Value
from numpy.typing import NDArray

from ...core.errors import UserError
from ..entities import IGNORE_INDEX, OUTSIDE, EntityScorer, are_entity_tags, entity_type
from ..rouge import KINDS, SummaryScores
from ..scorers import ClassificationScorer, MultiLabelScorer, RegressionScorer

# Ids are taken as floats and then checked, because `evaluate` would silently truncate a probability to an integer.
TEXT, NUMBER = Value("string"), Value("float64")


class TuitbertMetric(evaluate.Metric, ABC):
    """A metric whose result is flat, so that a `Trainer` can log it.

    A score's 95% bootstrap interval is under `NAME_low` and `NAME_high`, and each class's F1 under `f1:LABEL`.
    `labels` names the label of each id, in the order of the logits.
    """

    input_types: ClassVar[tuple[Any, ...]]  # The forms that one prediction or reference may have.

    def __init__(self, labels: Sequence[str] | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.labels = None if labels is None else list(labels)

    @abstractmethod
    def report(self, predictions: list, references: list) -> dict[str, Any]:
        """Return the scores in the form of `Scorer.report`."""

    def decode(self, outputs: NDArray, label_ids: NDArray) -> tuple[list, list]:
        """Convert a `Trainer`'s outputs and label ids to predictions and references."""
        if outputs.ndim > label_ids.ndim:  # Otherwise `preprocess_logits_for_metrics` has taken the argmax.
            outputs = np.argmax(outputs, axis=-1)
        return outputs.tolist(), label_ids.tolist()

    def compute_metrics(self, eval_prediction: Any) -> dict[str, float]:
        """Score an `EvalPrediction`. Pass this method to a `Trainer` as its `compute_metrics`."""
        outputs, label_ids = eval_prediction.predictions, eval_prediction.label_ids
        if isinstance(outputs, tuple):  # The model also returned hidden states or attentions.
            outputs = outputs[0]
        predictions, references = self.decode(outputs, label_ids)
        return self._compute(predictions=predictions, references=references)

    def _info(self) -> evaluate.MetricInfo:
        features = [Features({"predictions": kind, "references": kind}) for kind in self.input_types]
        return evaluate.MetricInfo(description=self.__doc__ or "", citation="", features=features)

    def _compute(self, *, predictions: Any, references: Any) -> dict[str, float]:  # pyright: ignore[reportIncompatibleMethodOverride]
        report = self.report(predictions, references)
        scores = {name: value for name, value in report.items() if not isinstance(value, dict)}
        for name, (low, high) in report["intervals"].items():
            scores |= {f"{name}_low": low, f"{name}_high": high}
        return scores | {f"f1:{label}": each["f1"] for label, each in report.get("classes", {}).items()}

    def _label_name(self, label: str | float) -> str:
        if isinstance(label, str):
            return label
        if label < 0 or not float(label).is_integer():
            raise UserError(f"{label:g} is not a label id. Pass names or ids, and not logits or probabilities.")
        if self.labels is not None and label >= len(self.labels):
            raise UserError(f"The label id {label:g} has no name among the {len(self.labels)} labels {self.labels}.")
        return str(int(label)) if self.labels is None else self.labels[int(label)]


class ClassificationMetric(TuitbertMetric):
    """Scores a class name or id for each text. IroSvA ranks systems by `macro_f1`, and TASS by `harmonic_f1`."""

    input_types = (TEXT, NUMBER)

    def report(self, predictions: list, references: list) -> dict[str, Any]:
        predicted, gold = (list(map(self._label_name, side)) for side in (predictions, references))
        scorer = ClassificationScorer(sorted({*predicted, *gold}))
        return scorer.report(predicted, gold, intervals=["harmonic_f1"])


class MultiLabelMetric(TuitbertMetric):
    """Scores a list of label names, or a multi-hot vector, for each text."""

    input_types = (List(TEXT), List(NUMBER))

    def report(self, predictions: list, references: list) -> dict[str, Any]:
        rows = [*predictions, *references]
        if not all(isinstance(value, str) for value in chain(*rows)):
            if len(set(map(len, rows))) > 1 or not set(chain(*rows)) <= {0, 1}:
                raise UserError("Pass each text's label names, or a multi-hot vector with a 0 or 1 for every label.")
            rows = [[self._label_name(index) for index, is_set in enumerate(row) if is_set] for row in rows]
        return MultiLabelScorer(sorted(set(chain(*rows)))).report(rows[: len(predictions)], rows[len(predictions) :])

    def decode(self, outputs: NDArray, label_ids: NDArray) -> tuple[list, list]:
        return (outputs > 0).tolist(), label_ids.tolist()  # A positive logit is a probability above one half.


class RegressionMetric(TuitbertMetric):
    """Scores a number for each text by RMSE, MAE and Pearson's correlation."""

    input_types = (NUMBER,)

    def report(self, predictions: list, references: list) -> dict[str, Any]:
        return RegressionScorer().report(predictions, references)

    def decode(self, outputs: NDArray, label_ids: NDArray) -> tuple[list, list]:
        return outputs.ravel().tolist(), label_ids.ravel().tolist()


class TaggingMetric(TuitbertMetric):
    """Scores a list of tags for each text by whole entities, as conlleval does, and by the accuracy over words."""

    input_types = (List(TEXT), List(NUMBER))

    def report(self, predictions: list, references: list) -> dict[str, Any]:
        predicted, gold = [], []
        for row, (prediction, reference) in enumerate(zip(predictions, references, strict=True)):
            if len(prediction) != len(reference):
                raise UserError(f"Text {row} has {len(prediction)} predicted tags for {len(reference)} gold ones.")
            scored = [position for position, tag in enumerate(reference) if tag != IGNORE_INDEX]
            predicted.append([self._label_name(prediction[position]) for position in scored])
            gold.append([self._label_name(reference[position]) for position in scored])
        if not are_entity_tags(chain(*gold, self.labels or [])):  # Each word is then an entity of its own.
            predicted, gold = ([[f"B-{tag}" for tag in tags] for tags in side] for side in (predicted, gold))
        types = {entity_type(tag) for tag in chain(*predicted, *gold) if tag != OUTSIDE}
        return EntityScorer(sorted(types)).report(predicted, gold)

    def _label_name(self, label: str | float) -> str:
        if self.labels is None and not isinstance(label, str):
            raise UserError("Entities cannot be found in tag ids alone. Pass labels=[...] to evaluate.load.")
        return super()._label_name(label)


class RougeMetric(TuitbertMetric):
    """Scores a summary for each document, with one sentence a line. Words keep their accents, unless `language="en"`.

    In a `Seq2SeqTrainer` it needs `predict_with_generate=True`, and the `tokenizer` to decode with.
    """

    input_types = (TEXT,)

    def __init__(self, language: str = "es", tokenizer: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.language, self.tokenizer = language, tokenizer

    def report(self, predictions: list, references: list) -> dict[str, Any]:
        summaries, gold = ([text.split("\n") for text in side] for side in (predictions, references))
        report = SummaryScores(summaries, gold, [""] * len(gold), self.language).report()
        return {name: report[name] for name in (*KINDS, "rows", "intervals")}

    def decode(self, outputs: NDArray, label_ids: NDArray) -> tuple[list, list]:
        if self.tokenizer is None or outputs.ndim != 2:
            raise UserError(
                "ROUGE needs generated text. Pass tokenizer=... to evaluate.load, and set predict_with_generate=True."
            )
        predictions, references = (
            [self.tokenizer.decode(ids[ids != IGNORE_INDEX], skip_special_tokens=True) for ids in side]
            for side in (outputs, label_ids)
        )
        return predictions, references
