"""Word attributions for a classifier's predictions, and a test of their faithfulness.

A model whose attention can be recorded is explained by attention weights and by gradient-norm saliency. Any other is
explained by occlusion (leave-one-out), which the output calls `omission`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from ..core.errors import UserError
from ..core.stage import Metrics
from ..core.stateless_random import random_bits
from ..inference.classifier import Classifier, Contexts
from ..inference.networks import Network, batches_by_length
from ..inference.neural import NeuralClassifier
from ..inference.summarizers.base import ExtractiveSummarizer
from ..modeling.packing import Inspector
from ..scoring.resampling import RESAMPLES, percentile_interval
from ..scoring.scorers import most_probable
from ..tokenizer.encoding import Tokens
from ..tokenizer.words import Word, align_words, split_words
from .ablation import Head, exposes_attention

TOP_PAIRS = 5  # an explanation lists this many pairs of words, by the attention between them
MAX_OCCLUDED_WORDS = 512  # each costs a pass over the whole text
REMOVED_SHARE = 0.2  # comprehensiveness erases this share of a text's words
RANDOM_DRAWS = 3  # its baseline erases random words this many times


@dataclass(frozen=True)
class TokenizedText:
    raw: str
    tokens: Tokens
    words: list[Word]
    context: str | None = None

    def without(self, words: Collection[int]) -> Tokens:
        """Return the input without these words' pieces. It is not tokenized again, so no truncated word comes back."""
        removed = {piece for word in words for piece in self.words[word].pieces}
        return Tokens(*([each for piece, each in enumerate(column) if piece not in removed] for column in self.tokens))


@dataclass(frozen=True)
class Trace:
    """The attention weights and gradient norms of one forward and backward pass, aggregated by word."""

    probabilities: NDArray
    between: NDArray  # [layers, heads, word that attends, word attended to]
    received: NDArray  # [layers, heads, words]
    gradient: NDArray  # [words]


def tokenize_texts(classifier: NeuralClassifier, raw: Sequence[str], contexts: Contexts = None) -> list[TokenizedText]:
    tokens, backend = classifier.tokens(raw, contexts), classifier.encoder.backend
    contexts = contexts if contexts and classifier.reads_context else [None] * len(raw)
    # The texts are encoded again for their offsets, with the truncation that the first call has set.
    return [
        TokenizedText(text, sequence, align_words(text, backend.encode(text, context or None)), context)
        for text, context, sequence in zip(raw, contexts, tokens, strict=True)
    ]


def trace_texts(network: Network, texts: Sequence[TokenizedText]) -> Iterator[tuple[int, Trace]]:
    """Yield the index and the trace of each text, longest first. Every text must have a word."""
    for rows in batches_by_length([text.tokens for text in texts], network.device):
        sequences, inspector = [texts[row].tokens for row in rows], Inspector(records=True)
        with torch.enable_grad():
            logits = network(sequences, inspector=inspector)
            assert inspector.embedded is not None
            [gradient] = torch.autograd.grad(_log_odds_against(logits).sum(), inspector.embedded)
        squares = gradient.double().square().sum(dim=1).cpu().split([len(each.ids) for each in sequences])
        attention = torch.stack(inspector.attention, dim=1).cpu().numpy()
        probabilities = logits.detach().double().softmax(dim=1).cpu().numpy()
        for place, row in enumerate(rows.tolist()):
            members = _word_piece_matrix(texts[row])
            between, received = _attention_by_word(attention[place], members, network.model.pooling == "first")
            yield row, Trace(probabilities[place], between, received, np.sqrt(members @ squares[place].numpy()))


def _log_odds_against(logits: Tensor) -> Tensor:
    """Return the log-odds against the prediction. Its gradient is the loss's over 1 - p, so it never saturates."""
    best, predicted = logits.max(dim=1, keepdim=True)
    return (logits.scatter(1, predicted, -torch.inf) - best).logsumexp(dim=1)


