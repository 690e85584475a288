"""Word tokenization and extractive density. It needs no package, since published summarizers carry a copy."""

import re
import unicodedata
from collections.abc import Sequence


def words_of(text: str) -> list[str]:
    """Return the lowercased words. Unlike ROUGE's usual tokenizer, this keeps ñ and accents."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower())


def density(document: Sequence[str], summary: Sequence[str]) -> float:
    """Return the mean length of the copied fragment that a summary word belongs to (Grusky et al., 2018)."""
    positions: dict[str, list[int]] = {}
    for at, word in enumerate(document):
        positions.setdefault(word, []).append(at)
    total = start = 0
    while start < len(summary):
        matches, length = positions.get(summary[start], []), 0
        while matches:
            length += 1
            following = summary[start + length : start + length + 1]
            matches = [at for at in matches if following and document[at + length : at + length + 1] == following]
        total += length**2
        start += max(1, length)
    return total / max(1, len(summary))
