"""Validation on the dev split, which selects the trial, the seed and the epoch, and may then be learnt in a refit."""

from itertools import product
from pathlib import Path
from statistics import fmean

from ...core.progress import warn
from ...core.stage import Metrics
from ...inference.classifier import Classifier
from ...inference.loading import load_classifier
from ..contamination import SeenData
from ..evaluation import seed_folder
from ..scores import REFIT_DISCARDED
from ..splits import Splits, rows_by_variant, scored_rows
from .distillation import pseudo_labelled_examples
from .examples import Examples, dev_examples, train_examples
from .methods.ensemble import members_logits
from .selection import search_report
from .settings import ClassifySettings, EnsembleSettings
from .training import ModelTrainer, TrainedModel
from .validation import Validation

# A refit has learnt dev, and so should score no lower there. One that loses this share of the score has collapsed.
MAX_REFIT_LOSS = 0.2


class HoldOut(Validation):
    """Trains each trial and seed on train and selects on dev. It also does the refit and the transfer table."""

    def __init__(
        self, settings: ClassifySettings, splits: Splits, trainer: ModelTrainer, variant: str | None = None
    ) -> None:
        super().__init__(settings, splits, trainer, variant)
        self.seeds = [(settings.seed + offset) % 2**32 for offset in range(settings.seeds)]
        self.pseudo_labelled = None
        if settings.teacher:
            self.pseudo_labelled = pseudo_labelled_examples(settings, self.task, splits, trainer)

    def run_part(self, part: int, parts: int) -> None:
        for trial, seed in list(product(range(len(self.trials)), self.seeds))[part::parts]:
            self._train_trial(trial, seed)

    def fit(self) -> TrainedModel:
        settings = self.settings
        trials = [[self._train_trial(trial, seed) for seed in self.seeds] for trial in range(len(self.trials))]
        means = [fmean(model.metrics["dev_score"] for model in by_seed) for by_seed in trials]
        self.by_seed = trials[means.index(max(means))]
        best = max(self.by_seed, key=lambda model: model.metrics["dev_score"])
        kept = self.by_seed if settings.average_seeds else [best]
        finals = list(map(self._refit, kept)) if settings.refit else kept
        self.selected, final = self._average(kept, finals) if settings.average_seeds else (best, finals[0])
        variants = (settings.train_on or rows_by_variant(self.splits["train"])) if settings.transfer else []
        self.by_variant = {
            variant: self._train(f"only-{variant}", best.settings.changed(train_on=[variant], select_on=[]))
            for variant in variants
        }
        metrics = self.selected.metrics | {"texts_cut": finals[0].metrics.get("texts_cut", 0)}
        refitted = [before is not after for before, after in zip(kept, finals, strict=True)]
        members = (SeenData.of(member, self.trainer.context) for member in getattr(settings, "members", []))
        if any(refitted) or any(seen.held_out_for(self.splits.folder) for seen in members):
            metrics["dev_is_before_refit"] = True
        if settings.refit and not all(refitted):
            metrics["refit_discarded"] = True
        if self.pseudo_labelled:
            metrics["teacher"] = {"tweets": len(self.pseudo_labelled.texts)}
        if settings.search:
            metrics["search"] = search_report(settings, means)
        if settings.seeds > 1:
            metrics["seeds"] = {"seeds": self.seeds} | (
                {} if settings.average_seeds else {"chosen": best.settings.seed}
            )
        return TrainedModel(final.folder, best.settings, metrics)

    def write_held_out(self, final: Classifier, folder: Path) -> Metrics:
        evaluator, settings, selected = self.evaluator, self.settings, self.selected
        # Dev is predicted by the model as it was before it, or any of its members, was trained on dev.
        if isinstance(selected.settings, EnsembleSettings):
            dev = Examples.from_split(self.task, self.splits["dev"])
            logits = members_logits(selected.settings, dev, self.trainer.context)
            evaluator.write_logits("dev", selected.adjustment(logits), folder)
        else:
            self.write_predictions("dev", load_classifier(selected.folder) if settings.refit else final, folder)

        train, dev = train_examples(self.splits, settings), self._dev_examples(settings)
        thresholds = self.write_baselines(["dev"] if settings.refit else evaluator.splits, train, dev, folder)
        if settings.refit and "test" in evaluator.splits:
            self.write_baselines(["test"], train_examples(self.splits, settings, with_dev=True), thresholds, folder)

        if len(self.by_seed) > 1:
            labelled = [name for name in evaluator.splits if scored_rows(self.splits[name], "label")]
            for model in self.by_seed:
                classifier = load_classifier(model.folder)
                for name in labelled:
                    self.write_predictions(name, classifier, seed_folder(folder, model.settings.seed))
        scored = [name for name in evaluator.splits if evaluator.evaluation_mask(name).any()]
        return {"transfer": self._transfer_table(scored[-1])} if self.by_variant and scored else {}

    def _train_trial(self, trial: int, seed: int) -> TrainedModel:
        name = f"trial-{trial + 1}-seed-{seed}" if self.settings.parts > 1 else ""
        return self._train(name, self.trials[trial].changed(seed=seed))

    def _train(self, name: str, settings: ClassifySettings) -> TrainedModel:
        return self.trainer.train_with_dev(name, settings, self._train_examples(settings), self._dev_examples(settings))

    def _refit(self, scored: TrainedModel) -> TrainedModel:
        """Train on train and dev, on the schedule that was scored and up to the epoch that was selected.

        If that training collapses, return the model that was scored.
        """
        metrics, context = scored.metrics, self.trainer.context
        settings = scored.settings.changed(**{key: metrics[key] for key in {"epochs", "batch_size"} & {*metrics}})
        name = f"refit-seed-{settings.seed}" if self.settings.average_seeds else "refit"
        train, dev = self._train_examples(settings, with_dev=True), self._dev_examples(settings)
        refitted = self.trainer.train_final(name, settings, train, scored.adjustment, metrics.get("best_epoch"), dev)
        before = metrics["dev_score"]
        if before - refitted.metrics.get("check_score", before) <= MAX_REFIT_LOSS * abs(before):
            return refitted
        if context.is_main_process:
            which = f"{self.trainer.folder} seed {settings.seed}".strip()
            warn(f"{context.name}: {which}: {REFIT_DISCARDED}. Training seems unstable, so try a lower lr.")
        return scored

    def _average(self, scored: list[TrainedModel], finals: list[TrainedModel]) -> tuple[TrainedModel, TrainedModel]:
        """Return the ensemble of the seeds that dev scores and adjusts, and that of their final models."""

        def ensemble_of(models: list[TrainedModel]) -> ClassifySettings:
            keys = self.settings.model_dump(include={"data", "select_by", "tune_bias", "calibrate"})
            return EnsembleSettings(method="average", members=[str(model.folder) for model in models], **keys)

        train, dev = train_examples(self.splits, self.settings), self._dev_examples(self.settings)
        selected = self.trainer.train_with_dev("average", ensemble_of(scored), train, dev)
        if not self.settings.refit:
            return selected, selected
        return selected, self.trainer.train_final("refit", ensemble_of(finals), train, selected.adjustment)

    def _train_examples(self, settings: ClassifySettings, with_dev: bool = False) -> Examples:
        train = train_examples(self.splits, settings, with_dev)
        if self.pseudo_labelled:
            return train.with_pseudo_labelled(self.pseudo_labelled, settings.teacher_weight)
        return train

    def _dev_examples(self, settings: ClassifySettings) -> Examples:
        return dev_examples(self.splits, settings, self.evaluator.left_out["dev"])

    def _transfer_table(self, name: str) -> Metrics:
        """Return the score of each variant's model on every variant of a split."""
        split, metric, table = self.splits[name], self.evaluator.metric, {}
        for variant, model in self.by_variant.items():
            predictions = load_classifier(model.folder).predict(split["text"], split.get("context"))
            table[variant] = {target: row[metric] for target, row in self.evaluator.scores(name, predictions).items()}
        return {"split": name, metric: table}
