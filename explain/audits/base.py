"""The classifier, the data and the means of retraining that every audit is given."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from ...core.errors import UserError, did_you_mean
from ...core.stage import Context, Metrics
from ...finetune.classify.settings import METHODS, SEARCHABLE, ClassifySettings, combined_settings
from ...finetune.classify.training import ModelTrainer, distributed_trainer
from ...finetune.splits import Splits, load_splits, manifest_of
from ...inference.neural import NeuralClassifier
from ..attribution import TokenizedText
from ..settings import ExplainSettings
from . import AUDITS


@dataclass(frozen=True)
class AuditContext:
    classifier: NeuralClassifier
    texts: list[TokenizedText]  # the stage's sample of dev
    settings: ExplainSettings
    context: Context

    def audits(self) -> dict[str, Callable[[], Metrics]]:
        """Create the requested audits, so that a mistake in their settings is reported before any long work."""
        return {name: resolve_name(f"{__package__}.{AUDITS[name].source}")(self) for name in self.settings.audits}

    @cached_property
    def splits(self) -> Splits:
        return load_splits(self.settings.data, "label")

    @property
    def variants(self) -> list[str]:
        """The two variants to compare, or only one if the dataset has no more."""
        in_dev = set(self.splits["dev"]["variant"])
        sizes = Counter(each for each in self.splits["train"]["variant"] if each in in_dev)
        for variant in self.settings.variants:
            if variant not in sizes:
                raise UserError(f"variants: train and dev share no variant '{variant}'. {did_you_mean(variant, sizes)}")
        return self.settings.variants or [variant for variant, _ in sizes.most_common(2)]

    def retraining_settings(self, **changes: object) -> ClassifySettings:
        """Return the settings that train the classifier's network again on this stage's data."""
        manifest, start = manifest_of(Path(self.settings.classifier)), Path(self.settings.start or "")
        if manifest.get("kind") != "classify":
            raise UserError(
                "audits: training the classifier again needs its settings, so name a classify stage's result."
            )
        stored, trial = manifest["settings"], manifest["metrics"].get("search", {}).get("chosen", {})
        chosen = stored | trial
        method = METHODS[chosen["method"]]
        if not method.takes_steps:
            raise UserError(f"audits: only a network can be trained again, and the method is {chosen['method']}.")
        [origin] = manifest["inputs"][method.needs]
        if manifest_of(start).get("fingerprint", origin["fingerprint"]) != origin["fingerprint"]:
            raise UserError(f"start: this is not the {method.needs} that the classifier was trained from.")
        keys = {"seed", "conventions", *SEARCHABLE} & method.options - {"teacher_weight", "lexicon_weight"}
        # The manifest has the defaults of the stage's `method`, but a method that a search chose trained with its own.
        fields = combined_settings(stored["method"], chosen["method"]).model_fields
        values = {
            key: chosen[key] for key in keys & chosen.keys() if key in trial or stored[key] != fields[key].default
        }
        return ClassifySettings.model_validate(
            values | {"method": chosen["method"], "data": self.settings.data, method.needs: str(start)} | changes
        )

    @contextmanager
    def trainer(self, name: str, settings: ClassifySettings) -> Iterator[ModelTrainer]:
        """Yield a trainer with a folder of its own, where the finished models survive a restart."""
        with distributed_trainer(settings, self.context) as trainer:
            yield replace(trainer, folder=name)
