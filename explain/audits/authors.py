"""Tests whether a score depends on having seen the same authors or annotators in training (Geva et al., 2019)."""

from ...core.stage import Metrics
from ...corpus.settings import group_column
from ...finetune.classify.cross_validation import CrossValidation
from .base import AuditContext

FOLDS = 3


class AuthorLeakage:
    """Compares ordinary k-fold cross-validation with group k-fold, which keeps each group's rows in one fold."""

    def __init__(self, audit: AuditContext) -> None:
        self.audit, self.group_by = audit, audit.settings.group_by
        self.schemes = {
            "mixed": audit.retraining_settings(folds=FOLDS),
            "apart": audit.retraining_settings(folds=FOLDS, group_by=self.group_by),
        }
        with audit.trainer("apart", self.schemes["apart"]) as trainer:
            self.folds = CrossValidation(self.schemes["apart"], audit.splits, trainer)  # refuses a missing column

    def __call__(self) -> Metrics:
        examples, systems = self.folds.examples, []
        for name, settings in self.schemes.items():
            with self.audit.trainer(name, settings) as trainer:
                folds = CrossValidation(settings, self.audit.splits, trainer, by_author=name == "apart")
                logits = folds.out_of_fold_logits(settings)
            systems.append([examples.task.predictions(logits)])
        scores = examples.task.compare(examples.references, {"": list(range(len(examples.texts)))}, systems, "macro_f1")
        return {
            "group_by": self.group_by,
            "groups": len(set(self.folds.rows[group_column(self.group_by) or ""]) - {None}),
            "rows": len(examples.texts),
            **{
                name: {"macro_f1": round(each.mean, 4), "interval": each.interval}
                for name, each in zip(self.schemes, scores, strict=True)
            },
            "p_value": scores[1].p_value,
        }
