"""The reasons to drop a tweet that need no other tweet to judge."""

import re
from functools import cache, lru_cache
from typing import Any

from ..core.errors import UserError
from .dates import tweet_date
from .minhash import without_noise
from .readers import Record
from .readers.layout import plain
from .readers.objects.payloads import RETWEET_PREFIX
from .settings import CorpusSettings

# A flag, or the id or address of the original. A small number is a count of retweets instead.
_RETWEET_MARK = re.compile(r"(?i)true|verdadero|\d{9}|\d[.,]\d+e\+|https?://")
# Twitter's codes for a tweet of only links, hashtags, mentions or emoji, and the usual marks of a gap.
_NO_LANGUAGE = {"und", "zxx", "qam", "qct", "qht", "qme", "qst", "art", "na", "nan", "none", "null", "unknown"}
_SPANISH = {"spa", "esp", "spanish", "espanol", "castellano"}
# A detector is often wrong about a few words, so it must be this sure and have this many.
DETECTOR_CERTAINTY, DETECTOR_WORDS = 0.99, 5


def fields_needed(settings: CorpusSettings) -> list[str]:
    optional = {
        "retweet": settings.drop_retweets,
        "language": settings.languages,
        "date": settings.since or settings.until,
        "author": settings.max_per_author,
    }
    return ["id", "text", "reply_to", *(field for field, needed in optional.items() if needed)]


def reason_to_drop(tweet: Record, settings: CorpusSettings) -> str | None:
    text = tweet.text or ""
    if settings.drop_retweets and (RETWEET_PREFIX.match(text) or _RETWEET_MARK.match(tweet.retweet or "")):
        return "retweets"
    if settings.since or settings.until:
        if not (day := tweet_date(tweet)):
            return "undated"
        if not (settings.since or day) <= day <= (settings.until or day):
            return "other_dates"
    if settings.languages:
        stated = _language_code(tweet.language)
        if stated and stated not in settings.languages:
            return "other_languages"
        if not stated and settings.detect_language and _seems_foreign(text, settings.languages):
            return "other_languages"
    return None


@lru_cache(maxsize=1024)
def _language_code(name: str | None) -> str | None:
    code = plain(re.split(r"[-_ ]", name or "")[0])
    return None if code in _NO_LANGUAGE or not code.isalpha() else "es" if code in _SPANISH else code


def _seems_foreign(text: str, languages: list[str]) -> bool:
    words = [word for word in without_noise(text).lower().split() if word[0].isalpha()]
    if len(words) < DETECTOR_WORDS:
        return False
    language, certainty = _detector().classify(" ".join(words))
    return language not in languages and certainty >= DETECTOR_CERTAINTY


@cache
def _detector() -> Any:
    try:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    except ImportError:
        raise UserError("detect_language needs a package that is optional: pip install py3langid") from None
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
