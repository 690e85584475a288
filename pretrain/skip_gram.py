"""`embeddings: skip-gram`, which starts the table of pieces from vectors that are trained on the encoded corpus.

The loss is skip-gram's with negative sampling (Mikolov et al., 2013), summed over counts of pairs as Levy and Goldberg
(2014) write it. A pass is then a few matrix products, whatever the size of the corpus. word2vec's own loop over the
text takes several times as long, and gives the same bytes only on one thread.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ..core.array_cache import ArrayCache
from ..core.distributed import Hardware
from ..core.precision import fastest_precision
from ..core.stage import Context
from ..core.stateless_random import permute
from ..modeling.heads import PretrainingModel
from ..modeling.ops import linear
from .data.examples import Examples
from .data.mixture import split_of
from .settings import PretrainSettings

MAX_EXAMPLES = 2_000_000
# A piece predicts the commonest pieces anywhere in its tweet, which gives its topic and its tone. It also predicts a
# few on each side of it, which gives its part of speech.
TWEET_CONTEXTS, NEIGHBOUR_CONTEXTS, NEIGHBOUR_WEIGHT = 8192, 1024, 0.1
SUBSAMPLING, NEGATIVES, L2_PENALTY = 1e-4, 2.0, 1.0
EPOCHS, MIN_BATCHES, MAX_BATCH_PIECES = 8, 32, 512
PIECE_LR, CONTEXT_LR = 0.06, 0.015
# The root mean square of the table. Adam's steps have one size whatever a weight's, so at BERT's 0.02 a short
# pretraining or a fine-tuning would wash the vectors out.
TABLE_SCALE = 0.3


def start_from_skip_gram(
    model: PretrainingModel, settings: PretrainSettings, context: Context, hardware: Hardware
) -> None:
    """Fill a new model's table with the vectors, which are trained once and cached. Every rank must call this."""
    embeddings, cache = model.encoder.embeddings, ArrayCache(context.work / "skip-gram", context)
    table = embeddings.words.weight.data

    def compute(_: str) -> NDArray[np.float32]:
        counts = count_contexts(split_of(settings, "train"), len(table), settings.seed)
        in_bf16 = hardware.precision == fastest_precision(table.device) == "bf16"
        # The number of threads could change the rounding, and with it every later step.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        with torch.autocast("cpu", enabled=in_bf16, cache_enabled=False):
            vectors = train_vectors(counts, table.shape[1], settings.seed)
        torch.set_num_threads(threads)
        return vectors.numpy()

    cache.fill(cache.missing(["vectors"]), compute, "the skip-gram vectors")
    table.copy_(torch.from_numpy(cache.load("vectors")) * TABLE_SCALE * table.shape[1] ** 0.5)
    # What meets the table follows its scale, or it would drown the positions and give confident logits at random.
    for name, parameter in embeddings.named_parameters():
        if name in ("positions.weight", "segments.weight"):
            parameter.data *= TABLE_SCALE / 0.06
    model.word_norm.weight.data *= 0.03 / TABLE_SCALE


