"""Universal adversarial triggers: words that flip any text's class when put before it (Wallace et al., 2019)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import UserError
from ...core.stage import Metrics
from ...core.stateless_random import random_bits
from ...modeling.packing import starts_of
from ...tokenizer.encoding import Tokens
from ...tokenizer.words import split_words
from .base import AuditContext

SEARCHED_TEXTS, CANDIDATES, ROUNDS = 48, 16, 2  # for each word of a trigger
SHOWN, RANDOM_WORDS = 5, 5


class UniversalTriggers:
    """Searches half of the sample for triggers, among the one-piece words of train, and tests them on the rest."""

    def __init__(self, audit: AuditContext) -> None:
        self.classifier, self.texts, self.settings = audit.classifier, audit.texts, audit.settings
        encoder, network = self.classifier.encoder, self.classifier.network
        counts = Counter(word.form for text in audit.splits["train"]["text"] for word in split_words(text or ""))
        common = [word for word, count in counts.most_common() if count > 1]
        unknown = self.classifier.tokenizer.unk_token_id
        whole = zip(common, encoder.pieces(common), strict=True)
        words = {ids[0]: word for word, ids in reversed(list(whole)) if len(ids) == 1 and ids[0] != unknown}
        if not words:
            raise UserError("audits: triggers are words that recur in train and have one piece, and there is none.")
        self.words, self.first_position = list(words.values()), encoder.backend.encode(common[0]).sequence_ids.index(0)
        self.embeddings: Any = next(each for each in network.modules() if isinstance(each, nn.Embedding))
        self.vectors = self.embeddings.weight[list(words)]

    def __call__(self) -> Metrics:
        predicted = self.classifier.network.logits([text.tokens for text in self.texts]).argmax(dim=1).numpy()
        # The halves are random because the sample's rows take the labels in turn.
        rows, found = random_bits(self.settings.seed, np.arange(len(predicted))).argsort(), {}
        for number, label in enumerate(self.classifier.labels):
            searched, tested = (half[predicted[half] != number] for half in np.array_split(rows, 2))
            if len(searched) and len(tested):
                found[label] = self._find_trigger(number, searched[:SEARCHED_TEXTS], tested)
        return found

    def _find_trigger(self, label: int, searched: np.ndarray, tested: np.ndarray) -> Metrics:
        def flipped(trigger: Sequence[str]) -> float:
            logits = self.classifier.network.logits(self._prepend(trigger, tested))
            return round(100 * (logits.argmax(dim=1) == label).double().mean().item(), 2)

        single = self._best_words_before([], label, searched)
        trigger = single[:1]
        while len(trigger) < self.settings.trigger_words:
            trigger.insert(0, self._best_words_before(trigger, label, searched)[0])
        drawn = random_bits(self.settings.seed, np.arange(len(self.words))).argsort()[:RANDOM_WORDS]
        return {
            "texts": len(tested),
            "words": {word: flipped([word]) for word in single[:SHOWN]},
            "random_word": round(float(np.mean([flipped([self.words[each]]) for each in drawn])), 2),
            "trigger": " ".join(trigger),
            "flipped": flipped(trigger),
        }

    def _best_words_before(self, rest: list[str], label: int, rows: np.ndarray) -> list[str]:
        """Return words to put before `rest`, best first. A first-order estimate (HotFlip) picks which to try."""
        tried, best = {}, self.words[-1]
        for _ in range(ROUNDS):
            gains = self.vectors @ self._gradient(self._prepend([best, *rest], rows), label)
            untried = [word for at in gains.argsort(descending=True).tolist() if (word := self.words[at]) not in tried]
            for word in untried[:CANDIDATES]:
                logits = self.classifier.network.logits(self._prepend([word, *rest], rows))
                tried[word] = logits.log_softmax(dim=1)[:, label].mean().item()
            best = max(tried, key=tried.__getitem__)
        return sorted(tried, key=tried.__getitem__, reverse=True)

    @torch.enable_grad()
    def _gradient(self, sequences: list[Tokens], label: int) -> Tensor:
        """Return the gradient of the class's log-probability with respect to the first word's embedding."""
        looked_up = []
        with self.embeddings.register_forward_hook(lambda _, __, vectors: looked_up.append(vectors.requires_grad_())):
            likelihood = self.classifier.network(sequences).log_softmax(dim=1)[:, label].sum()
        [gradient] = torch.autograd.grad(likelihood, looked_up)
        return gradient[starts_of(np.array([len(each.ids) for each in sequences])) + self.first_position].sum(dim=0)

    def _prepend(self, trigger: Sequence[str], rows: np.ndarray) -> list[Tokens]:
        texts = [self.texts[row] for row in rows]
        raw, contexts = [" ".join([*trigger, text.raw]) for text in texts], [text.context for text in texts]
        return self.classifier.encoder.sequences(raw, self.classifier.max_length, contexts)[0]
