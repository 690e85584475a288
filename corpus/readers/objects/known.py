"""The table of known layouts of objects. To add a network or a tool, add a row."""

from collections.abc import Callable
from typing import NamedTuple

from . import annotations, networks
from .annotations import Project
from .networks import Post, at
from .twitter import Object, as_object, as_objects

# The keys under which a page, a stream or an archive keeps its posts.
ENVELOPES = (
    *("data", "statuses", "results", "tweets", "tweet", "posts", "post"),
    *("feed", "records", "orderedItems", "items", "result"),
)
X_RESULT = "tweet_results"  # X's timelines bury each post under this key, at a depth that differs between them

_ACTIVITIES = ("Create", "Update", "Announce", "Like", "Delete", "Follow", "Undo")
_X_GAPS = ("TweetTombstone", "TweetUnavailable")


class KnownLayout(NamedTuple):
    keys: tuple[str, ...]  # an object is tested only if it has one of these, so that plain objects cost nothing
    detect: Callable[[Object], object]
    flatten: Callable[[Object, Project], Object | None]  # gives the fields under their usual names, or None to skip it
    text_key: str = ""  # the key that holds the text, or under which it lies
    html: bool = False


def _network(keys: tuple[str, ...], detect: Callable[[Object], object], post: Post, text_key: str) -> KnownLayout:
    return KnownLayout(keys, detect, lambda item, _: post.flatten(item), text_key, post.html)


def _simple(key: str, detect: Callable[[Object], object], flatten: Callable[[Object], Object]) -> KnownLayout:
    return KnownLayout((key,), detect, lambda item, _: flatten(item))


def _is_label_studio(item: Object) -> bool:
    return isinstance(item.get("data"), dict) and isinstance(item.get("annotations", item.get("completions")), list)


def _is_old_doccano(item: Object) -> bool:
    given = as_objects(item["annotations"])
    return bool(given) and "label" not in item and all("label" in each for each in given)


def _is_mastodon(item: Object) -> bool:
    return "content" in item and ("spoiler_text" in item or "reblog" in item or "acct" in as_object(item["account"]))


def _is_bluesky(item: Object) -> bool:
    return str(item.get("uri")).startswith("at://")


# The first row that matches wins.
KNOWN_LAYOUTS = {
    "X": _network(("legacy",), at("legacy.full_text"), networks.X_POST, "legacy"),
    "X, withheld": _network(("__typename",), lambda item: item["__typename"] in _X_GAPS, networks.X_POST, "legacy"),
    "Bluesky": _network(("record",), _is_bluesky, networks.BLUESKY_VIEW, "record"),
    "Bluesky's feeds": _network(
        ("post",), lambda item: _is_bluesky(as_object(item["post"])), networks.BLUESKY_FEED_ITEM, "post"
    ),
    "Bluesky's repositories": _network(("value",), _is_bluesky, networks.BLUESKY_LISTED_RECORD, "value"),
    "Bluesky's records": _network(
        ("$type",), lambda item: item["$type"] == networks.BLUESKY_POST, networks.BLUESKY_RECORD, "text"
    ),
    "Jetstream": _network(
        ("time_us", "commit"), lambda item: "did" in item and "text" not in item, networks.BLUESKY_EVENT, "commit"
    ),
    "Mastodon": _network(("spoiler_text", "reblog", "account"), _is_mastodon, networks.MASTODON_STATUS, "content"),
    "ActivityPub": _network(("object",), lambda item: item.get("type") in _ACTIVITIES, networks.ACTIVITY, "object"),
    "ActivityPub's notes": _network(
        ("attributedTo", "inReplyTo"), lambda item: "type" in item and "content" in item, networks.NOTE, "content"
    ),
    "Label Studio": KnownLayout(
        ("annotations", "completions"), _is_label_studio, annotations.label_studio_task, "data"
    ),
    "Argilla": KnownLayout(
        ("responses", "suggestions"),
        lambda item: isinstance(item.get("fields"), dict),
        annotations.argilla_record,
        "fields",
    ),
    "Argilla's data sets": KnownLayout(("_server_id",), bool, annotations.flat_argilla_record),
    "Prodigy": _simple("_input_hash", at("answer"), annotations.prodigy_task),
    "doccano 1.0 to 1.2": _simple("annotations", _is_old_doccano, annotations.doccano_annotations),
    "doccano 1.3 to 1.6": _simple(
        "data",
        lambda item: isinstance(item["data"], str) and "label" in item,
        lambda item: {"content": item["data"]} | item,
    ),
    "shared tasks": _simple("annotators", lambda item: isinstance(item["annotators"], list), annotations.listed_votes),
}
