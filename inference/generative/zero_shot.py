"""A language model as a classifier: how likely it finds each label's phrases after a text (Radford et al., 2019)."""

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

from ...core.errors import UserError
from ...tasks import task_of
from ...tasks.task import Task
from ...tokenizer.conventions import with_conventions
from ...tokenizer.encoding import TextEncoder, Tokens
from ..classifier import Classifier, Contexts, Floats
from ..folders import load_config, load_pretrained
from ..formats import config_of
from ..networks import batches_by_length, longest_input
from ..neural import chosen_device

LANGUAGE_MODEL = "language-model"  # the classifier's sub-folder


class Question(NamedTuple):
    ids: list[int]
    places: Sequence[int]  # whose outputs are read
    answers: list[int]  # the token that is asked for at each


class LanguageModel:
    def __init__(self, folder: Path, device: str | None, max_length: int) -> None:
        config, self.tokenizer = load_config(folder), with_conventions(folder)
        self.masked = type(config) in MASKED and not getattr(config, "is_decoder", False)
        if getattr(config, "is_encoder_decoder", False) or not (self.masked or type(config) in CAUSAL):
            raise UserError(
                f"encoder: zero-shot takes a stock causal or masked language model, not a '{config.model_type}'."
            )
        model = load_pretrained(AutoModelForMaskedLM if self.masked else AutoModelForCausalLM, folder)
        self.model: Any = model.to(chosen_device(device)).eval()  # pyright: ignore[reportArgumentType]
        self.encoder, self.max_length = TextEncoder(self.tokenizer), min(max_length, longest_input(model))

    def likelihoods(self, texts: Sequence[str], phrases: Sequence[str]) -> tuple[Floats, int]:
        """[texts, phrases]: the log-probability that the text goes on with the phrase. And how many texts were cut."""
        endings = self.encoder.pieces([f" {phrase}" for phrase in phrases])
        if (room := self.max_length - 2 - max(map(len, endings))) < 1 or not all(endings):
            raise UserError(f"phrases: each needs a word, and must leave room for a text in {self.max_length} tokens.")
        starts = self.encoder.pieces(texts)
        asked = [self._questions(start[:room], ending) for start in starts for ending in endings]
        answers = self._answers([question for each in asked for question in each])
        sums = np.bincount(np.repeat(np.arange(len(asked)), np.array(list(map(len, asked)), int)), answers)
        return sums.astype(np.float64).reshape(len(texts), len(phrases)), sum(len(start) > room for start in starts)

    def _questions(self, text: list[int], phrase: list[int]) -> list[Question]:
        """A masked model is asked for one token at a time, with those after it masked too."""
        special: Any = self.tokenizer
        if not self.masked:
            opening = special.eos_token_id if special.bos_token_id is None else special.bos_token_id
            return [Question([opening, *text, *phrase[:-1]], range(len(text), len(text) + len(phrase)), phrase)]
        start, masks = [special.cls_token_id, *text], [special.mask_token_id] * len(phrase)
        return [
            Question([*start, *phrase[:at], *masks[at:], special.sep_token_id], [len(start) + at], [token])
            for at, token in enumerate(phrase)
        ]

    @torch.no_grad()
    def _answers(self, questions: list[Question]) -> Floats:
        """Phrases that differ only in the token asked for share one pass."""
        alike: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, question in enumerate(questions):
            alike[tuple(question.ids)].append(number)
        sums, inputs = np.zeros(len(questions)), list(alike)
        for rows in batches_by_length([Tokens(list(ids), []) for ids in inputs], self.model.device):
            asked = [
                (number, place_in_batch, *pair)
                for place_in_batch, row in enumerate(rows)
                for number in alike[inputs[row]]
                for pair in zip(questions[number].places, questions[number].answers, strict=True)
            ]
            numbers, owners, places, answers = torch.tensor(asked).T
            chances = self._logits([inputs[row] for row in rows], owners, places).log_softmax(dim=1).cpu()
            np.add.at(sums, numbers.numpy(), chances[torch.arange(len(asked)), answers].numpy())
        return sums

    def _logits(self, sequences: list[tuple[int, ...]], rows: Tensor, places: Tensor) -> Tensor:
        """Only the states that are read go through the output layer, which may be most of the model."""
        ids = pad_sequence(list(map(torch.tensor, sequences)), batch_first=True, padding_value=-1).to(self.model.device)
        with self.model.get_output_embeddings().register_forward_pre_hook(lambda _, given: given[0][rows, places]):
            return self.model(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits


class ZeroShotClassifier(Classifier):
    """A label's logit is how much the text raises the log-probability of its phrases, on average."""

    reads_context = False

    def __init__(self, model: LanguageModel, task: Task, phrases: dict[str, list[str]]) -> None:
        self.model, self.task, self.bias, self.scale = model, task, 0.0, 1.0
        self.phrases = [phrase for label in task.labels for phrase in phrases[label]]
        counts = [len(phrases[label]) for label in task.labels]
        self.means = np.eye(len(counts)).repeat(counts, axis=0) / counts
        # Or a label would win for being short or common (Zhao et al., 2021).
        self.after_nothing, _ = model.likelihoods([""], self.phrases)

    @classmethod
    def load(cls, folder: Path, device: str | None = None) -> Self:
        config = config_of(folder)
        model = LanguageModel(folder / LANGUAGE_MODEL, device, config["max_length"])
        classifier = cls(model, task_of(config), config["phrases"])
        classifier.bias, classifier.scale = config["bias"], config["scale"]
        return classifier

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        likelihoods, cut = self.model.likelihoods(texts, self.phrases)
        self.texts_cut += cut
        return ((likelihoods - self.after_nothing) @ self.means + self.bias) * self.scale