def _word_piece_matrix(text: TokenizedText) -> NDArray[np.float32]:
    """Return a [words, pieces] matrix that marks the pieces of each word."""
    members = np.zeros((len(text.words), len(text.tokens.ids)), np.float32)
    for row, word in zip(members, text.words, strict=True):
        row[list(word.pieces)] = 1
    return members


def _attention_by_word(attention: NDArray, members: NDArray, pools_first: bool) -> tuple[NDArray, NDArray]:
    """Sum the attention to a word's pieces, and average the attention from them (Clark et al., 2019)."""
    pieces = members.shape[1]
    to_words = attention[..., :pieces, :pieces] @ members.T
    between = members / members.sum(axis=1, keepdims=True) @ to_words
    received = between.mean(axis=2)
    if pools_first:
        # In the last layer only the first token's query reaches the prediction.
        between[-1], received[-1] = 0, to_words[-1, :, 0]
    return between, received


@dataclass(frozen=True)
class Explanation:
    text: str
    scores: dict[str, float]
    words: list[Word]
    relevance: dict[str, NDArray]  # by method, each word's share of the text's total
    pairs: list[tuple[int, int, float]]  # two words, and the attention between them

    @property
    def label(self) -> str:
        return most_probable(self.scores)

    def to_json(self) -> dict[str, Any]:
        words = [
            {"word": word.text, "start": word.start, "end": word.end}
            | {method: round(float(shares[index]), 6) for method, shares in self.relevance.items()}
            for index, word in enumerate(self.words)
        ]
        pairs = [{"words": [first, second], "attention": round(weight, 6)} for first, second, weight in self.pairs]
        return {"text": self.text, "label": self.label, "scores": self.scores, "words": words, "pairs": pairs}


def explain_text(classifier: Classifier, raw: str, context: str | None = None) -> Explanation:
    """Explain the prediction for one text, by the methods that the model allows."""
    classifier.require_contexts([context])
    if not exposes_attention(classifier):
        return _explain_by_occlusion(classifier, raw, context)
    [text] = tokenize_texts(classifier, [raw], [context])
    if not text.words:
        raise UserError("The model reads no word in this text.")
    [(_, trace)] = trace_texts(classifier.network, [text])
    return build_explanation(text, trace, classifier.labels)


def build_explanation(
    text: TokenizedText, trace: Trace, labels: Sequence[str], class_heads: Sequence[Sequence[Head]] | None = None
) -> Explanation:
    """Turn a trace into attributions. `class_heads` has the heads that carry each label, for `class_attention`."""
    predicted_heads = class_heads[int(trace.probabilities.argmax())] if class_heads else []
    relevance = {"attention": trace.received.sum(axis=(0, 1))}
    if class_heads:
        relevance["class_attention"] = _mean_over(predicted_heads, trace.received)
    relevance["gradient"] = trace.gradient
    return Explanation(
        text.raw,
        dict(zip(labels, trace.probabilities.tolist(), strict=True)),
        text.words,
        {method: _normalize(values) for method, values in relevance.items()},
        _strongest_pairs(_mean_over(predicted_heads, trace.between)),
    )


def _mean_over(heads: Sequence[Head], by_head: NDArray) -> NDArray:
    """Return the mean over these heads, or over all heads if these give the words no attention."""
    chosen = np.array([by_head[head] for head in heads])
    return chosen.mean(axis=0) if chosen.any() else by_head.mean(axis=(0, 1))


def _strongest_pairs(between: NDArray) -> list[tuple[int, int, float]]:
    firsts, seconds = np.triu_indices(len(between), k=1)
    weights = (between[firsts, seconds] + between[seconds, firsts]) / 2
    strongest = np.argsort(-weights, kind="stable")[:TOP_PAIRS]
    return [(int(firsts[pair]), int(seconds[pair]), float(weights[pair])) for pair in strongest if weights[pair] > 0]


