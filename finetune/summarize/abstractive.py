"""The method `abstractive`: an encoder-decoder learns to write each token of the summary after those before it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    BertConfig,
    EncoderDecoderModel,
    GenerationConfig,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)

from ...core.errors import UserError
from ...core.stage import Metrics
from ...inference.folders import load_config, load_pretrained, save_stock, save_tokenizer, trained_weights
from ...inference.generative.writer import Writer
from ...inference.networks import batches_by_length, longest_input
from ...inference.selection import Reading
from ...modeling.families import FAMILIES
from ...modeling.packing import Integers
from ...tokenizer.loading import load_tokenizer
from .objectives import Pairs, Summarization
from .settings import SummarizeSettings

LONGEST_SUMMARY = 256  # in tokens; the rest of a reference is not learnt
_VOCABULARY = ("encoder.embeddings.words.weight", "word_transform.weight", "word_norm.weight", "word_bias")


def untrained(settings: SummarizeSettings) -> Writer:
    folder, tokenizer = Path(settings.encoder or ""), load_tokenizer(settings.encoder or "")
    whole = load_config(folder).is_encoder_decoder
    model = load_pretrained(AutoModelForSeq2SeqLM, folder) if whole else _warm_started(folder, tokenizer)
    model.config.update({"summary_language": settings.language})
    return Writer(model, tokenizer, Reading(settings.language, max_length=settings.max_length))


def _warm_started(folder: Path, tokenizer: PreTrainedTokenizerFast) -> PreTrainedModel:
    """Both halves start from the encoder, and the attention between them is new (Rothe et al., 2020)."""
    config: Any = load_config(folder)
    if (family := FAMILIES.get(config.model_type)) is None:
        raise UserError(
            f"encoder: abstractive takes a sequence-to-sequence model, or a stock {', '.join(FAMILIES)}; "
            f"this is a '{config.model_type}'."
        )
    encoder, weights = (
        load_pretrained(AutoModel, folder, fresh_head=True),
        trained_weights(AutoModelForMaskedLM, folder),
    )
    if getattr(encoder, "pooler", None):
        encoder.pooler.requires_grad_(False)  # nothing reads it
    if family.architecture != "bert":
        # transformers has no decoder with such layers. A BERT's can take only what was learnt of the vocabulary.
        sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "pad_token_id")
        config = BertConfig(**{key: getattr(config, key) for key in sizes}, intermediate_size=4 * config.hidden_size)
        weights = {
            FAMILIES["bert"].weight_name(name): weights.get(family.weight_name(name) or "") for name in _VOCABULARY
        }
    config.update({"is_decoder": True, "add_cross_attention": True})
    decoder = AutoModelForCausalLM.from_config(config)
    for name, own in decoder.state_dict().items():
        if (learnt := weights.get(name)) is not None and learnt.shape == own.shape:
            own.copy_(learnt)
    model = EncoderDecoderModel(encoder=encoder, decoder=decoder)
    marks = {"decoder_start_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    model.config.update(marks := marks | {"pad_token_id": tokenizer.pad_token_id})
    model.generation_config = GenerationConfig(**marks)
    return model


class Writing(Summarization):
    """Dev is scored by its loss, since writing its summaries after every epoch would outlast the training."""

    def __init__(self, writer: Writer, train: Pairs, dev: Pairs, settings: SummarizeSettings) -> None:
        self.writer = writer
        self.documents, self.dev_documents = (writer.tokens(each.texts) for each in (train, dev))
        self.summaries, self.dev_summaries = map(self._targets, (train, dev))
        super().__init__(train, dev, settings, np.array([len(each.ids) for each in self.documents]))
        self.weights = np.array(list(map(len, self.summaries)), float)

    def _targets(self, pairs: Pairs) -> list[list[int]]:
        model = self.writer.model
        limit = min(LONGEST_SUMMARY, longest_input(model.get_decoder()) - 1)
        sequences, _ = self.writer.encoder.sequences(pairs.summaries, limit)
        return [each.ids[each.ids[0] == model.generation_config.decoder_start_token_id :] for each in sequences]

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        losses = network([self.documents[row] for row in rows], [self.summaries[row] for row in rows])
        return losses.sum(dim=1) / losses.new_tensor(self.weights[rows])

    @torch.no_grad()
    def dev_score(self, network: nn.Module) -> float:
        total = sum(
            network([self.dev_documents[row] for row in rows], [self.dev_summaries[row] for row in rows]).sum().item()
            for rows in batches_by_length(self.dev_documents, self.writer.model.device)
        )
        return -total / sum(map(len, self.dev_summaries))

    def save(self, folder: Path) -> Metrics:
        """It writes summaries as long as all but the shortest quarter and the longest twentieth of those in train."""
        model, (fewest, most) = self.writer.model, np.percentile(self.weights, [25, 95]).astype(int).tolist()
        marks = {key: value for key, value in model.generation_config.to_dict().items() if key.endswith("_token_id")}
        search = {"num_beams": self.settings.beams, "no_repeat_ngram_size": 3 * self.settings.block_trigrams}
        model.generation_config = GenerationConfig(**marks, **search, min_length=fewest, max_length=most + 1)
        save_stock(model, folder)
        save_tokenizer(self.writer.tokenizer, self.writer.max_length, folder)
        return {"documents_cut": self.writer.texts_cut}
