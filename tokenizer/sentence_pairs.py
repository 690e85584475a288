"""Splits a tweet into the two segments that next-sentence and sentence-order prediction compare."""

import re

_LEADING_MENTIONS = re.compile(r"\s*(?:RT\s+)?(?:\.?@\w+:?\s*)+")
# A line break or a run of final punctuation. The pattern starts with a character set so that the search is fast.
_BOUNDARY = re.compile(r"[.!?…\n](?:(?<=\n)\s*|(?<![.!?…]{2})[.!?…]*+[\"'”»)]*+\s+)")
_ABBREVIATION = re.compile(
    r"(?i)(?<!\w)(?:\w|sra?|srta|sres|dra?|lic|ing|prof|gral|pdte|pte|dip|sen|av|avda|ud|uds|vs|art|núm|pág|ee|uu|sta|sto)$"
)
_NOT_PROSE = re.compile(r"https?://\S+|[@#]\w+")
_WORD = re.compile(r"[^\W\d_]+")
MIN_WORDS = 2
_STARTS_WITH_TWO_WORDS = re.compile(r"[^\w@#]*+[^\W\d_]++(?!://)[^\w@#]++(?!http)[^\W\d_]")


def strip_leading_mentions(text: str) -> str:
    """Remove the mentions that Twitter puts before a reply, which would give away the order of a pair."""
    mentions = _LEADING_MENTIONS.match(text)
    return text[mentions.end() :] if mentions else text


def split_sentence_pair(text: str) -> tuple[str, str] | None:
    """Split at the sentence boundary nearest the middle that leaves some prose on each side, if there is one."""
    text = strip_leading_mentions(text)
    cuts = [
        boundary.end()
        for boundary in _BOUNDARY.finditer(text)
        if boundary[0].strip() != "." or not _ABBREVIATION.search(text, max(0, boundary.start() - 6), boundary.start())
    ]
    if len(cuts) > 1:
        cuts.sort(key=lambda cut: abs(2 * cut - len(text)))
    for cut in cuts[:4]:
        first, second = text[:cut].rstrip(), strip_leading_mentions(text[cut:])
        if _has_prose(first) and _has_prose(second):
            return first, second
    return None


def _has_prose(text: str) -> bool:
    if _STARTS_WITH_TWO_WORDS.match(text):  # a fast path, which most texts take
        return True
    return len(_WORD.findall(_NOT_PROSE.sub(" ", text))) >= MIN_WORDS
