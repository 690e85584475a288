"""The method `zero-shot`, which trains nothing."""

from pathlib import Path

from ....core.errors import UserError
from ....core.files import write_json
from ....inference.classifier import Floats
from ....inference.folders import save_stock, save_tokenizer
from ....inference.formats import CONFIG, ZERO_SHOT
from ....inference.generative.zero_shot import LANGUAGE_MODEL, LanguageModel, ZeroShotClassifier
from .training import Run, Trained


def zero_shot(run: Run) -> Trained:
    settings, task = run.settings, run.dev.task
    if undescribed := [label for label in task.labels if label not in settings.phrases]:
        raise UserError(f"phrases: zero-shot needs one for every label, and '{undescribed[0]}' has none.")
    model = LanguageModel(Path(settings.encoder or ""), str(run.hardware.device), settings.max_length)

    def save(bias: Floats, scale: float) -> None:
        save_stock(model.model, run.folder / LANGUAGE_MODEL)
        save_tokenizer(model.tokenizer, model.max_length, run.folder / LANGUAGE_MODEL)
        config = {"model_type": ZERO_SHOT, "labels": task.labels, "phrases": settings.phrases} | task.config()
        write_json(
            run.folder / CONFIG, config | {"max_length": model.max_length, "bias": bias.tolist(), "scale": scale}
        )

    return Trained(lambda: ZeroShotClassifier(model, task, settings.phrases).logits(run.dev.texts), save, {})
