"""The tokenizer stage, which counts the words of a sample in shards and trains a WordPiece vocabulary on the sum."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from ..core.arrow import ArrowShards
from ..core.files import read_json, write_json
from ..core.parallel import for_each, usable_cores
from ..core.privacy import MIN_DOCUMENT_FREQUENCY, DocumentFrequencies, sketch, strip_personal
from ..core.progress import warn
from ..core.stage import Context, Metrics
from ..core.stateless_random import permute
from .normalizer import LAUGHS, LINK, MENTION, build_normalizer, build_pre_tokenizer
from .serialization import SPECIAL_TOKENS, save_tokenizer
from .settings import MIN_TWEETS_METRIC, TokenizerSettings

SHARD_TWEETS = 1 << 16
STATISTICS_TWEETS = 10_000  # the stage's metrics are measured on about this many
SPANISH = string.ascii_letters + string.digits + string.punctuation + "áéíóúüñÁÉÍÓÚÜÑ¿¡"
REPEATS_PER_LINE = 2000

_MODIFIER = "[\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # keycap, skin tones, tags
_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_COMPOUND_EMOJI = re.compile(f"{_FLAG_LETTER}{{2}}|[^\\sa-zA-Z](?:{_MODIFIER}|\u200d[^\\w\\s])+")

Indices = NDArray[np.int64]
Shard = tuple[Path, Indices]  # where its counts go, and its rows of the corpus


@dataclass
class WordCounts:
    """All that training needs to know of a corpus, in a form that can be summed over shards."""

    words: Counter[str] = field(default_factory=Counter)
    symbols: Counter[str] = field(default_factory=Counter)  # characters beyond ASCII, and emoji made of several
    support: DocumentFrequencies = field(default_factory=DocumentFrequencies)

    def save(self, path: Path) -> None:
        write_json(path, {"words": self.words, "symbols": self.symbols, "support": self.support.sketches})

    def add_saved(self, path: Path) -> None:
        saved = read_json(path)
        self.words.update(saved["words"])
        self.symbols.update(saved["symbols"])
        self.support.update(saved["support"])

    def common_words(self) -> dict[str, int]:
        """Return the counts of the words that occur in several different tweets."""
        return {word: times for word, times in self.words.items() if word in self.support.common}


def run_part(settings: TokenizerSettings, context: Context, part: int, parts: int) -> None:
    corpus = ArrowShards(settings.corpus)
    _count_missing(_shards(_sample(corpus, settings), context)[part::parts], corpus, settings, context)


def run(settings: TokenizerSettings, context: Context) -> Metrics:
    corpus = ArrowShards(settings.corpus)
    sample, counts = _sample(corpus, settings), WordCounts()
    shards = _shards(sample, context)
    _count_missing(shards, corpus, settings, context)
    for path, _ in shards:
        counts.add_saved(path)
    tokenizer = train_wordpiece(counts, settings.vocab_size, settings.lowercase)
    if (size := tokenizer.get_vocab_size()) < settings.vocab_size:
        warn(f"{context.name}: the corpus yields only {size} of the {settings.vocab_size} pieces asked for.")
    save_tokenizer(tokenizer, context.output)
    texts = [text for batch in _texts(corpus, sample[:: max(1, len(sample) // STATISTICS_TWEETS)]) for text in batch]
    return {
        "vocab_size": size,
        "tweets": len(sample),
        MIN_TWEETS_METRIC: MIN_DOCUMENT_FREQUENCY,
        **_statistics(tokenizer, texts),
    }


def _sample(corpus: ArrowShards, settings: TokenizerSettings) -> Indices:
    positions = np.arange(min(settings.sample, len(corpus)))
    if len(positions) == len(corpus):
        return positions
    pieces = np.array_split(positions, 1 + len(positions) // SHARD_TWEETS)
    return np.sort(np.concatenate([permute(piece, len(corpus), settings.seed) for piece in pieces]))


def _shards(sample: Indices, context: Context) -> list[Shard]:
    starts = range(0, len(sample), SHARD_TWEETS)
    return [(context.work / f"words-{start}.json", sample[start : start + SHARD_TWEETS]) for start in starts]


def _count_missing(shards: list[Shard], corpus: ArrowShards, settings: TokenizerSettings, context: Context) -> None:
    missing = [(path, rows) for path, rows in shards if not path.exists()]
    count = partial(_count_shard, corpus, settings.lowercase)
    for_each(context.name, count, missing, usable_cores(settings.resources.cpus))


def _count_shard(corpus: ArrowShards, lowercase: bool, shard: Shard) -> None:
    path, rows = shard
    count_words(_texts(corpus, rows), lowercase).save(path)


def _texts(corpus: ArrowShards, rows: Indices) -> Iterator[list[str]]:
    """Yield the texts of these rows in batches. The rows must be sorted."""
    start = int(rows[0])
    for batch in corpus.batches(start, int(rows[-1]) + 1):
        first, end = np.searchsorted(rows, [start, start + len(batch)])
        if first < end:
            yield batch["text"].take(rows[first:end] - start).to_pylist()
        start += len(batch)


def count_words(batches: Iterable[list[str]], lowercase: bool) -> WordCounts:
    """Count the words and symbols of tweets. Addresses, handles and long numbers are left out, to stay private."""
    counts, normalizer, pre_tokenizer = WordCounts(), build_normalizer(lowercase), build_pre_tokenizer()

    # No word spans a space, so each distinct run between two spaces is normalised and split only once.
    @cache
    def split(run: str) -> list[str]:
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(run))]

    for batch in batches:
        for tweet in map(strip_personal, batch):
            words = [word for run in tweet.split(" ") for word in split(run)]
            counts.words.update(words)
            counts.support.add(words, sketch(tweet))
        text = unicodedata.normalize("NFKC", " ".join(batch)).replace("\ufe0f", "")
        counts.symbols.update(re.findall(r"[^\x00-\x7f]", text.lower() if lowercase else text))
        counts.symbols.update(_COMPOUND_EMOJI.findall(text))
    return counts


def train_wordpiece(counts: WordCounts, vocab_size: int, lowercase: bool) -> Tokenizer:
    """Train a tokenizer in which every piece is a symbol, or part of a word that several different tweets have.

    The library's trainer breaks ties in hash order when it trims the alphabet and when it numbers `##x`
    pieces. Handing it both, sorted, makes the result deterministic.
    """
    alphabet, compounds = _choose_symbols(counts.symbols, vocab_size // 10, lowercase)
    reserved = [*SPECIAL_TOKENS.values(), MENTION, LINK, *LAUGHS, *compounds]
    inner = {character for compound in compounds for character in compound[1:]}
    inner |= {character for character in alphabet if unicodedata.category(character)[0] in "LNM"}
    unreachable = {f"##{character}" for character in alphabet if character not in inner}
    trained = Tokenizer(models.WordPiece({}, unk_token="[UNK]"))
    trained.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\n")
    trained.train_from_iterator(
        _repeated_words(counts.common_words()),
        trainers.WordPieceTrainer(
            vocab_size=vocab_size + len(unreachable),
            special_tokens=[*reserved, *(f"##{character}" for character in alphabet)],
            initial_alphabet=alphabet,
            limit_alphabet=len(alphabet),
            show_progress=False,
        ),
    )
    learnt = trained.get_vocab()
    pieces = sorted(learnt.keys() - unreachable, key=learnt.__getitem__)[:vocab_size]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = build_normalizer(lowercase)
    tokenizer.pre_tokenizer = build_pre_tokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS.values()))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, vocabulary[token]) for token in ("[CLS]", "[SEP]")],
    )
    return tokenizer


def _repeated_words(words: dict[str, int]) -> Iterator[str]:
    """Yield each word as often as it was counted, because the trainer takes text and not counts."""
    for word, times in words.items():
        for done in range(0, times, REPEATS_PER_LINE):
            yield f"{word}\n" * min(REPEATS_PER_LINE, times - done)


def _choose_symbols(counts: Counter[str], extra: int, lowercase: bool) -> tuple[list[str], list[str]]:
    """Return the Spanish alphabet and the `extra` commonest other symbols, as single characters and compound emoji."""
    normalizer = build_normalizer(lowercase)
    base = set(SPANISH.lower() if lowercase else SPANISH)
    candidates = [
        symbol
        for symbol in sorted(counts.keys() - base, key=lambda symbol: (-counts[symbol], symbol))
        if symbol == "\u200d" or normalizer.normalize_str(symbol).strip() == symbol
    ]
    symbols = sorted(base.union(candidates[:extra]))
    return [symbol for symbol in symbols if len(symbol) == 1], [symbol for symbol in symbols if len(symbol) > 1]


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
