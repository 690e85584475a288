"""Keeps any number of tweets on disk, and gives each group back without copies, in an order that the texts decide."""

import heapq
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from ..corpus.minhash import text_keys
from ..corpus.readers.record import Record, texts_of
from .groups import NO_GROUP, numbered_groups

# A reply belongs to the thread of the highest tweet that its chain of parents reaches.
_GROUP_BY_THREAD = """
    WITH RECURSIVE threads(id, root) AS (
        SELECT id, parent FROM tweets
        WHERE parent NOT NULL AND parent NOT IN (SELECT id FROM tweets WHERE parent NOT NULL)
        UNION SELECT tweets.id, root FROM tweets JOIN threads ON parent = threads.id
    )
    UPDATE tweets SET name = root FROM threads WHERE tweets.id = threads.id AND parent NOT NULL
"""
# The copy that is shown is an original if there is one.
_DISTINCT = """
    CREATE TABLE texts AS SELECT name, key, id, text, context, copies FROM (
        SELECT *, count(*) OVER same AS copies,
            row_number() OVER (same ORDER BY text GLOB 'RT @*', text, context, length(id), id) AS rank
        FROM tweets WINDOW same AS (PARTITION BY name, key)
    ) WHERE rank = 1;
    CREATE INDEX by_name ON texts(name, key);
"""


class DistinctTweet(NamedTuple):
    key: str  # the same for all its copies
    id: str
    text: str
    context: str | None
    copies: int


class Crowd:
    """A temporary database of tweets. `add` fills it, and `groups` then ends the filling."""

    def __init__(self) -> None:
        self.database = sqlite3.connect("")  # SQLite deletes the file of an unnamed database, and caches little of it
        self.database.execute("CREATE TABLE tweets(name, key, id, text, context, parent)")

    def close(self) -> None:
        self.database.close()

    def add(self, records: Sequence[Record], groups: Sequence[str | None]) -> None:
        rows = (
            (group or NO_GROUP, str(key), record.id, record.text, record.context, record.reply_to)
            for record, group, key in zip(records, groups, text_keys(texts_of(records)), strict=True)
        )
        self.database.executemany("INSERT INTO tweets VALUES (?, ?, ?, ?, ?, ?)", rows)

    def group_by_thread(self) -> int:
        """Put each reply in the group of its thread's first tweet, and return how many replies there are."""
        self.database.execute("CREATE INDEX by_parent ON tweets(parent)")
        self.database.execute(_GROUP_BY_THREAD)
        return self.database.execute("SELECT count(parent) FROM tweets").fetchone()[0]

    def groups(self) -> list[str]:
        self.database.executescript(_DISTINCT)
        return numbered_groups([name for [name] in self.database.execute("SELECT DISTINCT name FROM texts")])[0]

    def tweets(self, group: str) -> Iterator[DistinctTweet]:
        query = "SELECT key, id, text, context, copies FROM texts WHERE name = ? ORDER BY key"
        return map(DistinctTweet._make, self.database.execute(query, [group]))

    def sample(self, group: str, size: int) -> tuple[list[DistinctTweet], list[float]]:
        """Return a priority sample (Duffield et al., 2007), which keeps every much copied tweet, and its weights.

        The weights are scaled so that a tweet without copies has 1.
        """

        def priority(tweet: DistinctTweet) -> float:
            return tweet.copies * 2**64 / (xxh3_64_intdigest(tweet.key.encode()) + 1)

        drawn = heapq.nlargest(size + 1, self.tweets(group), key=priority)
        threshold = priority(drawn.pop()) if len(drawn) > size else 1
        drawn.sort()
        return drawn, [max(1, tweet.copies / threshold) for tweet in drawn]