def count_contexts(examples: Examples, vocab_size: int, seed: int) -> list[sparse.csr_array]:
    """Return how often each piece meets each context: in its tweet, just after it and just before it."""
    sample = permute(np.arange(min(MAX_EXAMPLES, len(examples))), len(examples), seed)
    ids, lengths = examples.read_whole(np.sort(sample))
    frequencies, owners = np.bincount(ids, minlength=vocab_size), np.repeat(np.arange(len(lengths), dtype="i"), lengths)
    commonest = np.argsort(-frequencies, kind="stable")
    # word2vec drops frequent pieces at random. Weighting them by the chance of being kept has the same mean.
    rarity = SUBSAMPLING * len(ids) / np.maximum(frequencies, 1)
    kept = np.minimum(1, np.sqrt(rarity) + rarity).astype(np.float32)

    bags = sparse.csr_array((kept[ids], (owners, ids)), (len(lengths), vocab_size))
    bags.data = kept[bags.indices]  # a piece counts once in a tweet
    # A long tweet has many more pairs, so each counts for less.
    bags = sparse.diags_array(np.maximum(bags.sum(axis=1), 4) ** -0.5) @ bags
    in_tweet = sparse.csr_array(bags.T) @ bags[:, commonest[:TWEET_CONTEXTS]]
    columns = np.flatnonzero(frequencies[commonest[:TWEET_CONTEXTS]])
    in_tweet[commonest[columns], columns] = 0  # a piece is no context of its own

    within = owners[:-1] == owners[1:]
    pairs = ids[:-1][within], ids[1:][within]
    bigrams = sparse.csr_array((np.full(len(pairs[0]), NEIGHBOUR_WEIGHT, np.float32), pairs), (vocab_size, vocab_size))
    neighbours = (sparse.diags_array(kept) @ each @ sparse.diags_array(kept**0.5) for each in (bigrams, bigrams.T))
    return [in_tweet, *(each.tocsr()[:, commonest[:NEIGHBOUR_CONTEXTS]] for each in neighbours)]


def train_vectors(counts: list[sparse.csr_array], width: int, seed: int) -> Tensor:
    """Return a centred vector of length 1 for each piece. One that the sample lacks gets a random direction."""
    generator = torch.Generator().manual_seed(seed)
    # A piece's negatives are drawn from the same kind of context as its positives, by frequency to the power of 3/4.
    totals = torch.from_numpy(np.stack([each.sum(axis=1) for each in counts], axis=1))
    by_context = [torch.from_numpy(each.sum(axis=0)) for each in counts]
    noise = NEGATIVES * torch.block_diag(*(F.normalize(each[None] ** 0.75, p=1) for each in by_context))
    bias = ((torch.cat(by_context) + 1e-3) / ((totals.sum(dim=0)[:, None] * noise).sum(dim=0) + 1e-3)).log()
    pieces = 0.01 * torch.randn(len(totals), width, generator=generator)
    contexts = 0.05 * torch.randn(len(bias), width, generator=generator)
    positives, squares = sparse.csr_array(sparse.hstack(counts)), torch.zeros(len(pieces), 1)

    seen = totals.sum(dim=1).nonzero().flatten()
    per_epoch = max(MIN_BATCHES, -(-len(seen) // MAX_BATCH_PIECES))
    orders = (seen[torch.randperm(len(seen), generator=generator)] for _ in range(EPOCHS))
    batches = [rows for order in orders for rows in order.tensor_split(per_epoch) if len(rows)]
    groups = [{"params": contexts.requires_grad_(), "weight_decay": L2_PENALTY / per_epoch}, {"params": bias}]
    optimizer = torch.optim.Adam(groups, betas=(0.8, 0.95), fused=True)
    bias.requires_grad_()
    for step, rows in enumerate(batches):
        decay, vectors = min(1, 2 * (1 - step / len(batches))), pieces[rows].requires_grad_()
        logits = linear(vectors, contexts, bias)
        # The loss is -positive * log σ(logit) - negative * log σ(-logit). Its gradient is cheaper written out.
        positive = torch.from_numpy(positives[rows.numpy()].toarray()).to(logits.dtype)
        logits.backward(logits.detach().sigmoid().mul_(torch.addmm(positive, totals[rows], noise)).sub_(positive))
        for group in optimizer.param_groups:
            group["lr"] = CONTEXT_LR * decay
        optimizer.step()
        optimizer.zero_grad()
        # A piece is updated only once an epoch, so it takes a step of RMSProp, without momentum.
        assert vectors.grad is not None
        gradient = vectors.grad + L2_PENALTY * pieces[rows]
        squares[rows] = 0.9 * squares[rows] + gradient.square().mean(dim=1, keepdim=True)
        pieces[rows] -= PIECE_LR * decay * gradient * (squares[rows] + 1e-8).rsqrt()
    pieces[seen] -= pieces[seen].mean(dim=0)
    return F.normalize(pieces)
