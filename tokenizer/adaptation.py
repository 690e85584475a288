"""Fits a pretrained model's vocabulary to a corpus: it drops the pieces that are not used, and adds some it lacks."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Self

from emoji import EMOJI_DATA
from tokenizers import Tokenizer

from ..core.privacy import strip_personal
from .encoding import TextEncoder
from .normalizer import MENTION
from .settings import MAX_TRIMMED_PIECES
from .trimming import BYTE_TOKENS, TokenizerJson, commonest_tokens, merged, trim_tokenizer, with_parts

# A small corpus lacks many ordinary words, so Spanish's commonest pieces fill this share of the old vocabulary.
MIN_SHARE = 1 / 8
MIN_NEW_PIECE_COUNT = 20  # with fewer examples a new embedding would be worse than the pieces that it replaces
RUNS_AT_ONCE = 1 << 14

Pieces = tuple[str, ...]


@dataclass
class Usage:
    """How often a corpus has each piece, each word that takes several pieces, and each emoji."""

    pieces: Counter[int] = field(default_factory=Counter)
    split_words: Counter[Pieces] = field(default_factory=Counter)
    emoji: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, batches: Iterable[list[str]], backend: Tokenizer) -> Self:
        # No piece spans a space, so each distinct run between two spaces is tokenized only once.
        runs, usage = iter(Counter(run for batch in batches for text in batch for run in text.split()).items()), cls()
        while counts := dict(islice(runs, RUNS_AT_ONCE)):
            encodings = backend.encode_batch([f" {run}" for run in counts], add_special_tokens=False)
            for (run, count), encoding in zip(counts.items(), encodings, strict=True):
                for piece in encoding.ids:
                    usage.pieces[piece] += count
                for symbol in EMOJI_DATA.keys() & set(run):
                    usage.emoji[symbol] += count
                for _, group in groupby(zip(encoding.word_ids, encoding.ids, strict=True), key=lambda pair: pair[0]):
                    if len(ids := [piece for _, piece in group]) > 1 and _is_word(backend.decode(ids, False), run):
                        usage.split_words[tuple(backend.id_to_token(piece) or "" for piece in ids)] += count
        return usage


def _is_word(text: str, run: str) -> bool:
    """Return whether a text may become a piece, which no part of an address or a handle may."""
    is_placeholder = text.strip().lstrip("@") == MENTION.lstrip("@")  # some tokenizers split the sign off
    return is_placeholder or (text.strip().isalpha() and strip_personal(run) == run)


def adapt_vocabulary(
    tokenizer: Tokenizer, batches: Iterable[list[str]], special: list[int], trim: bool, new_pieces: int
) -> Tokenizer:
    """Return the tokenizer with only the pieces that these texts use if `trim`, and at most `new_pieces` more."""
    encoder = TextEncoder(tokenizer)
    tokenizer.no_truncation()
    usage = Usage.of(batches, tokenizer)
    additions = _commonest_missing(usage, tokenizer, new_pieces)
    if trim:
        tokenizer = trim_tokenizer(tokenizer, _kept_ids(usage, encoder, special, additions))
    description = json.loads(tokenizer.to_str())
    model = description["model"]
    if model["type"] == "Unigram":
        _extend_unigram(description, additions, byte_fallback=trim)
    else:
        _extend_bpe_or_wordpiece(description, additions)
    return Tokenizer.from_str(json.dumps(description))


def _commonest_missing(usage: Usage, tokenizer: Tokenizer, count: int) -> list[Pieces]:
    """Return the commonest words and emoji that have no piece, each as the pieces that spell it now."""
    missing, model = usage.split_words.copy(), json.loads(tokenizer.to_str())["model"]
    prefix = model.get("continuing_subword_prefix") or ""
    for symbol, times in usage.emoji.items():
        normalized = tokenizer.normalizer.normalize_str(symbol) if tokenizer.normalizer else symbol
        if normalized.strip() != symbol:
            continue
        # A byte-level vocabulary writes an emoji as a letter for each of its bytes.
        words = tokenizer.pre_tokenizer.pre_tokenize_str(symbol) if tokenizer.pre_tokenizer else [(symbol, None)]
        written = words[-1][0].lstrip("▁Ġ")
        parts = tuple(token.value for token in tokenizer.model.tokenize(written))
        for form in {written, prefix + written}:
            if tokenizer.token_to_id(form) is None:
                missing[parts if "".join(parts) == form else (form,)] = times
    ranked = sorted(missing.items(), key=lambda item: (-item[1], item[0]))
    return [parts for parts, times in ranked[:count] if times >= MIN_NEW_PIECE_COUNT]


def _kept_ids(usage: Usage, encoder: TextEncoder, special: list[int], additions: list[Pieces]) -> list[int]:
    backend, vocabulary = encoder.backend, encoder.backend.get_vocab()
    used = sorted(usage.pieces, key=lambda piece: (-usage.pieces[piece], piece))[:MAX_TRIMMED_PIECES]
    ids = {*used, *special, *backend.get_added_tokens_decoder()}
    if (room := round(min(MAX_TRIMMED_PIECES, MIN_SHARE * len(vocabulary))) - len(ids)) > 0:
        ids |= set(commonest_tokens(encoder, room, special))
    kept = {token for token, number in vocabulary.items() if number in ids} | set().union(*additions)
    # WordPiece has no fallback to bytes, so it keeps all its characters and can still spell whatever it could.
    is_wordpiece = type(backend.model).__name__ == "WordPiece"
    return with_parts(backend, kept, set("".join(vocabulary if is_wordpiece else kept)))


def _extend_unigram(description: TokenizerJson, additions: list[Pieces], byte_fallback: bool) -> None:
    model = description["model"]
    scores = dict(model["vocab"])
    rarest = min(scores.values())
    # A new piece is barely likelier than its parts together, so it changes no word in which they do not meet.
    new = {"".join(parts): sum(scores.get(part, rarest) for part in parts) + 1e-3 for parts in additions}
    if byte_fallback and not model.get("byte_fallback"):
        # Every text is then spelt without loss, even in a script whose pieces are gone.
        new |= dict.fromkeys(BYTE_TOKENS, rarest)
        decoders = [{"type": "ByteFallback"}, *filter(None, [description["decoder"]])]
        model["byte_fallback"], description["decoder"] = True, {"type": "Sequence", "decoders": decoders}
    model["vocab"] += [[token["content"], 0.0] for token in _outside_the_model(description)]
    model["vocab"] += [[piece, score] for piece, score in new.items() if piece not in scores]


def _extend_bpe_or_wordpiece(description: TokenizerJson, additions: list[Pieces]) -> None:
    model = description["model"]
    vocabulary, merges = model["vocab"], model.get("merges")
    vocabulary |= {token["content"]: token["id"] for token in _outside_the_model(description)}
    for piece, *rest in additions:
        for part in rest:
            if merges is not None:  # BPE reaches a piece only by merging, and these merges come last
                merges += [] if [piece, part] in merges else [[piece, part]]
                vocabulary.setdefault(merged([piece, part], model), len(vocabulary))
            piece = merged([piece, part], model)
        vocabulary.setdefault(piece, len(vocabulary))


def _outside_the_model(description: TokenizerJson) -> list[TokenizerJson]:
    """Return the added tokens that are numbered after the model's pieces. They must join those to keep their ids."""
    return [token for token in description["added_tokens"] if token["id"] >= len(description["model"]["vocab"])]
