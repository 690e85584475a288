"""All that training a tokenizer needs to know of a corpus, in a form that adds up over shards."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from .normalise import normaliser, word_splitter

_MODIFIER = "[\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # keycap, skin tones, tags
_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_COMPOUND_EMOJI = re.compile(f"{_FLAG_LETTER}{{2}}|[^\\sa-zA-Z](?:{_MODIFIER}|\u200d[^\\w\\s])+")


@dataclass
class Counts:
    words: Counter[str] = field(default_factory=Counter)
    symbols: Counter[str] = field(default_factory=Counter)  # characters beyond ASCII, and emoji made of several


def count(batches: Iterable[list[str]], lowercase: bool) -> Counts:
    counts, clean, spaced = Counts(), normaliser(lowercase), Counter[str]()
    for batch in batches:
        spaced.update(" ".join(map(clean.normalize_str, batch)).split(" "))
        text = unicodedata.normalize("NFKC", " ".join(batch)).replace("\ufe0f", "")
        counts.symbols.update(re.findall(r"[^\x00-\x7f]", text.lower() if lowercase else text))
        counts.symbols.update(_COMPOUND_EMOJI.findall(text))
    # No word spans a space, so whatever stands between two need be split only once.
    splitter = word_splitter()
    for run, times in spaced.items():
        for word, _ in splitter.pre_tokenize_str(run):
            counts.words[word] += times
    return counts
