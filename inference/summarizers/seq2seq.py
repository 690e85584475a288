"""The abstractive summarizer: a sequence-to-sequence model, decoded as its generation_config.json says."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, PreTrainedModel, PreTrainedTokenizerFast

from ...tokenizer.documents import Language, split_reference
from ...tokenizer.encoding import TextEncoder, Tokens
from ...tokenizer.serialization import load_tokenizer
from ..folders import load_pretrained
from ..formats import summary_prefix
from ..networks import batches_by_length, max_input_length, with_smaller_batches_if_needed
from ..neural import resolve_device
from .base import Summarizer, SummaryOptions


class Seq2SeqSummarizer(Summarizer, nn.Module):
    truncation_unit = "documents"

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, options: SummaryOptions) -> None:
        super().__init__()
        self.model: Any = model.eval()
        self.tokenizer, self.encoder, self.options = tokenizer, TextEncoder(tokenizer), options
        self.max_length = min(options.max_length, max_input_length(self.model.get_encoder()))

    @classmethod
    def load(cls, folder: Path, device: str | None, language: Language) -> Self:
        """Load one from a folder. `language` applies only to a model that does not store its own."""
        model, tokenizer = load_pretrained(AutoModelForSeq2SeqLM, folder), load_tokenizer(folder)
        options = SummaryOptions(
            getattr(model.config, "summary_language", language), max_length=tokenizer.model_max_length
        )
        return cls(model, tokenizer, options).to(resolve_device(device))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, since the stock dropout would make the result depend on the micro-batch size."""
        return self

    def tokens(self, documents: Sequence[str]) -> list[Tokens]:
        prefix = summary_prefix(self.model.config.to_dict())
        sequences, cut = self.encoder.sequences([prefix + each for each in documents], self.max_length)
        self.texts_cut += cut
        return sequences

    def forward(self, documents: Sequence[Tokens], summaries: Sequence[list[int]]) -> Tensor:
        """Return the teacher-forced loss of each summary token, as [documents, longest summary]."""
        start, targets = self.model.generation_config.decoder_start_token_id, self._padded(summaries)
        shifted = self._padded([[start, *each[:-1]] for each in summaries]).clamp(min=0)
        logits = self.model(**self._inputs(documents), decoder_input_ids=shifted, use_cache=False).logits
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="none")
        return losses.view_as(targets)

    @with_smaller_batches_if_needed
    @torch.no_grad()
    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        """Return the sentences of each generated summary, or only the first `k` of them."""
        nonempty = [row for row, each in enumerate(documents) if each.strip()]
        sequences, summaries = self.tokens([documents[row] for row in nonempty]), [[] for _ in documents]
        for rows in batches_by_length(sequences, self.model.device):
            generated = self.generate([sequences[row] for row in rows])
            for row, text in zip(rows, self.tokenizer.batch_decode(generated, skip_special_tokens=True), strict=True):
                summaries[nonempty[row]] = split_reference(text, self.language)[:k]
        return summaries

    def generate(self, documents: Sequence[Tokens]) -> Tensor:
        return self.model.generate(**self._inputs(documents))

    def _inputs(self, documents: Sequence[Tokens]) -> dict[str, Tensor]:
        ids, pad_id = self._padded([each.ids for each in documents]), self.model.generation_config.pad_token_id or 0
        return {"input_ids": ids.where(ids >= 0, pad_id), "attention_mask": (ids >= 0).long()}

    def _padded(self, rows: Sequence[list[int]]) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-1).to(self.model.device)
