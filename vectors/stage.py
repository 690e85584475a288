"""The vectors stage: a table of word vectors, with the tokenizer that finds a tweet's rows in it."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import FastText, KeyedVectors, Word2Vec
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, processors
from transformers import PreTrainedTokenizerFast

from ..core.arrow import Rows
from ..core.errors import UserError
from ..core.files import empty_folder
from ..core.stage import Context, Metrics
from ..corpus.readers.archives import sources_in
from ..corpus.readers.repairs import decoded_again
from ..tokenizer.normalise import normaliser, word_splitter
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
    # A file may hold several spellings of a word; the first is the commonest. Phrases could never be looked up.
    rows: dict[str, int] = {}
    for row, entry in enumerate(table.index_to_key):
        if len(spelling := words(decoded_again(entry or ""))) == 1 and len(rows) < settings.vocab_size:
            rows.setdefault(spelling[0], row)
    if not rows:
        raise UserError("No word has a vector.")
    vocabulary = {word: index for index, word in enumerate([*SPECIAL.values(), *rows])}
    vectors, metrics = table.vectors[list(rows.values())], {}
    if settings.align_to:
        vectors, metrics = aligned(list(rows), vectors, Path(settings.align_to))
    vectors = np.concatenate([np.zeros((len(SPECIAL), vectors.shape[1]), np.float32), vectors])
    save_file({"vectors": vectors}, context.output / VECTORS_FILE)
    tokenizer.model = models.WordLevel(vocabulary, SPECIAL["unk_token"])
    opener = [("[CLS]", vocabulary["[CLS]"])]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", "[CLS] $A $B", special_tokens=opener)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL).save_pretrained(context.output)
    return {"words": len(rows), "width": vectors.shape[1]} | metrics


def _trained(settings: VectorsSettings, words: Callable[[str], list[str]], scratch: Path) -> Any:
    lines = empty_folder(scratch) / "words.txt"
    batches = Rows(settings.corpus or "").batches()
    with lines.open("w", encoding="utf-8") as file:
        file.writelines(" ".join(words(text)) + "\n" for batch in batches for text in batch["text"].to_pylist())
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
    model.build_vocab(corpus_file=str(lines))
    if not len(model.wv):
        raise UserError(f"No word occurs {settings.min_count} times in the corpus. Lower min_count.")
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
