"""The encode stage, which tokenizes a corpus into shards of token ids and holds some threads out."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ...core.arrow import ArrowShards
from ...core.files import atomic_folder, atomic_write, link_or_copy, read_json, write_json
from ...core.parallel import for_each, prefetched, usable_cores
from ...core.stage import Context, Metrics
from ...tokenizer.sentence_pairs import split_sentence_pair, strip_leading_mentions
from ...tokenizer.serialization import TOKENIZER_FILE, copy_if_ours, load_tokenizer, save_for_pretraining, with_backend
from .examples import ExampleKind, shard_file, write_shard
from .settings import EncodeSettings

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

BATCH_TWEETS = 8192
SHARD_TWEETS = 123 * BATCH_TWEETS  # about a million
# The Python code of one process can keep about this many of the tokenizer's threads busy.
THREADS_PER_PROCESS = 4
VOCABULARY_TWEETS = 500_000  # about this many decide which pieces are kept and added
SPLITS = ("train", "heldout")

Texts = dict[tuple[str, ExampleKind], list[str]]  # by split and kind, with two texts for each example


def run_part(settings: EncodeSettings, context: Context, part: int, parts: int) -> None:
    """Encode one job array task's share of the shards."""
    with tempfile.TemporaryDirectory() as folder:
        _encode_missing(settings, context, Path(folder), part, parts)


def run(settings: EncodeSettings, context: Context) -> Metrics:
    shards = _encode_missing(settings, context, context.output, part=0, parts=1)
    train, heldout = ([shard / split for shard in shards] for split in SPLITS)
    frequencies = np.sum([np.load(folder / "frequencies.npy") for folder in train], axis=0)
    np.save(context.output / "frequencies.npy", frequencies)
    _link_shards(train, context.output / "train")
    _merge_shards(heldout, context.output / "heldout")
    return {"train": _metrics(train), "heldout": _metrics(heldout), "vocab_size": len(frequencies)}


def as_example(text: str, parent: str | None) -> tuple[ExampleKind, str, str]:
    """Return a tweet's kind and its two parts. A reply loses its leading mentions, which would reveal the order."""
    if parent is not None:
        return ExampleKind.REPLY, strip_leading_mentions(parent), strip_leading_mentions(text)
    if halves := split_sentence_pair(text):
        return ExampleKind.SPLIT, *halves
    return ExampleKind.SINGLE, text, ""


def train_texts(corpus: ArrowShards, heldout: int) -> Iterator[list[str]]:
    """Yield, in batches, the texts that went into the train split when this many tweets were held out."""
    boundary = _heldout_boundary(np.concatenate([batch["thread"].to_numpy() for batch in corpus.batches()]), heldout)
    for batch in corpus.batches():
        train = batch.filter(batch["thread"].to_numpy() >= boundary)
        yield [text for column in ("text", "parent") for text in train[column].to_pylist() if text]


def _heldout_boundary(threads: NDArray[np.uint64], heldout: int) -> int:
    """A thread's id is a hash, so the threads below the returned id are a random sample of at most `heldout` tweets."""
    return int(np.partition(threads, heldout)[heldout])


