"""The method `zero-shot`, which stores a language model with each label's phrases and trains nothing."""

from pathlib import Path

from ....core.errors import UserError
from ....core.files import write_json
from ....core.stage import Metrics
from ....inference.folders import save_stock, save_tokenizer
from ....inference.formats import CONFIG, ZERO_SHOT
from ....inference.zero_shot import LANGUAGE_MODEL, LanguageModel, ZeroShotClassifier
from ....tasks.task import Floats, LogitAdjustment
from ..examples import Examples
from ..settings import ZeroShotSettings
from ..training import Estimator


class ZeroShotEstimator(Estimator[ZeroShotSettings]):
    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        settings, self.task = self.settings, train.task
        if undescribed := [label for label in train.labels if label not in settings.phrases]:
            raise UserError(f"phrases: zero-shot needs one for every label, and '{undescribed[0]}' has none.")
        self.model = LanguageModel(Path(settings.encoder or ""), str(self.trainer.hardware.device), settings.max_length)
        return {}

    def logits(self, examples: Examples) -> Floats:
        return ZeroShotClassifier(self.model, self.task, self.settings.phrases).logits(examples.texts)

    def save(self, adjustment: LogitAdjustment) -> None:
        save_stock(self.model.model, self.folder / LANGUAGE_MODEL)
        save_tokenizer(self.model.tokenizer, self.model.max_length, self.folder / LANGUAGE_MODEL)
        config = {"model_type": ZERO_SHOT, "labels": self.task.labels, "phrases": self.settings.phrases}
        config |= {"max_length": self.model.max_length, "bias": adjustment.bias.tolist(), "scale": adjustment.scale}
        write_json(self.folder / CONFIG, config | self.task.config())
