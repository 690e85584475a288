"""Random tokens with the lengths of tweets, Zipf's frequencies and a few emoji, for a machine that has no data."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from ...core.files import write_json
from ...tokenizer.serialization import SPECIAL_TOKENS
from .examples import Integers, write_shard

EMOJI = {40: "😂", 41: "😍", 42: "😭"}  # by id
HELDOUT = 64


def synthetic_tokens(folder: Path, vocab_size: int = 30_000, examples: int = 200_000) -> Path:
    """Fill a folder as the encode stage would. Every example is a reply with its parent."""
    generator = np.random.default_rng(0)
    _tokenizer(vocab_size).save_pretrained(folder)
    for split, count in {"train": examples, "heldout": HELDOUT}.items():
        lengths = generator.gamma(1.6, 9.0, 2 * count).astype(np.int64) + 1
        ids = _draw_ids(generator, vocab_size, lengths.sum())
        (folder / split).mkdir()
        write_shard(folder / split, 0, [ids.astype(np.uint16)], [lengths])
        write_json(folder / split / "index.json", [[count, 0, 0]])
        if split == "train":
            np.save(folder / "frequencies.npy", np.bincount(ids, minlength=vocab_size))
    return folder


def synthetic_texts(count: int, vocab_size: int) -> list[str]:
    """Return texts of 4 to 19 words in that vocabulary, whose piece number N is the word `wN`."""
    generator = np.random.default_rng(0)
    return [" ".join(map(_piece, _draw_ids(generator, vocab_size, 4 + row // 2 % 16))) for row in range(count)]


def _draw_ids(generator: np.random.Generator, vocab_size: int, count: int) -> Integers:
    first = len(SPECIAL_TOKENS)
    return (first * (vocab_size / first) ** generator.random(count)).astype(np.int64)


def _piece(index: int) -> str:
    return EMOJI.get(index, f"w{index}")


def _tokenizer(vocab_size: int) -> PreTrainedTokenizerFast:
    pieces = [*SPECIAL_TOKENS.values(), *map(_piece, range(len(SPECIAL_TOKENS), vocab_size))]
    ids = {piece: index for index, piece in enumerate(pieces)}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    backend.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    return PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL_TOKENS)
