"""One pass forward and back through a classifier, recorded by word."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..inference.classifier import Contexts
from ..inference.networks import Network, batches_by_length
from ..inference.neural import NeuralClassifier
from ..modeling.packing import Probe
from ..tokenizer.encoding import Tokens
from ..tokenizer.words import Word, words_with_pieces
from .heads import pools_first_token


@dataclass(frozen=True)
class Text:
    raw: str
    tokens: Tokens
    words: list[Word]
    context: str | None = None

    def without(self, words: Collection[int]) -> Tokens:
        """Pieces are taken out of the input, so the rest is read as before and nothing enters from past the limit."""
        gone = {piece for word in words for piece in self.words[word].pieces}
        return Tokens(*([each for piece, each in enumerate(column) if piece not in gone] for column in self.tokens))


@dataclass(frozen=True)
class Reading:
    probabilities: NDArray
    between: NDArray  # [layers, heads, word that attends, word attended to]
    received: NDArray  # [layers, heads, words]
    gradient: NDArray  # [words]


def texts_for(classifier: NeuralClassifier, raw: Sequence[str], contexts: Contexts = None) -> list[Text]:
    tokens, backend = classifier.tokens(raw, contexts), classifier.encoder.backend
    contexts = contexts if contexts and classifier.reads_context else [None] * len(raw)
    # Encoded a second time, with the length limit that the first left in place, for the offsets.
    return [
        Text(text, sequence, words_with_pieces(text, backend.encode(text, context or None)), context)
        for text, context, sequence in zip(raw, contexts, tokens, strict=True)
    ]


def read(network: Network, texts: Sequence[Text]) -> Iterator[tuple[int, Reading]]:
    """Each text's place in `texts` and its reading, longest first. Every text must have a word."""
    for rows in batches_by_length([text.tokens for text in texts], network.device):
        sequences, probe = [texts[row].tokens for row in rows], Probe(records=True)
        with torch.enable_grad():
            logits = network(sequences, probe=probe)
            assert probe.embedded is not None
            [gradient] = torch.autograd.grad(_log_odds_against(logits).sum(), probe.embedded)
        squares = gradient.double().square().sum(dim=1).cpu().split([len(each.ids) for each in sequences])
        attention = torch.stack(probe.attention, dim=1).cpu().numpy()
        probabilities = logits.detach().double().softmax(dim=1).cpu().numpy()
        for place, row in enumerate(rows.tolist()):
            members = _membership(texts[row])
            between, received = _by_word(attention[place], members, pools_first_token(network))
            yield row, Reading(probabilities[place], between, received, np.sqrt(members @ squares[place].numpy()))


def _log_odds_against(logits: Tensor) -> Tensor:
    """Its gradient is that of the predicted class's loss over 1 - p, so it does not vanish when p rounds to 1."""
    best, predicted = logits.max(dim=1, keepdim=True)
    return (logits.scatter(1, predicted, -torch.inf) - best).logsumexp(dim=1)


def _membership(text: Text) -> NDArray[np.float32]:
    """[words, pieces]."""
    members = np.zeros((len(text.words), len(text.tokens.ids)), np.float32)
    for row, word in zip(members, text.words, strict=True):
        row[list(word.pieces)] = 1
    return members


def _by_word(attention: NDArray, members: NDArray, pools_first: bool) -> tuple[NDArray, NDArray]:
    """A word receives the sum over its pieces, and gives their mean (Clark et al., 2019)."""
    pieces = members.shape[1]
    to_words = attention[..., :pieces, :pieces] @ members.T
    between = members / members.sum(axis=1, keepdims=True) @ to_words
    received = between.mean(axis=2)
    if pools_first:
        # In the last layer only the first token's query reaches the prediction.
        between[-1], received[-1] = 0, to_words[-1, :, 0]
    return between, received
