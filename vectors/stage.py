"""The vectors stage, which trains or loads word embeddings and saves them with a word-level tokenizer."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.utils import RULE_DEFAULT, RULE_DISCARD
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from sklearn.metrics.pairwise import cosine_similarity
from tokenizers import Tokenizer, models, processors
from transformers import PreTrainedTokenizerFast

from ..core.arrow import ArrowShards
from ..core.errors import UserError
from ..core.files import empty_folder
from ..core.privacy import MIN_DOCUMENT_FREQUENCY, DocumentFrequencies, anonymize, sketch, strip_personal
from ..core.stage import Context, Metrics
from ..corpus.readers.archives import open_sources
from ..corpus.readers.heuristics.repairs import fix_mojibake
from ..tokenizer.normalizer import build_normalizer, build_pre_tokenizer
from ..tokenizer.serialization import load_tokenizer
from ..tokenizer.settings import MIN_TWEETS_METRIC
from .settings import VECTORS_FILE, VectorsSettings

# Their vectors are zero. [CLS] starts every text, so that no sequence is empty.
SPECIAL_TOKENS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]"}
MAX_ANCHORS = 5000  # alignment uses the commonest shared words, since a rare word's vector is mostly noise
TEST_EVERY = 10  # one anchor in this many is held out to test the alignment


def run(settings: VectorsSettings, context: Context) -> Metrics:
    tokenizer = Tokenizer(models.WordLevel())
    tokenizer.normalizer = normalizer = build_normalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizer = build_pre_tokenizer()

    def words(text: str) -> list[str]:
        return [word for word, _ in pre_tokenizer.pre_tokenize_str(normalizer.normalize_str(text))]

    table = _train(settings, words, context.scratch) if settings.corpus else _load_file(settings)
    # A file may hold several spellings of a word; the first is the commonest. Phrases are dropped because they
    # could never be looked up, and long numbers because they may identify someone.
    rows: dict[str, int] = {}
    for row, entry in enumerate(table.index_to_key):
        spelling = words(fix_mojibake(entry or ""))
        if len(spelling) == 1 and len(rows) < settings.vocab_size and words(anonymize(spelling[0])) == spelling:
            rows.setdefault(spelling[0], row)
    if not rows:
        raise UserError("No word has a vector. The table holds only phrases and long numbers.")
    vocabulary = {word: index for index, word in enumerate([*SPECIAL_TOKENS.values(), *rows])}
    vectors = table.vectors[list(rows.values())]
    metrics: Metrics = {MIN_TWEETS_METRIC: MIN_DOCUMENT_FREQUENCY} if settings.corpus else {}
    if settings.align_to:
        vectors, alignment = align_vectors(list(rows), vectors, Path(settings.align_to))
        metrics |= alignment
    vectors = np.concatenate([np.zeros((len(SPECIAL_TOKENS), vectors.shape[1]), np.float32), vectors])
    save_file({"vectors": vectors}, context.output / VECTORS_FILE)
    tokenizer.model = models.WordLevel(vocabulary, SPECIAL_TOKENS["unk_token"])
    opener = [("[CLS]", vocabulary["[CLS]"])]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", "[CLS] $A $B", special_tokens=opener)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL_TOKENS).save_pretrained(context.output)
    return {"words": len(rows), "width": vectors.shape[1]} | metrics


def _train(settings: VectorsSettings, words: Callable[[str], list[str]], scratch: Path) -> Any:
    corpus, support = ArrowShards(settings.corpus or ""), DocumentFrequencies()
    lines = empty_folder(scratch) / "words.txt"
    with lines.open("w", encoding="utf-8") as file:
        for text in (text for batch in corpus.batches() for text in batch["text"].to_pylist()):
            support.add(line := words(anonymize(text)), sketch(strip_personal(text)))
            file.write(" ".join(line) + "\n")

    def trim_rule(word: str, _count: int, _min_count: int) -> int:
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
    model.build_vocab(corpus_file=str(lines), trim_rule=trim_rule)
    if not len(model.wv):
        raise UserError(
            f"No word occurs {settings.min_count} times in the corpus, and in {MIN_DOCUMENT_FREQUENCY} different "
            "tweets. Take a larger corpus, or lower min_count."
        )
    model.train(corpus_file=str(lines), total_words=model.corpus_total_words, epochs=settings.epochs)
    shutil.rmtree(scratch, ignore_errors=True)
    return model.wv


def _load_file(settings: VectorsSettings) -> Any:
    """Load a word2vec file, which starts with the table's two sizes, or a GloVe file, which does not."""
    path = Path(settings.file[0])
    try:
        source = next(open_sources(path))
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


def align_vectors(words: Sequence[str], vectors: NDArray, target: Path) -> tuple[NDArray[np.float32], Metrics]:
    """Map vectors into the space of the `target` artifact. `words` must be sorted with the commonest first."""
    target_ids, table = load_tokenizer(target).get_vocab(), load_file(target / VECTORS_FILE)["vectors"]
    shared = [row for row, word in enumerate(words) if word in target_ids]
    if len(shared) < (needed := max(vectors.shape[1], table.shape[1], TEST_EVERY)):
        raise UserError(f"align_to: the two tables share {len(shared)} words, and their width needs at least {needed}.")
    anchors = shared[:MAX_ANCHORS]
    ours, theirs = vectors[anchors], table[[target_ids[words[row]] for row in anchors]]

    tested, centre = np.arange(len(anchors)) % TEST_EVERY == 0, theirs.mean(axis=0)
    moved = _fit_procrustes(ours[~tested], theirs[~tested])(ours[tested])
    nearest = cosine_similarity(moved - centre, theirs - centre).argmax(axis=1)
    found = round(100 * float(np.mean(nearest == np.flatnonzero(tested))), 2)
    aligned = _fit_procrustes(ours, theirs)(vectors).astype(np.float32)
    return aligned, {"shared_words": len(shared), "words_found": found}


def _fit_procrustes(ours: NDArray, theirs: NDArray) -> Callable[[NDArray], NDArray]:
    """Fit an orthogonal Procrustes map, with a shift and a scale that give ours the mean and the norm of theirs."""
    our_mean, their_mean = ours.mean(axis=0), theirs.mean(axis=0)
    left, _, right = np.linalg.svd((ours - our_mean).T @ (theirs - their_mean), full_matrices=False)
    rotation = left @ right
    rotation *= np.linalg.norm(theirs - their_mean) / np.linalg.norm((ours - our_mean) @ rotation)
    return lambda vectors: (vectors - our_mean) @ rotation + their_mean
