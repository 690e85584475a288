"""The encode stage: a corpus to shards of token ids."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

from ..core.errors import UserError
from ..core.files import write_json
from ..core.stage import Context, Metrics
from ..tokenizer.loading import TextEncoder, load_tokenizer
from ..tokenizer.sentences import split_in_two, without_leading_mentions
from .examples import Kind, write_shard
from .settings import EncodeSettings

SHARD_TWEETS = 1_000_000
BATCH_TWEETS = 8192


def run(settings: EncodeSettings, context: Context) -> Metrics:
    tokenizer = load_tokenizer(settings.tokenizer)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise UserError(f"The tokenizer in {settings.tokenizer} lacks a CLS, SEP or MASK token. Use a BERT's.")
    corpus = Dataset.load_from_disk(settings.corpus)
    boundary = _heldout_boundary(corpus, min(settings.heldout, len(corpus) // 20))
    encoder = TextEncoder(tokenizer)
    train = SplitWriter(context.output / "train", encoder, len(tokenizer))
    heldout = SplitWriter(context.output / "heldout", encoder, len(tokenizer))
    for start in range(0, len(corpus), BATCH_TWEETS):
        batch = corpus[start : start + BATCH_TWEETS]
        rows = list(zip(batch["text"], batch["parent"], batch["thread"], strict=True))
        train.add(as_example(text, parent) for text, parent, thread in rows if thread >= boundary)
        heldout.add(as_example(text, parent) for text, parent, thread in rows if thread < boundary)
    tokenizer.save_pretrained(context.output)
    metrics = {"train": train.close(), "heldout": heldout.close()}
    np.save(context.output / "frequencies.npy", train.frequencies)
    return metrics


def as_example(text: str, parent: str | None) -> tuple[Kind, str, str]:
    if parent is not None:
        return Kind.REPLY, without_leading_mentions(parent), without_leading_mentions(text)
    if halves := split_in_two(text):
        return Kind.SPLIT, *halves
    return Kind.SINGLE, text, ""


def _heldout_boundary(corpus: Dataset, tweets: int) -> int:
    """Threads are named by a hash, so those below some name are a random sample of at most `tweets`."""
    threads = corpus.data.column("thread")
    return max(threads.take(pc.bottom_k_unstable(threads, tweets + 1)).to_pylist())


class SplitWriter:
    def __init__(self, folder: Path, encoder: TextEncoder, vocab_size: int) -> None:
        folder.mkdir()
        self.folder, self.encoder = folder, encoder
        self.dtype = np.uint16 if vocab_size <= 2**16 else np.uint32
        self.frequencies = np.zeros(vocab_size, np.int64)
        self.shards: list[list[int]] = []
        self._start_shard()

    def add(self, examples: Iterable[tuple[Kind, str, str]]) -> None:
        texts: dict[Kind, list[str]] = {kind: [] for kind in Kind}
        for kind, *parts in examples:
            texts[kind] += parts
        for kind, parts in texts.items():
            runs = self.encoder.pieces(parts)
            self.tokens[kind].append(np.fromiter(chain.from_iterable(runs), self.dtype))
            self.lengths[kind] += map(len, runs)
        if sum(map(len, self.lengths)) >= 2 * SHARD_TWEETS:
            self._finish_shard()

    def close(self) -> Metrics:
        self._finish_shard()
        write_json(self.folder / "index.json", self.shards)
        counts = {kind.name.lower(): sum(shard[kind] for shard in self.shards) for kind in Kind}
        total = sum(counts.values())
        shares = {name: round(count / max(total, 1), 4) for name, count in counts.items()}
        return {"examples": total, "tokens": int(self.frequencies.sum()), "shares": shares}

    def _start_shard(self) -> None:
        self.tokens: list[list[np.ndarray]] = [[] for _ in Kind]
        self.lengths: list[list[int]] = [[] for _ in Kind]

    def _finish_shard(self) -> None:
        if any(self.lengths):
            tokens = np.concatenate(list(chain.from_iterable(self.tokens)))
            write_shard(
                self.folder,
                len(self.shards),
                tokens,
                np.fromiter(chain.from_iterable(self.lengths), np.int64),
            )
            self.frequencies += np.bincount(tokens, minlength=len(self.frequencies))
            self.shards.append([len(lengths) // 2 for lengths in self.lengths])
        self._start_shard()
