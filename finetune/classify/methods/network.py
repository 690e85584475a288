"""The base of the methods that train a network in the fine-tuning loop."""

from abc import abstractmethod
from typing import Any, TypeVar

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ....core.stage import Metrics
from ....inference.folders import save_classifier
from ....inference.networks import Network, max_input_length
from ....inference.neural import output_layer
from ....tasks.task import LogitAdjustment, Task
from ....tokenizer.encoding import TextEncoder
from ...loop import FitOptions, fit
from ..examples import Examples
from ..settings import NetworkSettings
from ..training import Estimator
from .objectives import LexiconObjective, SequenceObjective, TokenObjective

FROM_SCRATCH_LR = 1e-3  # for weights that have no pretraining to lose

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)


class NetworkEstimator(Estimator[SettingsT]):
    @abstractmethod
    def initial_model(self, task: Task) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
        """Return the model with an untrained head, and its tokenizer."""

    def configure_training(self) -> tuple[float, dict[str, float]]:
        """Freeze what must not be trained, and return the peak learning rate and its factors by parameter name."""
        return self.settings.lr or FROM_SCRATCH_LR, {}

    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        settings, trainer = self.settings, self.trainer
        torch.manual_seed(settings.seed)
        self.model, self.tokenizer = self.initial_model(train.task)
        self.model.config.update(train.task.config())
        self.network = Network(self.model, settings.dropout)
        if trainer.prepare:
            trainer.prepare(self.network)
        objective_class = LexiconObjective if getattr(settings, "lexicons", None) else SequenceObjective
        self.objective = (TokenObjective if self.network.per_token else objective_class)(
            settings, train, dev, TextEncoder(self.tokenizer), min(settings.max_length, max_input_length(self.model))
        )
        if isinstance(self.objective, TokenObjective):
            # From a zero bias, the quickest way to learn that most words are O is to give every word the same state.
            output_layer(self.model).bias.data.copy_(self.objective.log_priors())
        peak_lr, lr_factors = self.configure_training()
        options = FitOptions(
            peak_lr, self.snapshot, self.folder, lr_factors, settings.weight_averaging, self.last_epoch
        )
        metrics = fit(self.network, self.objective, options, settings, trainer.context, trainer.hardware)
        return metrics | {"texts_cut": self.objective.texts_cut}

    def logits(self, examples: Examples) -> Any:
        return self.objective.logits(self.network, examples)

    def save(self, adjustment: LogitAdjustment) -> None:
        # The objective's initial adjustment and then this one are folded into the output layer.
        objective, output = self.objective, output_layer(self.model)
        if (bias := objective.initial.bias + adjustment.bias / objective.initial.scale).any():
            output.bias.data += torch.tensor(bias, dtype=torch.float32, device=self.network.device)
        for parameter in output.parameters():
            parameter.data *= objective.initial.scale * adjustment.scale
        reads_context = objective.train.contexts is not None
        save_classifier(self.model, self.tokenizer, objective.max_length, reads_context, self.folder)

    @property
    def head_options(self) -> dict[str, Any]:
        """The settings that our own pooling heads take, as far as the method has them."""
        return self.settings.model_dump(include={"dropout", "compatibility", "distribution"})
