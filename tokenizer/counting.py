"""All that training a tokenizer needs to know of a corpus, in a form that adds up over shards."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..core.files import read_json, write_json
from ..core.privacy import Support, impersonal, sketch
from .normalise import normaliser, word_splitter

_MODIFIER = "[\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # keycap, skin tones, tags
_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_COMPOUND_EMOJI = re.compile(f"{_FLAG_LETTER}{{2}}|[^\\sa-zA-Z](?:{_MODIFIER}|\u200d[^\\w\\s])+")


@dataclass
class Counts:
    words: Counter[str] = field(default_factory=Counter)
    symbols: Counter[str] = field(default_factory=Counter)  # characters beyond ASCII, and emoji made of several
    support: Support = field(default_factory=Support)

    def save(self, path: Path) -> None:
        write_json(path, {"words": self.words, "symbols": self.symbols, "support": self.support.sketches})

    def add_saved(self, path: Path) -> None:
        saved = read_json(path)
        self.words.update(saved["words"])
        self.symbols.update(saved["symbols"])
        self.support.update(saved["support"])

    def common_words(self) -> dict[str, int]:
        """The counts of the words that several different tweets have."""
        return {word: times for word, times in self.words.items() if word in self.support.common}


def count(batches: Iterable[list[str]], lowercase: bool) -> Counts:
    """Addresses, handles and long numbers are not counted, so no piece is learnt from them."""
    counts, clean, splitter = Counts(), normaliser(lowercase), word_splitter()

    # No word spans a space, so whatever stands between two need be cleaned and split only once.
    @cache
    def split(run: str) -> list[str]:
        return [word for word, _ in splitter.pre_tokenize_str(clean.normalize_str(run))]

    for batch in batches:
        for tweet in map(impersonal, batch):
            words = [word for run in tweet.split(" ") for word in split(run)]
            counts.words.update(words)
            counts.support.add(words, sketch(tweet))
        text = unicodedata.normalize("NFKC", " ".join(batch)).replace("\ufe0f", "")
        counts.symbols.update(re.findall(r"[^\x00-\x7f]", text.lower() if lowercase else text))
        counts.symbols.update(_COMPOUND_EMOJI.findall(text))
    return counts
