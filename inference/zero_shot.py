"""Zero-shot classification by the likelihood of each label's phrases after the text (Radford et al., 2019)."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING as CAUSAL
from transformers import MODEL_FOR_MASKED_LM_MAPPING as MASKED
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from ..core.errors import UserError
from ..tasks import task_from_config
from ..tasks.task import Task
from ..tokenizer.conventions import load_with_conventions
from ..tokenizer.encoding import TextEncoder, Tokens
from .classifier import Classifier, Contexts, Floats
from .folders import load_config, load_pretrained
from .formats import config_of
from .networks import batches_by_length, max_input_length
from .neural import resolve_device

LANGUAGE_MODEL = "language-model"  # the classifier's sub-folder


class Query(NamedTuple):
    """An input sequence, and the tokens whose log-probabilities are wanted from it."""

    ids: list[int]
    positions: Sequence[int]
    targets: list[int]  # one token for each position


class LanguageModel:
    """A causal or masked language model that scores the continuations of a text."""

    def __init__(self, folder: Path, device: str | None, max_length: int) -> None:
        config, self.tokenizer = load_config(folder), load_with_conventions(folder)
        self.masked = type(config) in MASKED and not getattr(config, "is_decoder", False)
        if getattr(config, "is_encoder_decoder", False) or not (self.masked or type(config) in CAUSAL):
            raise UserError(
                f"encoder: zero-shot takes a stock causal or masked language model, not a '{config.model_type}'."
            )
        model = load_pretrained(AutoModelForMaskedLM if self.masked else AutoModelForCausalLM, folder)
        self.model: Any = model.to(resolve_device(device)).eval()  # pyright: ignore[reportArgumentType]
        self.encoder, self.max_length = TextEncoder(self.tokenizer), min(max_length, max_input_length(model))

    def likelihoods(self, texts: Sequence[str], phrases: Sequence[str]) -> tuple[Floats, int]:
        """Return the log-probability of each phrase after each text, and the number of texts that were truncated."""
        endings = self.encoder.pieces([f" {phrase}" for phrase in phrases])
        if (room := self.max_length - 2 - max(map(len, endings))) < 1 or not all(endings):
            raise UserError(f"phrases: each needs a word, and must leave room for a text in {self.max_length} tokens.")
        starts = self.encoder.pieces(texts)
        by_pair = [self._queries(start[:room], ending) for start in starts for ending in endings]
        scores = self._log_probabilities([query for queries in by_pair for query in queries])
        sums = np.bincount(np.repeat(np.arange(len(by_pair)), np.array(list(map(len, by_pair)), int)), scores)
        return sums.astype(np.float64).reshape(len(texts), len(phrases)), sum(len(start) > room for start in starts)

    def _queries(self, text: list[int], phrase: list[int]) -> list[Query]:
        """Return the queries that score a phrase. A masked model needs one per token, with the later ones masked."""
        special: Any = self.tokenizer
        if not self.masked:
            opening = special.eos_token_id if special.bos_token_id is None else special.bos_token_id
            return [Query([opening, *text, *phrase[:-1]], range(len(text), len(text) + len(phrase)), phrase)]
        start, masks = [special.cls_token_id, *text], [special.mask_token_id] * len(phrase)
        return [
            Query([*start, *phrase[:at], *masks[at:], special.sep_token_id], [len(start) + at], [token])
            for at, token in enumerate(phrase)
        ]

    @torch.no_grad()
    def _log_probabilities(self, queries: list[Query]) -> Floats:
        """Return each query's total log-probability. Queries with the same input share a forward pass."""
        by_input: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, query in enumerate(queries):
            by_input[tuple(query.ids)].append(number)
        sums, inputs = np.zeros(len(queries)), list(by_input)
        for rows in batches_by_length([Tokens(list(ids), []) for ids in inputs], self.model.device):
            wanted = [
                (number, batch_row, *pair)
                for batch_row, row in enumerate(rows)
                for number in by_input[inputs[row]]
                for pair in zip(queries[number].positions, queries[number].targets, strict=True)
            ]
            numbers, batch_rows, positions, targets = torch.tensor(wanted).T
            log_probs = self._logits([inputs[row] for row in rows], batch_rows, positions).log_softmax(dim=1).cpu()
            np.add.at(sums, numbers.numpy(), log_probs[torch.arange(len(wanted)), targets].numpy())
        return sums

    def _logits(self, sequences: list[tuple[int, ...]], rows: Tensor, positions: Tensor) -> Tensor:
        """Return the logits at these positions only, since the output layer may be most of the model."""
        ids = pad_sequence(list(map(torch.tensor, sequences)), batch_first=True, padding_value=-1).to(self.model.device)
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][rows, positions]):
            return self.model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits


class ZeroShotClassifier(Classifier):
    """A label's logit is how much the text raises the log-probability of its phrases, on average."""

    reads_context = False

    def __init__(self, model: LanguageModel, task: Task, phrases: dict[str, list[str]]) -> None:
        self.model, self.task, self.bias, self.scale = model, task, 0.0, 1.0
        self.phrases = [phrase for label in task.labels for phrase in phrases[label]]
        counts = [len(phrases[label]) for label in task.labels]
        self.means = np.eye(len(counts)).repeat(counts, axis=0) / counts
        # Without this baseline a label would win for being short or common (Zhao et al., 2021).
        self.prior, _ = model.likelihoods([""], self.phrases)

    @classmethod
    def load(cls, folder: Path, device: str | None = None) -> Self:
        config = config_of(folder)
        model = LanguageModel(folder / LANGUAGE_MODEL, device, config["max_length"])
        classifier = cls(model, task_from_config(config), config["phrases"])
        classifier.bias, classifier.scale = config["bias"], config["scale"]
        return classifier

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        likelihoods, cut = self.model.likelihoods(texts, self.phrases)
        self.texts_cut += cut
        return ((likelihoods - self.prior) @ self.means + self.bias) * self.scale
