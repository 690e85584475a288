"""Learning a WordPiece vocabulary that is the same from run to run."""

import string
import unicodedata
from collections import Counter
from collections.abc import Iterator

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from .counting import Counts
from .normalise import LAUGHS, LINK, MENTION, normaliser, word_splitter

SPECIAL = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
SPANISH = string.ascii_letters + string.digits + string.punctuation + "áéíóúüñÁÉÍÓÚÜÑ¿¡"
REPEATS_PER_LINE = 2000
SCREENED = "fewest_tweets"  # among the metrics of a vocabulary that holds no personal value


def train(counts: Counts, vocab_size: int, lowercase: bool) -> Tokenizer:
    """Every piece is a symbol, or part of a word that several different tweets have.

    The library's trainer breaks ties in hash order when it trims the alphabet and when it numbers `##x`
    pieces. Handing it both, sorted, makes the result repeatable."""
    alphabet, compounds = _symbols(counts.symbols, vocab_size // 10, lowercase)
    reserved = [*SPECIAL.values(), MENTION, LINK, *LAUGHS, *compounds]
    inner = {character for compound in compounds for character in compound[1:]}
    inner |= {character for character in alphabet if unicodedata.category(character)[0] in "LNM"}
    unreachable = {f"##{character}" for character in alphabet if character not in inner}
    learner = Tokenizer(models.WordPiece({}, unk_token="[UNK]"))
    learner.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\n")
    learner.train_from_iterator(
        _spelt_out(counts.common_words()),
        trainers.WordPieceTrainer(
            vocab_size=vocab_size + len(unreachable),
            special_tokens=[*reserved, *(f"##{character}" for character in alphabet)],
            initial_alphabet=alphabet,
            limit_alphabet=len(alphabet),
            show_progress=False,
        ),
    )
    learnt = learner.get_vocab()
    pieces = sorted(learnt.keys() - unreachable, key=learnt.__getitem__)[:vocab_size]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = _assemble(vocabulary, lowercase)
    tokenizer.add_special_tokens(list(SPECIAL.values()))
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, vocabulary[token]) for token in ("[CLS]", "[SEP]")],
    )
    return tokenizer


def _spelt_out(words: dict[str, int]) -> Iterator[str]:
    """The trainer takes no counts, only text."""
    for word, times in words.items():
        for done in range(0, times, REPEATS_PER_LINE):
            yield f"{word}\n" * min(REPEATS_PER_LINE, times - done)


def _assemble(vocabulary: dict[str, int], lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normaliser(lowercase)
    tokenizer.pre_tokenizer = word_splitter()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _symbols(counts: Counter[str], extra: int, lowercase: bool) -> tuple[list[str], list[str]]:
    """Spanish plus the `extra` commonest other symbols: single characters, and emoji made of several."""
    clean = normaliser(lowercase)
    base = set(SPANISH.lower() if lowercase else SPANISH)
    candidates = [
        symbol
        for symbol in sorted(counts.keys() - base, key=lambda symbol: (-counts[symbol], symbol))
        if symbol == "\u200d" or clean.normalize_str(symbol).strip() == symbol
    ]
    symbols = sorted(base.union(candidates[:extra]))
    return [symbol for symbol in symbols if len(symbol) == 1], [symbol for symbol in symbols if len(symbol) > 1]
