"""The untrained model and the tokenizer that a neural method starts from."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers.processors import TemplateProcessing
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ....core.errors import UserError
from ....inference.encoders import classifier_on, label_names, without_attention_dropout
from ....inference.folders import has_unmarked_pooling_layer, load_config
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
from ...splits import manifest_of
from ..settings import ClassifySettings

WIDTHS = {"att-lstm": 128, "lstm": 2 * 128, "cnn": 3 * 100}  # of a word's state; by default that of its vector
LEAST_ALIGNMENT = 0.7


def starting_point(settings: ClassifySettings, task: Task) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    if settings.vectors:
        model, tokenizer = (
            _on_vectors(Path(settings.vectors), settings, task.labels),
            _of_words(settings.vectors, settings),
        )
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
    has_own_head = isinstance(config, TuitbertConfig) or has_unmarked_pooling_layer(folder)
    if pooling not in stock_poolings or settings.layer_mix or has_own_head:
        options = {
            "pooling": "none" if per_token else pooling,
            "layer_mix": settings.layer_mix,
            **_head_options(settings),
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
    vectors = load_file(folder / VECTORS_FILE)["vectors"]
    words, width = vectors.shape
    body = Shape(
        *("bert", words, settings.max_length, settings.layers, WIDTHS.get(settings.method, width)),
        heads=8,
        head_size=64,
        feed_forward=width,
        embedding=width,
        activation="relu",
        norm_eps=1e-5,
        position_encoding="sinusoidal" if settings.positions else "none",
    )
    shape = ClassifierShape(settings.method, body, pooling=settings.pooling or "mean", **_head_options(settings))
    model = TuitbertForSequenceClassification(TuitbertConfig.of(shape, **label_names(labels)))
    model.model.encoder.embeddings.weight.copy_(_standardised(vectors, vectors))
    return model


def swapping(settings: ClassifySettings) -> Callable[[Any], PreTrainedTokenizerFast]:
    """What puts the table of `swap_vectors` into the trained model, and returns its tokenizer."""
    folders = [Path(each or "") for each in (settings.vectors, settings.swap_vectors)]
    learnt, other = (load_file(each / VECTORS_FILE)["vectors"] for each in folders)
    if learnt.shape[1] != other.shape[1]:
        raise UserError(f"swap_vectors are {other.shape[1]} wide, and vectors {learnt.shape[1]}. Give them align_to.")
    if _trained_apart(folders) or not _alignment(folders, learnt, other) > LEAST_ALIGNMENT:
        raise UserError(
            "swap_vectors are not aligned with vectors, so the classifier could not read them. "
            "In the stage that makes them, set align_to to the classifier's vectors."
        )

    def swap(model: Any) -> PreTrainedTokenizerFast:
        model.model.encoder.embeddings = nn.Embedding.from_pretrained(_standardised(other, learnt))
        model.config.classifier["body"]["vocab_size"] = len(other)
        return _of_words(folders[1], settings)

    return swap


def _trained_apart(folders: list[Path]) -> bool:
    made = [manifest_of(each).get("settings", {}) for each in folders]
    return any(each.get("corpus") for each in made) and not any(each.get("align_to") for each in made)


def _alignment(folders: list[Path], first: Tensor, second: Tensor) -> float:
    """How well the shared words' vectors match, as a share of the best that any rotation gives.

    It is 1 after `align_to`, and near 0 for unrelated spaces. Files that were aligned elsewhere pass too.
    """
    ours, theirs = (load_tokenizer(each).get_vocab() for each in folders)
    shared = [word for word in ours.keys() & theirs.keys() if first[ours[word]].any()]
    first, second = first[[ours[word] for word in shared]], second[[theirs[word] for word in shared]]
    covariance = (first - first.mean(dim=0)).T @ (second - second.mean(dim=0))
    return (covariance.trace() / torch.linalg.matrix_norm(covariance, "nuc")).item()


def _standardised(vectors: Tensor, like: Tensor) -> Tensor:
    """By the mean and spread of `like`, so that one learning rate suits any origin. The special tokens stay zero."""
    mean = like.sum(dim=0) / like.any(dim=1).sum()
    centred, reference = ((each - mean) * each.any(dim=1, keepdim=True) for each in (vectors, like))
    return centred / reference.std()


def _of_words(folder: str | Path, settings: ClassifySettings) -> PreTrainedTokenizerFast:
    tokenizer = load_tokenizer(folder)
    if settings.pooling == "co-attention":  # which alone must know where the context starts
        opener = [("[CLS]", tokenizer.cls_token_id)]
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing("[CLS] $A", "[CLS] $A $B:1", opener)
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    return tokenizer


def _head_options(settings: ClassifySettings) -> dict[str, Any]:
    return settings.model_dump(include={"dropout", "compatibility", "distribution"})
