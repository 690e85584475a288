"""The corpus filters that judge each tweet by itself: retweets, dates and languages."""

import re
from collections.abc import Callable
from datetime import date
from functools import cache, lru_cache
from typing import Any

from ..core.errors import UserError
from .minhash import strip_links_and_mentions
from .readers import Record
from .readers.layout import normalize_name
from .readers.objects.twitter import RETWEET_PREFIX
from .settings import CorpusSettings

# A retweet column holds a flag, or the original's id or URL. A small number is a count of retweets instead.
_RETWEET_MARK = re.compile(r"(?i)true|verdadero|\d{9}|\d[.,]\d+e\+|https?://")
# Twitter's codes for a tweet of only links, hashtags, mentions or emoji, and the usual words for a missing value.
_NO_LANGUAGE = {"und", "zxx", "qam", "qct", "qht", "qme", "qst", "art", "na", "nan", "none", "null", "unknown"}
_SPANISH = {"spa", "esp", "spanish", "espanol", "castellano"}
# Language detection is unreliable on a few words.
DETECTOR_MIN_PROBABILITY, DETECTOR_MIN_WORDS = 0.99, 5


def required_fields(settings: CorpusSettings) -> list[str]:
    """Return the fields that the readers must provide for these settings."""
    optional = {
        "retweet": settings.drop_retweets,
        "language": settings.languages,
        "date": settings.since or settings.until,
        "author": settings.max_per_author,
    }
    return ["id", "text", "reply_to", *(field for field, needed in optional.items() if needed)]


def drop_reason(tweet: Record, settings: CorpusSettings, day_of: Callable[[Record], date | None]) -> str | None:
    """Return the name of the metric under which the tweet is dropped, or None to keep it."""
    text = tweet.text or ""
    if settings.drop_retweets and (
        RETWEET_PREFIX.match(text) or (tweet.retweet and _RETWEET_MARK.match(tweet.retweet))
    ):
        return "retweets"
    if settings.since or settings.until:
        if not (day := day_of(tweet)):
            return "undated"
        if not (settings.since or day) <= day <= (settings.until or day):
            return "other_dates"
    if settings.languages:
        stated = tweet.language and _language_code(tweet.language)
        if stated and stated not in settings.languages:
            return "other_languages"
        if not stated and settings.detect_language and _detects_other_language(text, settings.languages):
            return "other_languages"
    return None


@lru_cache(maxsize=1024)
def _language_code(name: str) -> str | None:
    code = normalize_name(re.split(r"[-_ ]", name)[0])
    if code in _NO_LANGUAGE or not code.isalpha():
        return None
    return "es" if code in _SPANISH else code


def _detects_other_language(text: str, languages: list[str]) -> bool:
    words = [word for word in strip_links_and_mentions(text).lower().split() if word[0].isalpha()]
    if len(words) < DETECTOR_MIN_WORDS:
        return False
    language, probability = _detector().classify(" ".join(words))
    return language not in languages and probability >= DETECTOR_MIN_PROBABILITY


@cache
def _detector() -> Any:
    try:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    except ImportError:
        raise UserError("detect_language needs an optional package: pip install py3langid") from None
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
