"""The tokenizer stage: a WordPiece vocabulary that is the same from run to run."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, processors, trainers
from transformers import PreTrainedTokenizerFast

from ..core.keyed import shuffled
from ..core.progress import warn
from ..core.stage import Context, Metrics
from .normalise import LAUGHS, LINK, MENTION, normaliser, word_splitter
from .settings import TokenizerSettings

SPECIAL = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
SPANISH = string.ascii_letters + string.digits + string.punctuation + "áéíóúüñÁÉÍÓÚÜÑ¿¡"
_MODIFIER = "[\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # keycap, skin tones, tags
_FLAG_LETTER = "[\U0001f1e6-\U0001f1ff]"
_COMPOUND_EMOJI = re.compile(f"{_FLAG_LETTER}{{2}}|[^\\sa-zA-Z](?:{_MODIFIER}|\u200d[^\\w\\s])+")

Batches = Callable[[], Iterable[list[str]]]


def run(settings: TokenizerSettings, context: Context) -> Metrics:
    corpus = Dataset.load_from_disk(settings.corpus).select_columns("text")
    rows = np.sort(shuffled(np.arange(min(settings.sample, len(corpus))), len(corpus), settings.seed))
    sample = corpus if len(rows) == len(corpus) else corpus.select(rows, keep_in_memory=True)

    def batches() -> Iterator[list[str]]:
        return (sample[start : start + 4096]["text"] for start in range(0, len(sample), 4096))

    tokenizer = train(batches, settings.vocab_size, settings.lowercase)
    if (size := tokenizer.get_vocab_size()) < settings.vocab_size:
        warn(f"{context.name}: the corpus has material for {size} of the {settings.vocab_size} pieces asked for.")
    # The generic class, because BertTokenizer rebuilds its own normaliser on loading and gives other ids.
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        **SPECIAL,
    ).save_pretrained(context.output)
    probe = sample[:: max(1, len(sample) // 10_000)]["text"]
    return {"vocab_size": size, "tweets": len(sample), **_statistics(tokenizer, probe)}


def train(batches: Batches, vocab_size: int, lowercase: bool) -> Tokenizer:
    """The library's trainer breaks ties in hash order when it trims the alphabet and when it numbers `##x`
    pieces. Handing it both, sorted, makes the result repeatable."""
    alphabet, compounds = _symbols(batches(), vocab_size // 10, lowercase)
    reserved = [*SPECIAL.values(), MENTION, LINK, *LAUGHS, *compounds]
    inner = {character for compound in compounds for character in compound[1:]}
    inner |= {character for character in alphabet if unicodedata.category(character)[0] in "LNM"}
    unreachable = {f"##{character}" for character in alphabet if character not in inner}
    learner = _assemble({}, lowercase)
    learner.train_from_iterator(
        batches(),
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


def _assemble(vocabulary: dict[str, int], lowercase: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normaliser(lowercase)
    tokenizer.pre_tokenizer = word_splitter()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _symbols(batches: Iterable[list[str]], extra: int, lowercase: bool) -> tuple[list[str], list[str]]:
    """Spanish plus the `extra` commonest other symbols: single characters, and emoji made of several."""
    counts: Counter[str] = Counter()
    for batch in batches:
        text = unicodedata.normalize("NFKC", " ".join(batch)).replace("\ufe0f", "")
        counts.update(re.findall(r"[^\x00-\x7f]", text.lower() if lowercase else text))
        counts.update(_COMPOUND_EMOJI.findall(text))
    clean = normaliser(lowercase)
    base = set(SPANISH.lower() if lowercase else SPANISH)
    candidates = [
        symbol
        for symbol in sorted(counts.keys() - base, key=lambda symbol: (-counts[symbol], symbol))
        if symbol == "\u200d" or clean.normalize_str(symbol).strip() == symbol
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
