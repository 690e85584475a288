"""The posts of X's web interface, Bluesky and Mastodon, each described by the paths to its fields."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ..paths import MISSING, lookup, normalize_name, split_path
from .twitter import Object, as_object, repost_text

Getter = Callable[[Object], Any]

BLUESKY_POST = "app.bsky.feed.post"


def at(*paths: str) -> Getter:
    """Return a function that gives the first of these values that an object has, or None."""
    steps = list(map(split_path, paths))

    def get(item: Object) -> Any:
        return next((value for path in steps if (value := lookup(item, path)) not in (MISSING, None)), None)

    return get


_NOTHING = at()


@dataclass(frozen=True)
class Post:
    """Where a network keeps each field of a post."""

    text: Getter
    id: Getter
    reply_to: Getter
    language: Getter
    date: Getter
    author: Getter
    original: Getter = _NOTHING  # the post that this one reposts, in the same layout
    reposted: Getter = _NOTHING  # a mark on a repost that has the original's text as its own
    html: bool = False
    ignored: Collection[str] = ()  # keys that are named like one of our fields, and mean something else

    def flatten(self, item: Object) -> Object | None:
        """Return the post with its fields under their usual names, or None for an event without a text."""
        text, original = self.text(item), as_object(self.original(item))
        if original and isinstance(whole := self.text(original), str):
            text = repost_text(text if isinstance(text, str) else None, whole)
        if not isinstance(text, str):
            return None
        return {key: value for key, value in item.items() if key not in self.ignored} | {
            "id_str": self.id(item),
            "full_text": html_to_text(text) if self.html else text,
            "reply_to": self.reply_to(item),
            "lang": self.language(item),
            "created_at": self.date(item),
            "author_id": self.author(item),
            "is_retweet": bool(original or self.reposted(item)),
        }


def html_to_text(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(html.encode(errors="replace"))
    for selector, gap in (("br, li", "\n"), ("p, blockquote, pre, div, h1, h2, h3, h4", "\n\n")):
        for node in tree.css(selector):
            node.insert_after(gap)
    return tree.text()


def is_mastodon_table(header: tuple[str, ...]) -> bool:
    """Return whether a table holds Mastodon's statuses, and so HTML."""
    names = set(map(normalize_name, header))
    return "content" in names and not names.isdisjoint(("spoilertext", "accountacct", "reblog", "reblogcontent"))


def _bluesky(record: str, id: Getter, author: Getter, text: Getter | None = None) -> Post:
    """Return the fields of a Bluesky post whose record is under this prefix."""
    return Post(
        text or at(f"{record}text"),
        id,
        reply_to=at(f"{record}reply.parent.uri"),
        language=at(f"{record}langs.0"),
        date=at(f"{record}createdAt"),
        author=author,
        reposted=at("reason.by"),
        ignored=("labels",),  # those of moderation
    )


def _jetstream_text(event: Object) -> Any:
    commit = as_object(event.get("commit"))
    return as_object(commit.get("record")).get("text") if commit.get("collection") == BLUESKY_POST else None


def _jetstream_uri(event: Object) -> str:
    return f"at://{event.get('did')}/{BLUESKY_POST}/{event['commit'].get('rkey')}"


def _activity_pub(note: str) -> Post:
    """Return the fields of an ActivityPub note that is under this prefix."""
    translations = at(f"{note}contentMap")
    return Post(
        at(f"{note}content"),
        at(f"{note}id"),
        reply_to=at(f"{note}inReplyTo"),
        language=lambda item: next(iter(as_object(translations(item))), None),
        date=at(f"{note}published", "published"),
        author=at(f"{note}attributedTo", "actor"),
        reposted=lambda item: item.get("type") == "Announce",
        html=True,
        ignored=("summary", "context"),  # a content warning, and a conversation's address
    )


_REPOSTED = ("legacy.retweeted_status_result.result", "retweeted_status_result.result")
X_POST = Post(
    at("note_tweet.note_tweet_results.result.text", "legacy.full_text"),
    at("rest_id", "legacy.id_str"),
    reply_to=at("legacy.in_reply_to_status_id_str"),
    language=at("legacy.lang"),
    date=at("legacy.created_at"),
    author=at("legacy.user_id_str", "core.user_results.result.rest_id"),
    original=at(*(f"{path}.tweet" for path in _REPOSTED), *_REPOSTED),  # a post with limited replies is wrapped again
)
BLUESKY_VIEW = _bluesky("record.", at("uri"), at("author.did", "author.handle"))
BLUESKY_FEED_ITEM = _bluesky("post.record.", at("post.uri"), at("post.author.did", "post.author.handle"))
BLUESKY_LISTED_RECORD = _bluesky("value.", at("uri"), lambda item: item["uri"].split("/")[2])
BLUESKY_RECORD = _bluesky("", at("uri", "id"), at("did", "author.did", "author"))
BLUESKY_EVENT = _bluesky("commit.record.", _jetstream_uri, at("did"), _jetstream_text)
MASTODON_STATUS = Post(
    at("content"),
    at("id"),
    reply_to=at("in_reply_to_id"),
    language=at("language", "reblog.language"),
    date=at("created_at"),
    author=at("account.id", "account.acct"),
    original=at("reblog"),
    html=True,
)
ACTIVITY, NOTE = _activity_pub("object."), _activity_pub("")