def _adapted_tokenizer(settings: EncodeSettings) -> "PreTrainedTokenizerFast":
    """Return the tokenizer with the cleaning and the pieces that the settings ask for. Every part gets the same."""
    from ...tokenizer.adaptation import adapt_vocabulary
    from ...tokenizer.conventions import load_with_cleaning

    tokenizer = (load_with_cleaning if settings.normalise else load_tokenizer)(Path(settings.tokenizer))
    if not settings.changes_vocabulary:
        return tokenizer
    corpus = ArrowShards(settings.corpus)
    texts = (batch["text"][:: -(-len(corpus) // VOCABULARY_TWEETS)].to_pylist() for batch in corpus.batches())
    backend = adapt_vocabulary(
        tokenizer.backend_tokenizer, texts, tokenizer.all_special_ids, settings.trim, settings.most_new_pieces
    )
    return with_backend(tokenizer, backend)


def _encode_missing(
    settings: EncodeSettings, context: Context, tokenizer_folder: Path, part: int, parts: int
) -> list[Path]:
    """Encode the shards of this part that do not exist yet, and return the folders of all its shards."""
    if settings.changes_vocabulary or not copy_if_ours(Path(settings.tokenizer), tokenizer_folder):
        save_for_pretraining(_adapted_tokenizer(settings), tokenizer_folder)
    corpus, cores = ArrowShards(settings.corpus), usable_cores(settings.resources.cpus)
    starts = range(0, len(corpus), SHARD_TWEETS)
    shards = [(context.work / f"shard-{start}", start) for start in starts[part::parts]]
    if missing := [(folder, start) for folder, start in shards if not folder.exists()]:
        processes = max(1, min(len(missing), cores // THREADS_PER_PROCESS))
        # Each part scans the threads from another shard, so that parts share that work and none waits for another.
        own = len(starts) * part // parts
        heldout = min(settings.heldout, len(corpus) // 20)
        lowest = [_lowest_threads(corpus, start, heldout + 1, context.work) for start in (*starts[own:], *starts[:own])]
        boundary = _heldout_boundary(np.concatenate(lowest), heldout)
        encoder = ShardEncoder(corpus, tokenizer_folder / TOKENIZER_FILE, boundary, -(-cores // processes))
        for_each(context.name, encoder, missing, processes)
    return [folder for folder, _ in shards]


def _lowest_threads(corpus: ArrowShards, start: int, count: int, work: Path) -> NDArray[np.uint64]:
    """Return the lowest thread ids of one shard's tweets. The first part to need them saves them for the others."""
    if not (path := work / f"threads-{start}.npy").exists():
        threads = [batch["thread"].to_numpy().copy() for batch in corpus.batches(start, start + SHARD_TWEETS)]
        with atomic_write(path) as draft, draft.open("wb") as file:
            np.save(file, np.sort(np.concatenate(threads))[:count])
    return np.load(path)


@dataclass(frozen=True)
class ShardEncoder:
    """Encodes one shard in a worker process."""

    corpus: ArrowShards
    tokenizer_file: Path
    heldout_boundary: int
    threads: int

    def __call__(self, shard: tuple[Path, int]) -> None:
        folder, start = shard
        os.environ.setdefault("RAYON_NUM_THREADS", str(self.threads))
        tokenizer = Tokenizer.from_file(str(self.tokenizer_file))
        tokenizer.encode_special_tokens = True  # a "[MASK]" that someone typed is only text
        tokenizer.no_padding()
        tokenizer.no_truncation()
        writers = {split: SplitWriter(tokenizer.get_vocab_size()) for split in SPLITS}

        def encode(texts: Texts) -> None:
            for (split, kind), parts in texts.items():
                # Most examples have no second part, and even an empty text costs the tokenizer time.
                encodings = tokenizer.encode_batch_fast(list(filter(None, parts)), add_special_tokens=False)
                writers[split].add(kind, [encoding.ids for encoding in encodings], list(map(bool, parts)))

        # The tokenizer works without the GIL, so the next batch is prepared meanwhile.
        for _ in prefetched(encode, self._texts(start)):
            pass
        with atomic_folder(folder) as draft:
            for split, writer in writers.items():
                writer.save(draft / split)

    def _texts(self, start: int) -> Iterator[Texts]:
        rows = (
            row
            for batch in self.corpus.batches(start, start + SHARD_TWEETS)
            for row in zip(*(batch[column].to_pylist() for column in ("text", "parent", "thread")), strict=True)
        )
        while tweets := list(islice(rows, BATCH_TWEETS)):
            texts: Texts = {}
            for text, parent, thread in tweets:
                kind, *parts = as_example(text, parent)
                texts.setdefault((SPLITS[thread < self.heldout_boundary], kind), []).extend(parts)
            yield texts


class SplitWriter:
    """Collects the token ids of one split of one shard."""

    def __init__(self, vocab_size: int) -> None:
        self.dtype = np.uint16 if vocab_size <= 2**16 else np.uint32
        self.frequencies = np.zeros(vocab_size, np.int64)
        self.tokens: list[list[NDArray]] = [[np.zeros(0, self.dtype)] for _ in ExampleKind]
        self.lengths: list[list[NDArray]] = [[] for _ in ExampleKind]

    def add(self, kind: ExampleKind, ids: list[list[int]], filled: list[bool]) -> None:
        """Add the token ids of the parts that are `filled`. The other parts are empty."""
        lengths = np.zeros(len(filled), np.int32)
        lengths[filled] = list(map(len, ids))
        self.lengths[kind].append(lengths)
        self.tokens[kind].append(np.fromiter(chain.from_iterable(ids), self.dtype, lengths.sum()))
        self.frequencies += np.bincount(self.tokens[kind][-1], minlength=len(self.frequencies))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        write_shard(folder, 0, list(chain(*self.tokens)), list(chain(*self.lengths)))
        write_json(folder / "counts.json", [sum(map(len, pieces)) // 2 for pieces in self.lengths])
        np.save(folder / "frequencies.npy", self.frequencies)


def _example_counts(shards: Iterable[Path]) -> dict[Path, list[int]]:
    """Return the shards that have examples, each with its count of every kind."""
    return {shard: counts for shard in shards if any(counts := read_json(shard / "counts.json"))}


def _link_shards(shards: list[Path], folder: Path) -> None:
    folder.mkdir()
    filled = _example_counts(shards)
    for number, shard in enumerate(filled):
        for array in ("tokens", "bounds"):
            link_or_copy(shard_file(shard, 0, array), shard_file(folder, number, array))
    write_json(folder / "index.json", list(filled.values()))


def _merge_shards(shards: list[Path], folder: Path) -> None:
    """Merge the shards into one, for a split so small that each has only a few examples."""
    folder.mkdir()
    filled, tokens, lengths = _example_counts(shards), [], []
    for kind in ExampleKind:
        for shard, counts in filled.items():
            first = 2 * sum(counts[:kind])
            bounds = np.load(shard_file(shard, 0, "bounds"))[first : first + 2 * counts[kind] + 1]
            tokens.append(np.load(shard_file(shard, 0, "tokens"))[bounds[0] : bounds[-1]])
            lengths.append(np.diff(bounds))
    if filled:
        write_shard(folder, 0, tokens, lengths)
    write_json(folder / "index.json", [np.sum(list(filled.values()), axis=0).tolist()] if filled else [])


def _metrics(shards: list[Path]) -> Metrics:
    counts = {kind.name.lower(): sum(each[kind] for each in _example_counts(shards).values()) for kind in ExampleKind}
    total, tokens = sum(counts.values()), sum(int(np.load(shard / "frequencies.npy").sum()) for shard in shards)
    shares = {name: round(count / max(total, 1), 4) for name, count in counts.items()}
    return {"examples": total, "tokens": tokens, "shares": shares}
