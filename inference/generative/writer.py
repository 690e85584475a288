"""A sequence-to-sequence model as a summarizer. Its generation_config.json says how it searches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, PreTrainedModel, PreTrainedTokenizerFast

from ...tokenizer.documents import Language, split_reference
from ...tokenizer.encoding import TextEncoder, Tokens
from ...tokenizer.loading import load_tokenizer
from ..folders import load_pretrained
from ..formats import summary_prefix
from ..networks import batches_by_length, longest_input
from ..neural import chosen_device
from ..selection import Reading, Summarizing


class Writer(Summarizing, nn.Module):
    reads = "documents"

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, reading: Reading) -> None:
        super().__init__()
        self.model: Any = model.eval()
        self.tokenizer, self.encoder, self.reading = tokenizer, TextEncoder(tokenizer), reading
        self.max_length = min(reading.max_length, longest_input(self.model.get_encoder()))

    @classmethod
    def load(cls, folder: Path, device: str | None, language: Language) -> Self:
        """`language` serves a model that does not state its own."""
        model, tokenizer = load_pretrained(AutoModelForSeq2SeqLM, folder), load_tokenizer(folder)
        reading = Reading(getattr(model.config, "summary_language", language), max_length=tokenizer.model_max_length)
        return cls(model, tokenizer, reading).to(chosen_device(device))

    def train(self, mode: bool = True) -> Self:
        """It has no dropout, which in another's code would tie the result to the division of a batch."""
        return self

    def tokens(self, documents: Sequence[str]) -> list[Tokens]:
        prefix = summary_prefix(self.model.config.to_dict())
        sequences, cut = self.encoder.sequences([prefix + each for each in documents], self.max_length)
        self.texts_cut += cut
        return sequences

    def forward(self, documents: Sequence[Tokens], summaries: Sequence[list[int]]) -> Tensor:
        """[documents, longest summary]: the loss of each token, given those before it."""
        start, targets = self.model.generation_config.decoder_start_token_id, self._padded(summaries)
        earlier = self._padded([[start, *each[:-1]] for each in summaries]).clamp(min=0)
        logits = self.model(**self._inputs(documents), decoder_input_ids=earlier, use_cache=False).logits
        losses = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="none")
        return losses.view_as(targets)

    @torch.no_grad()
    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        """Given `k`, at most that many of the sentences that it writes."""
        said = [row for row, each in enumerate(documents) if each.strip()]
        sequences, summaries = self.tokens([documents[row] for row in said]), [[] for _ in documents]
        for rows in batches_by_length(sequences, self.model.device):
            written = self.write([sequences[row] for row in rows])
            for row, text in zip(rows, self.tokenizer.batch_decode(written, skip_special_tokens=True), strict=True):
                summaries[said[row]] = split_reference(text, self.language)[:k]
        return summaries

    def write(self, documents: Sequence[Tokens]) -> Tensor:
        return self.model.generate(**self._inputs(documents))

    def _inputs(self, documents: Sequence[Tokens]) -> dict[str, Tensor]:
        ids, filler = self._padded([each.ids for each in documents]), self.model.generation_config.pad_token_id or 0
        return {"input_ids": ids.where(ids >= 0, filler), "attention_mask": (ids >= 0).long()}

    def _padded(self, rows: Sequence[list[int]]) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-1).to(self.model.device)
