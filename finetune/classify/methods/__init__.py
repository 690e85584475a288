"""The table of classification methods."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    trainer: str  # `module:function`, from a `Run` to what is `Trained`; imported only by the process that trains
    needs: str | None  # the key that names what it starts from
    options: tuple[str, ...]  # its other keys. A key that no method lists applies to all
    defaults: dict[str, Any] = field(default_factory=dict)
    usual_epochs: int = 3

    @property
    def takes_steps(self) -> bool:
        """Then it trains on every rank, and can stop and resume within a run."""
        return "epochs" in self.options

    @property
    def keeps_vectors(self) -> bool:
        """Whether the texts' vectors are the same after training as before."""
        return "phrases" in self.options


_LEARNING = ("refit", "transfer", "train_on", "teacher", "corpus", "teacher_examples", "teacher_labels")
_VECTORS = (*_LEARNING, "max_length", "conventions", "phrases", "phrase_weight")
_NETWORK = (
    *(*_LEARNING, "class_weights", "teacher_weight", "soft_labels"),
    *("epochs", "batch_size", "lr", "warmup", "weight_decay", "dropout", "weight_averaging", "max_length", "seeds"),
)
ATTENTION = ("compatibility", "distribution", "lexicons", "lexicon_weight")
_ENCODER = (*_NETWORK, *ATTENTION, "pooling", "layer_mix", "frozen_layers", "layer_decay", "conventions")


def _on_words(*options: str, epochs: int, **defaults: Any) -> Method:
    return Method("neural:train_network", "vectors", (*_NETWORK, "swap_vectors", *options), defaults, epochs)


METHODS = {
    "encoder": Method("neural:train_network", "encoder", _ENCODER),
    "te": _on_words(*ATTENTION, "pooling", "layers", "positions", epochs=20, dropout=0.7),
    "dan": _on_words("layers", epochs=30, dropout=0.3),
    "att-lstm": _on_words(*ATTENTION, epochs=15, dropout=0.5),
    "lstm": _on_words(*ATTENTION, "pooling", epochs=15, dropout=0.5, pooling="max"),
    "cnn": _on_words(*ATTENTION, "pooling", epochs=15, dropout=0.5, pooling="max"),
    "frozen": Method("frozen:frozen", "encoder", (*_VECTORS, "class_weights", "penalty")),
    "prototypes": Method("frozen:prototypes", "encoder", (*_VECTORS, "distance")),
    "zero-shot": Method("zero_shot:zero_shot", "encoder", ("max_length", "phrases")),
    "tfidf": Method("training:tfidf", None, (*_LEARNING, "class_weights", "cost")),
    "average": Method("training:average", "members", ("member_weights",)),
}


def methods_with(key: str) -> list[str]:
    return [name for name, method in METHODS.items() if key in (method.needs, *method.options)] or list(METHODS)
