"""The score that a summarizer gives each sentence of one document."""

from typing import Any

from ..inference.selection import select
from ..inference.summarizer import Summarizer
from ..tokenizer.documents import split_sentences


def explain_document(summarizer: Summarizer, document: str) -> dict[str, Any]:
    sentences, reading = split_sentences(document, summarizer.language), summarizer.reading
    [scores] = summarizer.scores([summarizer.windows(sentences)])
    chosen = select(sentences, scores, reading.k, reading.block_trigrams, reading.max_words)
    return {
        "text": document,
        "sentences": [
            {"sentence": sentence, "score": score, "chosen": index in chosen}
            for index, (sentence, score) in enumerate(zip(sentences, scores, strict=True))
        ],
    }
