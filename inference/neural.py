"""The classifier and the embedder of a `transformers` folder."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from xxhash import xxh3_128

from .. import __version__
from ..core.errors import UserError
from ..modeling.classifiers import PooledClassifier
from ..modeling.packing import mean_pool
from ..tasks import TASKS, task_from_config
from ..tasks.words import word_logits
from ..tokenizer.conventions import load_with_conventions
from ..tokenizer.encoding import TextEncoder, Tokens
from .classifier import Classifier, Contexts, Floats
from .folders import load_config
from .formats import TRANSFORMERS, config_of, format_of
from .networks import (
    Network,
    batches_by_length,
    classifier_from_encoder,
    load_classifier_model,
    max_input_length,
    pack,
    with_smaller_batches_if_needed,
)


def resolve_device(device: str | None) -> torch.device:
    """Return the named device after checking that it works. The default is a GPU if there is one."""
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:  # each backend raises another type
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"The device {device!r} cannot be used ({reason}). Name one such as 'cpu' or 'cuda:0'."
        ) from None


def output_layer(model: nn.Module) -> nn.Linear:
    """Return the linear layer that gives the logits. It is found by name, since XLM-R lists its head first."""
    layers = {name: module for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    return layers[([name for name in layers if "classifier" in name] or list(layers))[-1]]


class NeuralClassifier(Classifier):
    def __init__(self, folder: Path, device: str | None = None) -> None:
        config, self.task = load_config(folder), task_from_config(config_of(folder))
        model = load_classifier_model(folder, config, per_token=TASKS[self.task.name].per_token)
        self.tokenizer = load_with_conventions(folder)
        self.reads_context = getattr(config, "reads_context", False)
        self.encoder = TextEncoder(self.tokenizer)
        self.max_length = min(self.tokenizer.model_max_length, max_input_length(model))
        self.network = Network(model).to(resolve_device(device)).eval()

    def tokens(self, texts: Sequence[str], contexts: Contexts = None) -> list[Tokens]:
        sequences, cut = self.encoder.sequences(texts, self.max_length, contexts if self.reads_context else None)
        self.texts_cut += cut
        return sequences

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Any:
        if self.network.per_token:
            return word_logits(self.encoder.backend, texts, self.max_length, self.network.token_logits)
        return self.network.logits(self.tokens(texts, contexts)).double().numpy()

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        sequences, model, pooled = self.tokens(texts, contexts), self.network.model, []

        def record_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            states = inputs[0].float().cpu()
            pooled.append(states.reshape(len(states), -1, states.shape[-1]).mean(dim=1))

        # A pooling head uses its output layer's weights without calling the layer, so its norm is hooked too.
        output = output_layer(model)
        with ExitStack() as hooks:
            for module in [output, model.norm] if isinstance(model, PooledClassifier) else [output]:
                hooks.enter_context(module.register_forward_pre_hook(record_input))
            logits = self.network.logits(sequences).double().numpy()
        order = [row for rows in batches_by_length(sequences, self.network.device) for row in rows]
        # The vectors of an attempt that ran out of memory come first.
        return logits, torch.cat(pooled)[torch.tensor(order).argsort() - len(order)].double().numpy() if order else None


class Embedder:
    """Embeds a text as the mean of an encoder's final token states."""

    def __init__(self, folder: Path, device: str | None = None, conventions: str = "auto", limit: int = 0) -> None:
        """Load the encoder of any model. `limit` truncates texts to that many tokens, in place of its own length."""
        if format_of(folder).embedder != TRANSFORMERS.embedder:
            raise UserError(f"{folder} has no single encoder. Name an encoder, or a classifier fine-tuned from one.")
        model = classifier_from_encoder(folder, labels=["", " "])  # its head is never used
        self.tokenizer = load_with_conventions(folder, conventions)
        self.model: PooledClassifier = model.model.to(resolve_device(device)).eval()
        self.encoder, self.width = TextEncoder(self.tokenizer), self.model.classifier.in_features
        self.max_length = min(limit or self.tokenizer.model_max_length, max_input_length(model))

    @with_smaller_batches_if_needed
    @torch.no_grad()
    def embed(self, texts: Sequence[str], contexts: Contexts = None) -> NDArray[np.float32]:
        sequences, _ = self.encoder.sequences(texts, self.max_length, contexts)
        weight = self.model.classifier.weight
        vectors = weight.new_empty(len(texts), self.width)
        for rows in batches_by_length(sequences, weight.device):
            batch = pack([sequences[row] for row in rows], weight.device)
            vectors[rows] = mean_pool(self.model.encoder(batch.with_all_outputs()), batch).float()
        return vectors.cpu().numpy()

    def embed_and_mark_cut(self, texts: Sequence[str], contexts: Contexts = None) -> NDArray:
        """Return the embeddings with a last column that is 1 for a truncated text, which is how a cache keeps them."""
        pairs = zip(texts, contexts or [None] * len(texts), strict=True)
        cut = [self.encoder.sequences([text], self.max_length, [context])[1] for text, context in pairs]
        return np.column_stack([self.embed(texts, contexts), np.array(cut, np.float32)])

    def fingerprint(self) -> str:
        """Return a hash of everything but the text that decides an embedding."""
        self.encoder.backend.no_truncation()
        settings = __version__, self.model.config, self.max_length, self.encoder.uses_token_type_ids
        digest = xxh3_128(f"{settings} {self.encoder.backend.to_str()}".encode())
        for tensor in self.model.encoder.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()
