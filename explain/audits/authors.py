"""Whether the score owes something to having met the same authors, or annotators, in training (Geva et al., 2019)."""

from ...core.stage import Metrics
from ...corpus.settings import group_field
from ...finetune.classify.folds import CrossValidation
from ...scoring.comparison import standings
from .subject import Subject

FOLDS = 3


class Authors:
    """Cross-validates twice: with folds drawn whoever wrote the rows, and with each group's rows in one fold."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.group_by = subject, subject.settings.group_by
        self.ways = {
            "mixed": subject.training(folds=FOLDS),
            "apart": subject.training(folds=FOLDS, group_by=self.group_by),
        }
        with subject.runs("apart", self.ways["apart"]) as runs:
            self.folds = CrossValidation(self.ways["apart"], subject.splits, runs)  # objects to a missing column

    def __call__(self) -> Metrics:
        examples, systems = self.folds.examples, []
        for name, settings in self.ways.items():
            with self.subject.runs(name, settings) as runs:
                logits = CrossValidation(settings, self.subject.splits, runs, name == "apart").held_out(settings)
            systems.append([examples.task.predictions(logits)])
        scores = standings(examples.truths, {"": list(range(len(examples.texts)))}, systems, "macro_f1")
        return {
            "group_by": self.group_by,
            "groups": len(set(self.folds.rows[group_field(self.group_by) or ""]) - {None}),
            "rows": len(examples.texts),
            **{
                name: {"macro_f1": round(each.mean, 4), "interval": each.interval}
                for name, each in zip(self.ways, scores, strict=True)
            },
            "p_value": scores[1].p_value,
        }
