"""The vectors stage: a table of word vectors, with the tokenizer that finds a tweet's rows in it."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.utils import RULE_DEFAULT, RULE_DISCARD
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, processors
from transformers import PreTrainedTokenizerFast

from ..core.arrow import Rows
from ..core.errors import UserError
from ..core.files import empty_folder
from ..core.privacy import FEWEST_TEXTS, Support, anonymous, impersonal, sketch
from ..core.stage import Context, Metrics
from ..corpus.readers.archives import sources_in
from ..corpus.readers.repairs import decoded_again
from ..tokenizer.normalise import normaliser, word_splitter
from ..tokenizer.vocabulary import SCREENED
from .alignment import aligned
from .settings import VECTORS_FILE, VectorsSettings

# Their vectors are zero. The last opens every text, so that none is empty.
SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]"}


def run(settings: VectorsSettings, context: Context) -> Metrics:
    tokenizer = Tokenizer(models.WordLevel())
    tokenizer.normalizer, tokenizer.pre_tokenizer = clean, splitter = normaliser(lowercase=True), word_splitter()

    def words(text: str) -> list[str]:
        return [word for word, _ in splitter.pre_tokenize_str(clean.normalize_str(text))]

    table = _trained(settings, words, context.scratch) if settings.corpus else _loaded(Path(settings.file[0]), settings)
    # A file may hold several spellings of a word; the first is the commonest. Phrases could never be looked up, and
    # long numbers are left out of a file too.
    rows: dict[str, int] = {}
    for row, entry in enumerate(table.index_to_key):
        spelling = words(decoded_again(entry or ""))
        if len(spelling) == 1 and len(rows) < settings.vocab_size and words(anonymous(spelling[0])) == spelling:
            rows.setdefault(spelling[0], row)
    if not rows:
        raise UserError("No word has a vector.")
    vocabulary = {word: index for index, word in enumerate([*SPECIAL.values(), *rows])}
    vectors = table.vectors[list(rows.values())]
    metrics: Metrics = {SCREENED: FEWEST_TEXTS} if settings.corpus else {}
    if settings.align_to:
        vectors, alignment = aligned(list(rows), vectors, Path(settings.align_to))
        metrics |= alignment
    vectors = np.concatenate([np.zeros((len(SPECIAL), vectors.shape[1]), np.float32), vectors])
    save_file({"vectors": vectors}, context.output / VECTORS_FILE)
    tokenizer.model = models.WordLevel(vocabulary, SPECIAL["unk_token"])
    opener = [("[CLS]", vocabulary["[CLS]"])]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", "[CLS] $A $B", special_tokens=opener)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL).save_pretrained(context.output)
    return {"words": len(rows), "width": vectors.shape[1]} | metrics


def _trained(settings: VectorsSettings, words: Callable[[str], list[str]], scratch: Path) -> Any:
    lines, support = empty_folder(scratch) / "words.txt", Support()
    with lines.open("w", encoding="utf-8") as file:
        for text in (text for batch in Rows(settings.corpus or "").batches() for text in batch["text"].to_pylist()):
            support.add(line := words(anonymous(text)), sketch(impersonal(text)))
            file.write(" ".join(line) + "\n")

    def only_common(word: str, _count: int, _min_count: int) -> int:
        return RULE_DEFAULT if word in support.common else RULE_DISCARD

    # fastText's table of n-grams would otherwise take gigabytes whatever the corpus.
    fasttext = partial(FastText, bucket=min(2_000_000, 2 * settings.vocab_size))
    model = (fasttext if settings.method == "fasttext" else Word2Vec)(
        sg=1,
        vector_size=settings.width,
        window=settings.window,
        min_count=settings.min_count,
        max_final_vocab=settings.vocab_size,
        sample=1e-4,
        epochs=settings.epochs,
        workers=settings.threads,
        seed=settings.seed,
    )
    model.build_vocab(corpus_file=str(lines), trim_rule=only_common)
    if not len(model.wv):
        raise UserError(
            f"No word occurs {settings.min_count} times in the corpus, and in {FEWEST_TEXTS} different tweets. "
            "Take a larger corpus, or lower min_count."
        )
    model.train(corpus_file=str(lines), total_words=model.corpus_total_words, epochs=settings.epochs)
    shutil.rmtree(scratch, ignore_errors=True)
    return model.wv


def _loaded(path: Path, settings: VectorsSettings) -> Any:
    """word2vec files open with their two sizes, and GloVe's do not."""
    try:
        source = next(sources_in(path))
        first, _, rest = source.sample.partition(b"\n")
        has_header = len(sizes := first.removeprefix(b"\xef\xbb\xbf").split()) == 2 and all(map(bytes.isdigit, sizes))
        binary = has_header and any(byte < 9 or 13 < byte < 32 for byte in rest[:4096])
        return KeyedVectors.load_word2vec_format(
            str(path),
            binary=binary,
            no_header=not has_header,
            limit=2 * settings.vocab_size,
            encoding="utf-8-sig" if binary else source.encoding,
            unicode_errors="replace",
        )
    except (ValueError, EOFError, OSError, TypeError, UnboundLocalError, StopIteration) as error:
        raise UserError(f"{path} is not a whole word2vec or GloVe file ({error}).") from error
