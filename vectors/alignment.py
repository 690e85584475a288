"""Moving one table of word vectors into another's space, by the words that both have."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sklearn.metrics.pairwise import cosine_similarity

from ..core.errors import UserError
from ..core.stage import Metrics
from ..tokenizer.loading import load_tokenizer
from .settings import VECTORS_FILE

MOST_ANCHORS = 5000  # the commonest shared words; a rare word's vector is mostly noise
HELD_OUT = 10  # one anchor in so many tests the rotation


def aligned(words: Sequence[str], vectors: NDArray, target: Path) -> tuple[NDArray[np.float32], Metrics]:
    """`words` are commonest first."""
    places, table = load_tokenizer(target).get_vocab(), load_file(target / VECTORS_FILE)["vectors"]
    shared = [row for row, word in enumerate(words) if word in places]
    if len(shared) < (fewest := max(vectors.shape[1], table.shape[1], HELD_OUT)):
        raise UserError(f"align_to: the two tables share {len(shared)} words, and their width takes at least {fewest}.")
    anchors = shared[:MOST_ANCHORS]
    ours, theirs = vectors[anchors], table[[places[words[row]] for row in anchors]]

    tested, middle = np.arange(len(anchors)) % HELD_OUT == 0, theirs.mean(axis=0)
    moved = _rotation(ours[~tested], theirs[~tested])(ours[tested])
    nearest = cosine_similarity(moved - middle, theirs - middle).argmax(axis=1)
    found = round(100 * float(np.mean(nearest == np.flatnonzero(tested))), 2)
    return _rotation(ours, theirs)(vectors).astype(np.float32), {"shared_words": len(shared), "words_found": found}


def _rotation(ours: NDArray, theirs: NDArray) -> Callable[[NDArray], NDArray]:
    """Orthogonal Procrustes, with the shift and the one scale that give ours the mean and the spread of theirs."""
    our_mean, their_mean = ours.mean(axis=0), theirs.mean(axis=0)
    left, _, right = np.linalg.svd((ours - our_mean).T @ (theirs - their_mean), full_matrices=False)
    turn = left @ right
    turn *= np.linalg.norm(theirs - their_mean) / np.linalg.norm((ours - our_mean) @ turn)
    return lambda vectors: (vectors - our_mean) @ turn + their_mean
