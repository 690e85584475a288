"""The guess of whether several text files each hold one document, or a text on each line."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Literal, NamedTuple

from ....core.errors import UserError
from ...dates import TWEET_ID

SAMPLE_FILES = 100
MAX_DOCUMENT_BYTES, MAX_DOCUMENT_LINES = 1 << 18, 300
MAX_POST_CHARACTERS = 1000  # a longer file that is named after an id may be a user's timeline
MAX_TWEET_CHARACTERS = 280
MAX_UNBROKEN_LINES = 20  # more short lines than this, without paragraphs, are never taken for a document

_SENTENCE_END = re.compile(r"""[.!?…]["'»”)]*$""")
_SEVERAL_SENTENCES = re.compile(r".*\w[.!?] +[¿¡]?[A-ZÁÉÍÓÚ].*\.")


class Sample(NamedTuple):
    path: Path
    text: str
    is_plain: bool  # it has no other format, such as a table's or CoNLL's
    is_document: bool  # it has annotations or a gold label as a whole


def are_documents(samples: Sequence[Sample]) -> bool:
    """Return whether the files are documents, and refuse them if they could be either."""
    plain = [sample for sample in samples if sample.is_plain]
    if 2 * sum(sample.is_document for sample in samples) > len(samples):
        return True
    if 2 * len(plain) <= len(samples):
        return False
    if all(TWEET_ID.fullmatch(sample.path.stem) for sample in plain):
        if median(len(sample.text) for sample in plain) <= MAX_POST_CHARACTERS:
            return True
    elif len(plain) == 1:
        return False
    shapes = Counter(shape for sample in plain if (shape := _shape(sample.text)))
    if not shapes:  # a file of one line is one text either way, but a document has its name as its id
        return len(plain) > 2
    if 2 * (shapes["lines"] + shapes["dump"]) >= shapes.total():
        return False
    if 2 * shapes["paragraphs"] > shapes.total() and not shapes["dump"]:
        return True
    raise UserError(
        f"{plain[0].path} and the files beside it may each be one document, or hold a text on each line. "
        "Say --documents or --no-documents (in a recipe, documents: true or false)."
    )


def _shape(text: str) -> Literal["paragraphs", "lines", "dump", "either"] | None:
    """Return what a file's lines look like, or None if it has only one."""
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    blocks = re.split(r"\n\s*\n", "\n".join(text.strip().splitlines()))
    if len(lines) < 2:
        return None
    if len(lines) > MAX_DOCUMENT_LINES:
        return "dump"
    if 2 * (len(blocks) - 1) >= len(lines) - 1:
        sentences = sum(bool(_SENTENCE_END.search(block.strip())) for block in blocks)
        return "paragraphs" if len(blocks) < 4 or 2 * sentences >= len(blocks) else "either"
    is_wrapped = len(blocks) > 2 and len(lines) < 10 * len(blocks)
    is_wordy = 2 * sum(bool(_SEVERAL_SENTENCES.fullmatch(line[-1000:])) for line in lines) >= len(lines)
    if is_wrapped or is_wordy or fmean(map(len, lines)) > MAX_TWEET_CHARACTERS:
        return "either"
    return "dump" if len(lines) > MAX_UNBROKEN_LINES else "lines"
