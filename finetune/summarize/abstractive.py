"""The `abstractive` method: fine-tune a sequence-to-sequence model, or one that is warm-started from an encoder."""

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
from ...inference.networks import batches_by_length, max_input_length
from ...inference.summarizers.base import SummaryOptions
from ...inference.summarizers.seq2seq import Seq2SeqSummarizer
from ...modeling.families import FAMILIES
from ...modeling.packing import Integers
from ...tokenizer.serialization import load_tokenizer
from ..splits import Columns
from .data import SummaryDataset
from .method import SummarizationMethod
from .settings import SummarizeSettings

MAX_SUMMARY_TOKENS = 256  # a longer reference is truncated
_VOCABULARY_WEIGHTS = ("encoder.embeddings.words.weight", "word_transform.weight", "word_norm.weight", "word_bias")


def initial_summarizer(settings: SummarizeSettings) -> Seq2SeqSummarizer:
    folder, tokenizer = Path(settings.encoder or ""), load_tokenizer(settings.encoder or "")
    is_seq2seq = load_config(folder).is_encoder_decoder
    model = load_pretrained(AutoModelForSeq2SeqLM, folder) if is_seq2seq else _warm_started(folder, tokenizer)
    model.config.update({"summary_language": settings.language})
    return Seq2SeqSummarizer(model, tokenizer, SummaryOptions(settings.language, max_length=settings.max_length))


def _warm_started(folder: Path, tokenizer: PreTrainedTokenizerFast) -> PreTrainedModel:
    """Return an encoder-decoder with both sides initialised from the encoder (Rothe et al., 2020)."""
    config: Any = load_config(folder)
    if (family := FAMILIES.get(config.model_type)) is None:
        raise UserError(
            f"encoder: abstractive takes a sequence-to-sequence model, or a stock {', '.join(FAMILIES)}; "
            f"this is a '{config.model_type}'."
        )
    encoder = load_pretrained(AutoModel, folder, fresh_head=True)
    weights = trained_weights(AutoModelForMaskedLM, folder)
    if getattr(encoder, "pooler", None):
        encoder.pooler.requires_grad_(False)  # it gets no gradient
    if family.architecture != "bert":
        # transformers has no decoder with such layers, so a BERT decoder takes only the embeddings and the LM head.
        sizes = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "pad_token_id")
        config = BertConfig(**{key: getattr(config, key) for key in sizes}, intermediate_size=4 * config.hidden_size)
        weights = {
            FAMILIES["bert"].weight_name(name): weights.get(family.weight_name(name) or "")
            for name in _VOCABULARY_WEIGHTS
        }
    config.update({"is_decoder": True, "add_cross_attention": True})
    decoder = AutoModelForCausalLM.from_config(config)
    for name, own in decoder.state_dict().items():
        if (pretrained := weights.get(name)) is not None and pretrained.shape == own.shape:
            own.copy_(pretrained)
    model = EncoderDecoderModel(encoder=encoder, decoder=decoder)
    token_ids = {"decoder_start_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    model.config.update(token_ids := token_ids | {"pad_token_id": tokenizer.pad_token_id})
    model.generation_config = GenerationConfig(**token_ids)
    return model


class AbstractiveMethod(SummarizationMethod):
    """The epoch is chosen by the dev loss, since generating after every epoch would take longer than training."""

    summarizer: Seq2SeqSummarizer

    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        super().__init__(settings, splits, initial_summarizer(settings).to(device))
        self.documents, self.dev_documents = (self.summarizer.tokens(each.texts) for each in (self.train, self.dev))
        self.summaries, self.dev_summaries = map(self._targets, (self.train, self.dev))
        self.peak_lr = settings.peak_lr(self.summarizer.model.get_encoder().config.hidden_size)
        self.lengths = np.array([len(each.ids) for each in self.documents])
        self.weights = np.array(list(map(len, self.summaries)), float)

    def _targets(self, data: SummaryDataset) -> list[list[int]]:
        model = self.summarizer.model
        limit = min(MAX_SUMMARY_TOKENS, max_input_length(model.get_decoder()) - 1)
        sequences, _ = self.summarizer.encoder.sequences(data.summaries, limit)
        return [each.ids[each.ids[0] == model.generation_config.decoder_start_token_id :] for each in sequences]

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        losses = network([self.documents[row] for row in rows], [self.summaries[row] for row in rows])
        return losses.sum(dim=1) / losses.new_tensor(self.weights[rows])

    @torch.no_grad()
    def dev_score(self, network: nn.Module) -> float:
        total = sum(
            network([self.dev_documents[row] for row in rows], [self.dev_summaries[row] for row in rows]).sum().item()
            for rows in batches_by_length(self.dev_documents, self.summarizer.model.device)
        )
        return -total / sum(map(len, self.dev_summaries))

    def save(self, folder: Path) -> Metrics:
        """Save it to generate between the 25th and the 95th percentile of the training summaries' lengths."""
        model, (shortest, longest) = self.summarizer.model, np.percentile(self.weights, [25, 95]).astype(int).tolist()
        token_ids = {
            key: value for key, value in model.generation_config.to_dict().items() if key.endswith("_token_id")
        }
        search = {"num_beams": self.settings.beams, "no_repeat_ngram_size": 3 * self.settings.block_trigrams}
        model.generation_config = GenerationConfig(**token_ids, **search, min_length=shortest, max_length=longest + 1)
        save_stock(model, folder)
        save_tokenizer(self.summarizer.tokenizer, self.summarizer.max_length, folder)
        return {"documents_cut": self.summarizer.texts_cut}
