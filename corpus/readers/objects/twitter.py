"""The nested objects of Twitter's APIs, personal archives and scrapers."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ...dates import parse_timestamp

Object = dict[str, Any]

RETWEET_PREFIX = re.compile(r"RT @\w+:?\s*")
# The keys of the messages that a stream sends between tweets, and of a page without results.
_NOTICES = frozenset(
    {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning", "errors", "meta"}
)
NESTED_KEYS = frozenset(
    {"user", "author", "extended_tweet", "retweeted_status", "retweetedTweet", "truncated"}
    | {"note_tweet", "note_post", "referenced_tweets", "referenced_posts"}  # X's API says posts where it said tweets
)

OPENING_LETTERS = 40  # a long post and its note must start with this many equal letters
MAX_SECONDS_APART = 120
_LEADING_MENTIONS = re.compile(r"(@\w+\s+)*")
_ELLIPSIS = re.compile(r"(…|\.\.\.)(\s*https?://\S+)*\s*$")


def is_notice(item: Object) -> bool:
    return any(isinstance(item.get(key), dict | list) for key in _NOTICES)


def included_tweets(page: Object) -> dict[str, Object]:
    """Return, by id, the tweets that those of a page refer to."""
    includes = as_object(page.get("includes"))
    return {str(each.get("id")): each for each in as_objects(includes.get("tweets") or includes.get("posts"))}


def flatten_tweet(tweet: Object, included: Mapping[str, Object]) -> tuple[Object, Object | None]:
    """Return the tweet with its full text and references as plain keys, and its parent if that was included."""
    if NESTED_KEYS.isdisjoint(tweet):
        return tweet, None
    flat = dict(tweet)
    references = {}
    if referenced := tweet.get("referenced_tweets") or tweet.get("referenced_posts"):
        references = {str(each.get("type")): included.get(str(each.get("id")), each) for each in as_objects(referenced)}
    user = as_object(tweet.get("user")) or as_object(tweet.get("author"))
    if user:
        flat["author_id"] = user.get("id_str") or user.get("id") or user.get("screen_name") or user.get("username")
    if (tweet.get("extended_tweet") or tweet.get("note_tweet") or tweet.get("note_post")) and _full_text(tweet):
        flat["full_text"] = _full_text(tweet)
    referred = references.get("retweeted") or references.get("reposted")
    original = tweet.get("retweeted_status") or tweet.get("retweetedTweet") or referred
    if isinstance(original, dict):
        flat["is_retweet"] = True
        if whole := _full_text(original):
            flat["full_text"] = repost_text(_full_text(tweet), whole)
    parent = references.get("replied_to")
    if parent:
        flat["reply_to"] = parent.get("id")
    return flat, parent if parent and _full_text(parent) else None


def repost_text(own: str | None, original: str) -> str:
    """Return the whole text of a repost, whose own is empty or was truncated to make room for its prefix."""
    prefix = RETWEET_PREFIX.match(own or "")
    return (prefix[0] if prefix else "") + original


def _full_text(tweet: Object) -> str | None:
    texts = (
        as_object(tweet.get("note_tweet") or tweet.get("note_post")).get("text"),
        as_object(tweet.get("extended_tweet")).get("full_text"),
        *map(tweet.get, ("full_text", "text", "rawContent", "content")),
    )
    return next((text for text in texts if isinstance(text, str)), None)


class LongPosts:
    """The full texts of a personal archive's long posts, which it keeps in a second file under unrelated ids."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self.by_opening: dict[str, list[tuple[float, str]]] = defaultdict(list)
        for entry in entries:
            note = as_object(as_object(entry).get("noteTweet"))
            if isinstance(text := as_object(note.get("core")).get("text"), str):
                self.by_opening[_letters(text)[:OPENING_LETTERS]].append((_seconds(note.get("createdAt")), text))

    def complete(self, entry: Any) -> None:
        """Put the full text into an entry of tweets.js, if a note from the same time starts with the same words."""
        tweet = as_object(as_object(entry).get("tweet", entry))
        cut = tweet.get("full_text")
        if not isinstance(cut, str) or not (notes := self.by_opening.get(_letters(cut)[:OPENING_LETTERS])):
            return
        time, start = _seconds(tweet.get("created_at")), _letters(_ELLIPSIS.sub("", cut))[:-OPENING_LETTERS]
        matches = [(abs(note_time - time), text) for note_time, text in notes if _letters(text).startswith(start)]
        if matches and (nearest := min(matches))[0] <= MAX_SECONDS_APART:
            mentions = _LEADING_MENTIONS.match(cut)[0]  # pyright: ignore[reportOptionalSubscript]
            tweet["full_text"] = nearest[1] if nearest[1].startswith("@") else mentions + nearest[1]


def _letters(text: str) -> str:
    """Return the letters of a text outside its links and mentions, which differ between a post and its note."""
    return re.sub(r"https?://\S+|@\w+|\W", "", html.unescape(text))


def _seconds(timestamp: Any) -> float:
    return time.timestamp() if (time := parse_timestamp(str(timestamp))) else 0.0


def as_object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Object]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
