"""The tokenizer stage: count the words of a sample in shards, and learn a vocabulary from the sum."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..core.arrow import Rows
from ..core.keyed import shuffled
from ..core.parallel import for_each, usable_cores
from ..core.privacy import FEWEST_TEXTS
from ..core.progress import warn
from ..core.stage import Context, Metrics
from .counting import Counts, count
from .saving import save_tokenizer
from .settings import TokenizerSettings
from .vocabulary import SCREENED, train

SHARD_TWEETS = 1 << 16
PROBED_TWEETS = 10_000

Numbers = NDArray[np.int64]
Shard = tuple[Path, Numbers]  # where its counts go, and its rows of the corpus


def run_part(settings: TokenizerSettings, context: Context, part: int, parts: int) -> None:
    corpus = Rows(settings.corpus)
    _count_missing(_shards(_sample(corpus, settings), context)[part::parts], corpus, settings, context)


def run(settings: TokenizerSettings, context: Context) -> Metrics:
    corpus = Rows(settings.corpus)
    sample, counts = _sample(corpus, settings), Counts()
    shards = _shards(sample, context)
    _count_missing(shards, corpus, settings, context)
    for path, _ in shards:
        counts.add_saved(path)
    tokenizer = train(counts, settings.vocab_size, settings.lowercase)
    if (size := tokenizer.get_vocab_size()) < settings.vocab_size:
        warn(f"{context.name}: the corpus has material for {size} of the {settings.vocab_size} pieces asked for.")
    save_tokenizer(tokenizer, context.output)
    probe = [text for batch in _texts(corpus, sample[:: max(1, len(sample) // PROBED_TWEETS)]) for text in batch]
    return {"vocab_size": size, "tweets": len(sample), SCREENED: FEWEST_TEXTS, **_statistics(tokenizer, probe)}


def _sample(corpus: Rows, settings: TokenizerSettings) -> Numbers:
    places = np.arange(min(settings.sample, len(corpus)))
    if len(places) == len(corpus):
        return places
    pieces = np.array_split(places, 1 + len(places) // SHARD_TWEETS)
    return np.sort(np.concatenate([shuffled(piece, len(corpus), settings.seed) for piece in pieces]))


def _shards(sample: Numbers, context: Context) -> list[Shard]:
    starts = range(0, len(sample), SHARD_TWEETS)
    return [(context.work / f"words-{start}.json", sample[start : start + SHARD_TWEETS]) for start in starts]


def _count_missing(shards: list[Shard], corpus: Rows, settings: TokenizerSettings, context: Context) -> None:
    missing = [(path, rows) for path, rows in shards if not path.exists()]
    for_each(context.name, partial(_count, corpus, settings.lowercase), missing, usable_cores(settings.resources.cpus))


def _count(corpus: Rows, lowercase: bool, shard: Shard) -> None:
    path, rows = shard
    count(_texts(corpus, rows), lowercase).save(path)


def _texts(corpus: Rows, rows: Numbers) -> Iterator[list[str]]:
    """In batches. The rows are in order."""
    start = int(rows[0])
    for batch in corpus.batches(start, int(rows[-1]) + 1):
        first, end = np.searchsorted(rows, [start, start + len(batch)])
        if first < end:
            yield batch["text"].take(rows[first:end] - start).to_pylist()
        start += len(batch)


def _statistics(tokenizer: Tokenizer, texts: list[str]) -> Metrics:
    tokenizer.encode_special_tokens = True
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    pieces = [piece for encoding in encodings for piece in encoding.tokens]
    words = sum(not piece.startswith("##") for piece in pieces)
    return {
        "pieces_per_tweet": round(len(pieces) / len(texts), 2),
        "pieces_per_word": round(len(pieces) / max(words, 1), 3),
        "unknown_share": round(pieces.count("[UNK]") / max(len(pieces), 1), 6),
    }
