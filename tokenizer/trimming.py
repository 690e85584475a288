"""Vocabulary trimming: keep the tokens that a corpus uses, or those that Spanish uses most."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

from tokenizers import Tokenizer

from ..core.privacy import MIN_NAME_LENGTH, anonymize
from .encoding import TextEncoder

TokenizerJson = dict[str, Any]  # as in tokenizer.json
# For each language in Spanish tweets, how many of its commonest words count, and how much.
LANGUAGES = {"es": (50_000, 1.0), "en": (10_000, 0.03)}
# The ways of writing a word, with about how common each is.
SPELLINGS = (
    (str, 1.0),
    (str.capitalize, 0.15),
    (str.upper, 0.02),
    ("#{}".format, 0.02),
    (lambda word: f"#{word.title()}", 0.02),
)
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
SYMBOL_FREQUENCY = 1e-6  # given to every token without letters, since word lists lack numbers and most emoji


def tokens_to_keep(encoder: TextEncoder, batches: Iterable[list[str]], special: Iterable[int]) -> list[int]:
    """Return the ids of the tokens that the texts use, and of their characters, so that other words can be spelt out.

    A long token that only personal values use is dropped, because its presence would reveal them.
    """
    backend = encoder.backend
    used = {*special, *backend.get_added_tokens_decoder()}
    ordinary = set(used)
    for texts in batches:
        used.update(*encoder.pieces(texts))
        ordinary.update(*encoder.pieces(list(map(anonymize, texts))))
    tokens = {token: number for token, number in backend.get_vocab().items() if number in used}
    kept = {token for token in tokens if tokens[token] in ordinary or len(token.lstrip("#▁Ġ")) < MIN_NAME_LENGTH}
    return with_parts(backend, kept, set("".join(tokens)))


def commonest_tokens(encoder: TextEncoder, size: int, special: Iterable[int]) -> list[int]:
    """Return the ids of the `size` tokens that Spanish uses most, by the lists of `wordfreq`, and of their parts."""
    from wordfreq import get_frequency_dict

    backend, frequencies = encoder.backend, defaultdict[int, float](float)
    for language, (count, language_weight) in LANGUAGES.items():
        words = dict(islice(get_frequency_dict(language).items(), count))
        for spell, weight in SPELLINGS:
            # The space is for byte-level tokenizers, which split a word differently at the start of a text.
            for pieces, frequency in zip(
                encoder.pieces([f" {spell(word)}" for word in words]), words.values(), strict=True
            ):
                for piece in pieces:
                    frequencies[piece] += language_weight * weight * frequency
    texts = backend.decode_batch([[number] for number in range(backend.get_vocab_size())])
    for number, text in enumerate(texts):
        frequencies[number] += 0 if any(map(str.isalpha, text)) else SYMBOL_FREQUENCY
    # A vocabulary lists its commoner tokens first, so any room that is left goes to those in our alphabet.
    ranking = sorted(range(len(texts)), key=lambda number: (-frequencies[number], not texts[number].isascii()))
    kept = {
        backend.id_to_token(number) or "" for number in (*special, *backend.get_added_tokens_decoder(), *ranking[:size])
    }
    return with_parts(backend, kept, set("".join(kept)))


def with_parts(backend: Tokenizer, kept: set[str], characters: set[str]) -> list[int]:
    """Return the sorted ids of these tokens and characters, and of all that the tokenizer needs to reach them."""
    model, ids = json.loads(backend.to_str())["model"], backend.get_vocab()
    prefix = model.get("continuing_subword_prefix") or ""
    kept |= {*characters, *(prefix + each for each in characters), *BYTE_TOKENS}
    if model["type"] == "BPE":
        # BPE silently drops an unknown byte, and reaches a token only through the parts that are merged into it.
        kept |= {token for token in ids if len(token) == 1}
        for first, second in sorted(model["merges"], key=lambda parts: -len(merged(parts, model))):
            if merged([first, second], model) in kept:
                kept |= {first, second}
    return sorted(ids[token] for token in kept & ids.keys())


def trim_tokenizer(backend: Tokenizer, kept: list[int]) -> Tokenizer:
    """Return a tokenizer with only the ids in `kept`, which is sorted. A token's new id is its index there."""
    description, renumbered = json.loads(backend.to_str()), {old: new for new, old in enumerate(kept)}
    model = description["model"]
    if model["type"] == "Unigram":
        model["vocab"] = [token for number, token in enumerate(model["vocab"]) if number in renumbered]
        model["unk_id"] = renumbered.get(model["unk_id"])
    else:
        model["vocab"] = {token: renumbered[old] for token, old in model["vocab"].items() if old in renumbered}
    if "merges" in model:
        tokens = model["vocab"].keys()
        model["merges"] = [parts for parts in model["merges"] if {*parts, merged(parts, model)} <= tokens]
    for token in description["added_tokens"]:
        token["id"] = renumbered[token["id"]]
    _renumber_special_tokens(description["post_processor"] or {}, renumbered)
    return Tokenizer.from_str(json.dumps(description))


def merged(parts: list[str], model: TokenizerJson) -> str:
    """Return the piece that two neighbouring ones make."""
    return parts[0] + parts[1].removeprefix(model.get("continuing_subword_prefix") or "")


def _renumber_special_tokens(processor: TokenizerJson, renumbered: dict[int, int]) -> None:
    """Renumber the special tokens around a text, in each form in which a post-processor may store them."""
    for token in processor.get("special_tokens", {}).values():
        token["ids"] = [renumbered[each] for each in token["ids"]]
    for role in processor.keys() & {"cls", "sep"}:
        processor[role][1] = renumbered[processor[role][1]]
    for each in processor.get("processors", []):
        _renumber_special_tokens(each, renumbered)
