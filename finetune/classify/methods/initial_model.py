"""The untrained model and the tokenizer that a neural method starts from."""

from pathlib import Path

from safetensors.torch import load_file
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ....inference.encoders import classifier_on, label_names, without_attention_dropout
from ....inference.folders import load_config
from ....inference.networks import load_classifier_model
from ....inference.neural import output_layer
from ....modeling.classifiers import ClassifierShape
from ....modeling.families import FAMILIES
from ....modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ....modeling.shape import Shape
from ....modeling.stock import shape_of, stock_pooling
from ....tasks import SINGLE_LABEL, TASKS
from ....tasks.task import Task
from ....tokenizer.conventions import with_conventions
from ....tokenizer.loading import load_tokenizer
from ....vectors.settings import VECTORS_FILE
from ..settings import ClassifySettings

LSTM_WIDTH = 128


def starting_point(settings: ClassifySettings, task: Task) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    if settings.vectors:
        model, tokenizer = _on_vectors(Path(settings.vectors), settings, task.labels), load_tokenizer(settings.vectors)
    else:
        folder = Path(settings.encoder or "")
        tokenizer, model = with_conventions(folder, settings.conventions), _on_encoder(folder, settings, task)
    model.config.update(task.config())
    return model, tokenizer


def _on_encoder(folder: Path, settings: ClassifySettings, task: Task) -> PreTrainedModel:
    config, per_token = load_config(folder), TASKS[task.name].per_token
    family = FAMILIES.get(config.model_type) if shape_of(config) else None
    pooling = settings.pooling or (stock_pooling(config) if family else "first")
    stock_poolings = family.poolings if family else {"first": {}}
    if pooling not in stock_poolings or settings.layer_mix or isinstance(config, TuitbertConfig):
        options = {
            "pooling": "none" if per_token else pooling,
            "layer_mix": settings.layer_mix,
            "dropout": settings.dropout,
        }
        return classifier_on(folder, task.labels, **options)
    config.update(stock_poolings[pooling])
    config.update(label_names(task.labels) | task.config())
    model = load_classifier_model(folder, without_attention_dropout(config), fresh_head=True, per_token=per_token)
    if task.name != SINGLE_LABEL:  # a head that happens to fit would hold another model's scale, thresholds or tags
        nn.init.normal_(output_layer(model).weight, std=0.02)
        nn.init.zeros_(output_layer(model).bias)
    return model


def _on_vectors(folder: Path, settings: ClassifySettings, labels: list[str]) -> PreTrainedModel:
    assert settings.method in ("te", "dan", "att-lstm")
    vectors = load_file(folder / VECTORS_FILE)["vectors"]
    words, width = vectors.shape
    hidden = LSTM_WIDTH if settings.method == "att-lstm" else width
    body = Shape(
        *("bert", words, settings.max_length, settings.layers, hidden),
        heads=8,
        head_size=64,
        feed_forward=width,
        embedding=width,
        activation="relu",
        norm_eps=1e-5,
        position_encoding="sinusoidal" if settings.positions else "none",
    )
    shape = ClassifierShape(settings.method, body, pooling=settings.pooling or "mean", dropout=settings.dropout)
    model = TuitbertForSequenceClassification(TuitbertConfig.of(shape, **label_names(labels)))
    # Standardised, so that one learning rate suits vectors of any origin. The special tokens stay zero.
    real = vectors.any(dim=1, keepdim=True)
    centred = (vectors - vectors.sum(dim=0) / real.sum()) * real
    model.model.encoder.embeddings.weight.copy_(centred / centred.std())
    return model