def _explain_by_occlusion(classifier: Classifier, raw: str, context: str | None) -> Explanation:
    """Score each word by the probability that the prediction loses without it, which may be negative."""
    words = split_words(raw)
    if len(words) > MAX_OCCLUDED_WORDS:
        raise UserError(
            f"This model is explained a word at a time, up to {MAX_OCCLUDED_WORDS}; the text has {len(words)}."
        )
    shortened = [f"{raw[: word.start]} {raw[word.end :]}".strip() for word in words]
    probabilities = softmax(classifier.logits([raw, *shortened], [context] * (1 + len(words))), axis=1)
    whole, predicted = probabilities[0], probabilities[0].argmax()
    scores = dict(zip(classifier.labels, whole.tolist(), strict=True))
    drops = whole[predicted] - probabilities[1:, predicted]
    return Explanation(raw, scores, words, {"omission": _normalize(drops)}, [])


def _normalize(values: NDArray) -> NDArray:
    return values / (np.abs(values).sum() or 1)


def comprehensiveness(
    network: Network, texts: Sequence[TokenizedText], explanations: Sequence[Explanation], seed: int
) -> Metrics:
    """Test each method's faithfulness by erasing the words that it ranks highest, against erasing random words.

    Comprehensiveness is the probability that the predicted class loses, in points.
    """
    # With one word there is no ranking to test.
    if not (rows := [row for row, text in enumerate(texts) if len(text.words) > 1]):
        return {}
    texts, explanations = [texts[row] for row in rows], [explanations[row] for row in rows]
    before = np.array([list(each.scores.values()) for each in explanations])
    predicted = before.argmax(axis=1)

    def erase(rankings: Sequence[NDArray]) -> NDArray:
        """Return two rows: each text's drop in probability, and whether its prediction changes."""
        shortened = [text.without(_top_words(ranking)) for text, ranking in zip(texts, rankings, strict=True)]
        after = network.logits(shortened).double().softmax(dim=1).numpy()
        return 100 * np.stack([(before - after)[np.arange(len(rows)), predicted], after.argmax(axis=1) != predicted])

    def random_rankings(draw: int) -> list[NDArray]:
        return [random_bits(seed, draw, row, np.arange(len(text.words))).argsort() for row, text in enumerate(texts)]

    baseline = np.mean([erase(random_rankings(draw)) for draw in range(RANDOM_DRAWS)], axis=0)
    return {
        method: _compare_with_random(erase([each.relevance[method] for each in explanations]), baseline)
        for method in explanations[0].relevance
    }


def _top_words(relevance: NDArray) -> list[int]:
    return np.argsort(-relevance, kind="stable")[: max(1, round(REMOVED_SHARE * len(relevance)))].tolist()


def _compare_with_random(ranked: NDArray, baseline: NDArray) -> Metrics:
    gains, generator = ranked[0] - baseline[0], np.random.default_rng(0)
    low, high = percentile_interval(np.array([generator.choice(gains, len(gains)).mean() for _ in range(RESAMPLES)]))
    (drop, changed), (random_drop, random_changed) = (
        each.mean(axis=1).round(2).tolist() for each in (ranked, baseline)
    )
    return {
        "drop": drop,
        "random_drop": random_drop,
        "gain": round(float(gains.mean()), 2),
        "interval": [low, high],
        "faithful": low > 0,
        "changed": changed,
        "random_changed": random_changed,
    }


def explain_document(summarizer: ExtractiveSummarizer, document: str) -> dict[str, Any]:
    """Return the score that an extractive summarizer gives each sentence, and whether it is selected."""
    [ranking] = summarizer.rankings([summarizer.sentences(document)])
    chosen = ranking.select(summarizer.options.k, summarizer.options.max_words)
    return {
        "text": document,
        "sentences": [
            {"sentence": sentence, "score": score, "chosen": index in chosen}
            for index, (sentence, score) in enumerate(zip(ranking.sentences, ranking.scores, strict=True))
        ],
    }
