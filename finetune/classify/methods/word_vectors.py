"""The methods that train a small network on fixed word vectors: `te`, `dan`, `att-lstm`, `lstm` and `cnn`."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers.processors import TemplateProcessing
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ....core.errors import UserError
from ....inference.networks import label_maps
from ....modeling.classifiers import ClassifierConfig
from ....modeling.config import EncoderConfig
from ....modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ....tasks.task import LogitAdjustment, Task
from ....tokenizer.serialization import load_tokenizer
from ....vectors.settings import VECTORS_FILE
from ...splits import manifest_of
from ..settings import WordVectorSettings
from .network import NetworkEstimator

HIDDEN_SIZES = {"att-lstm": 128, "lstm": 2 * 128, "cnn": 3 * 100}  # the other methods keep the size of the vectors
MIN_ALIGNMENT = 0.7


class WordVectorEstimator(NetworkEstimator[WordVectorSettings]):
    def initial_model(self, task: Task) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
        settings, folder = self.settings, Path(self.settings.vectors or "")
        if settings.swap_vectors:
            require_aligned(folder, Path(settings.swap_vectors))
        vectors = _load_vectors(folder)
        words, width = vectors.shape
        layers, hidden = getattr(settings, "layers", 1), HIDDEN_SIZES.get(settings.method, width)
        body = EncoderConfig(
            *("bert", words, settings.max_length, layers, hidden),
            heads=8,
            head_size=64,
            feed_forward=width,
            embedding=width,
            activation="relu",
            norm_eps=1e-5,
            position_encoding="sinusoidal" if getattr(settings, "positions", False) else "none",
        )
        config = ClassifierConfig(settings.method, body, pooling=self._pooling, **self.head_options)
        model = TuitbertForSequenceClassification(TuitbertConfig.of(config, **label_maps(task.labels)))
        model.model.encoder.embeddings.weight.copy_(_standardise(vectors, like=vectors))
        return model, self._tokenizer_of(folder)

    def save(self, adjustment: LogitAdjustment) -> None:
        if self.settings.swap_vectors:
            model: Any = self.model
            folder = Path(self.settings.swap_vectors)
            vectors = _standardise(_load_vectors(folder), like=_load_vectors(Path(self.settings.vectors or "")))
            model.model.encoder.embeddings = nn.Embedding.from_pretrained(vectors)
            model.config.classifier["body"]["vocab_size"] = len(vectors)
            self.tokenizer = self._tokenizer_of(folder)
        super().save(adjustment)

    @property
    def _pooling(self) -> Any:
        return getattr(self.settings, "pooling", None) or "mean"

    def _tokenizer_of(self, folder: Path) -> PreTrainedTokenizerFast:
        tokenizer = load_tokenizer(folder)
        if self._pooling == "co-attention":  # no other pooling needs to know where the context starts
            special_tokens = [("[CLS]", tokenizer.cls_token_id)]
            tokenizer.backend_tokenizer.post_processor = TemplateProcessing("[CLS] $A", "[CLS] $A $B:1", special_tokens)
            tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
        return tokenizer


def require_aligned(vectors: Path, swap_vectors: Path) -> None:
    """Refuse `swap_vectors` that lie in another space than the `vectors` that the classifier is trained on."""
    first, second = _load_vectors(vectors), _load_vectors(swap_vectors)
    if first.shape[1] != second.shape[1]:
        raise UserError(f"swap_vectors are {second.shape[1]} wide, and vectors {first.shape[1]}. Give them align_to.")
    stages = [manifest_of(folder).get("settings", {}) for folder in (vectors, swap_vectors)]
    trained_apart = any(each.get("corpus") for each in stages) and not any(each.get("align_to") for each in stages)
    first_ids, second_ids = (load_tokenizer(folder).get_vocab() for folder in (vectors, swap_vectors))
    shared = [word for word in first_ids.keys() & second_ids.keys() if first[first_ids[word]].any()]
    first, second = first[[first_ids[word] for word in shared]], second[[second_ids[word] for word in shared]]
    if trained_apart or not _alignment(first, second) > MIN_ALIGNMENT:  # written so that NaN fails too
        raise UserError(
            "swap_vectors are not aligned with vectors, so the classifier could not read them. "
            "In the stage that makes them, set align_to to the classifier's vectors."
        )


def _alignment(first: Tensor, second: Tensor) -> float:
    """Return how well two sets of vectors for the same words match, as a share of what the best rotation gives.

    It is 1 after `align_to`, and near 0 for unrelated spaces. Files that were aligned by another tool pass too.
    """
    covariance = (first - first.mean(dim=0)).T @ (second - second.mean(dim=0))
    return (covariance.trace() / torch.linalg.matrix_norm(covariance, "nuc")).item()


def _load_vectors(folder: Path) -> Tensor:
    return load_file(folder / VECTORS_FILE)["vectors"]


def _standardise(vectors: Tensor, like: Tensor) -> Tensor:
    """Use the mean and deviation of `like`, so that one learning rate suits any vectors. Special tokens stay zero."""
    mean = like.sum(dim=0) / like.any(dim=1).sum()
    centred, reference = ((each - mean) * each.any(dim=1, keepdim=True) for each in (vectors, like))
    return centred / reference.std()
