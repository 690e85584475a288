"""Any encoder's masked loss on any texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel, PreTrainedTokenizerFast
from xxhash import xxh3_64_intdigest

from ..core.errors import UserError
from ..core.progress import batches_with_progress
from ..core.stage import Metrics
from ..core.stateless_random import random_bits
from ..inference.networks import batches_by_length, max_input_length
from ..modeling.packing import offsets_within
from ..scoring.resampling import RowStatistics, bootstrap_sums, percentile_interval
from ..tokenizer.encoding import TextEncoder, Tokens
from .data.masking import Vocabulary, choose_targets, corrupt
from .settings import MaskingSettings

# BERT's own masking, whatever a model was trained with, so that all models get the same task.
MASKING = MaskingSettings(strategy="token", rate=0.15)
MAX_LENGTH = 128


def masked_scores(model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, texts: Sequence[str]) -> Metrics:
    """Return the loss in nats and the accuracy on the masked tokens, with bootstrap intervals over the texts."""
    encoder, vocabulary = TextEncoder(tokenizer), Vocabulary.of(tokenizer)
    max_length, parts, cut = min(MAX_LENGTH, tokenizer.model_max_length, max_input_length(model)), [], 0
    for batch in batches_with_progress(texts, "Scoring", size=1024):
        sequences, truncated = encoder.sequences(batch, max_length)
        cut += truncated
        for rows in batches_by_length(sequences, model.device):
            parts.append(_row_statistics(model, [sequences[row] for row in rows], vocabulary))
    rows = np.concatenate(parts)
    if not len(rows := rows[rows[:, -1] > 0]):
        raise UserError("None of these texts has a word that the model's vocabulary can spell.")
    statistics = RowStatistics([rows], np.ones(len(rows), np.int64))
    scores, samples = _metrics(rows.sum(axis=0)), _metrics(bootstrap_sums(statistics, np.random.default_rng(0))[0])
    return {name: round(float(value), 4) for name, value in scores.items()} | {
        "rows": len(rows),
        "masked_tokens": int(rows[:, -1].sum()),
        "texts_cut": cut,
        "intervals": {name: percentile_interval(each, 4) for name, each in samples.items()},
    }


def _metrics(sums: NDArray) -> dict[str, NDArray]:
    loss, correct, targets = sums.T
    return {"masked_loss": loss / targets, "masked_accuracy": 100 * correct / targets}


def mask(sequences: Sequence[Tokens], vocabulary: Vocabulary) -> tuple[NDArray, NDArray, NDArray]:
    """Return the masked ids end to end, the rows of the targets, and their labels.

    A text's masks depend only on its own ids, so every model with one vocabulary gets the same ones in any file.
    """
    each_ids = [np.array(each.ids, np.int64) for each in sequences]
    ids, lengths = np.concatenate(each_ids), np.array(list(map(len, each_ids)))
    hashes = np.array([xxh3_64_intdigest(each.tobytes()) for each in each_ids], np.uint64)
    keys = random_bits(np.repeat(hashes, lengths), offsets_within(lengths))
    rows = choose_targets(ids, lengths, keys, vocabulary, MASKING)
    labels = ids[rows]
    ids[rows] = corrupt(labels, keys[rows], vocabulary)
    return ids, rows, labels


@torch.inference_mode()
def _row_statistics(model: PreTrainedModel, sequences: Sequence[Tokens], vocabulary: Vocabulary) -> NDArray:
    """Return each text's summed loss, its number of right answers and its number of targets."""
    ids, rows, labels = (torch.from_numpy(each).to(model.device) for each in mask(sequences, vocabulary))
    lengths = [len(each.ids) for each in sequences]
    padded = pad_sequence(list(ids.split(lengths)), batch_first=True)
    is_token = pad_sequence(list(torch.ones_like(ids).split(lengths)), batch_first=True)
    texts, positions = is_token.nonzero()[rows].T

    def only_targets(_: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        return inputs[0][texts, positions]

    # The logits of all the tokens would be most of the work. A model that has no such layer to hook gives them all.
    output_layer = model.get_output_embeddings() or torch.nn.Identity()
    with output_layer.register_forward_pre_hook(only_targets):
        logits = model(input_ids=padded, attention_mask=is_token).logits
    logits = logits[texts, positions] if logits.dim() == 3 else logits
    columns = [F.cross_entropy(logits, labels, reduction="none"), logits.argmax(dim=1) == labels, labels >= 0]
    return np.column_stack([np.bincount(texts.cpu(), each.double().cpu(), len(lengths)) for each in columns])
