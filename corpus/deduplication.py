"""The corpus stage's second pass: exclusion, reply linking, deduplication and sampling, by DuckDB on disk."""

import glob
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from ..core.errors import UserError
from .minhash import BANDS, SKETCH_PARTS
from .settings import CorpusSettings

EXCLUDE = """
CREATE TABLE allowed AS SELECT row, key, id_key, reply_key, only_parent
FROM read ANTI JOIN excluded_keys USING (key) ANTI JOIN excluded_keys USING (id_key) WHERE key IS NOT NULL
"""
# Replies are linked before deduplication, so that one keeps its parent even if that copy of the parent is dropped.
LINK = """
CREATE TABLE links AS
WITH firsts AS (
    SELECT id_key, coalesce(min(row) FILTER (NOT only_parent), min(row)) AS row FROM allowed
    WHERE id_key IN (SELECT reply_key FROM allowed) GROUP BY id_key
)
SELECT reply.row, parent.row AS parent_row, parent.key AS parent_key
FROM allowed reply JOIN firsts ON reply.reply_key = firsts.id_key JOIN allowed parent ON parent.row = firsts.row
WHERE reply.key != parent.key AND NOT reply.only_parent;

CREATE TABLE threads AS SELECT row, parent_row AS ancestor, parent_key AS thread FROM links
"""
# A thread is named by the key of its first tweet. Each round of pointer jumping doubles the distance covered.
FIND_ROOTS = """
CREATE OR REPLACE TABLE threads AS
SELECT own.row, coalesce(above.ancestor, own.ancestor) AS ancestor, coalesce(above.thread, own.thread) AS thread
FROM threads own LEFT JOIN threads above ON own.ancestor = above.row
"""
# The same text in reply to a different tweet makes a different pair, so it is kept.
KEEP_DISTINCT = """
CREATE TABLE kept AS
SELECT min(row) AS row, key FROM allowed JOIN links USING (row) GROUP BY key, parent_key;

INSERT INTO kept SELECT min(row), key FROM allowed ANTI JOIN kept USING (key) WHERE NOT only_parent GROUP BY key
"""
BANDS_TO_COMPARE = """
CREATE TEMP TABLE bands AS SELECT row, COLUMNS('band') FROM read SEMI JOIN kept USING (row) WHERE comparable;

CREATE TEMP TABLE candidates (later_row BIGINT, first_row BIGINT)
"""
# A tweet is compared only with the first of its bucket, or a template posted many times would take quadratic time.
CANDIDATES = """
INSERT INTO candidates
WITH buckets AS (SELECT {band} AS bucket, min(row) AS first FROM bands GROUP BY bucket HAVING count(*) > 1)
SELECT row, first FROM bands JOIN buckets ON {band} = bucket WHERE row > first
"""
NEAR_DUPLICATES = """
DROP TABLE bands;

INSERT INTO unwanted SELECT later.row FROM (SELECT DISTINCT * FROM candidates)
JOIN read later ON later.row = later_row JOIN read firsts ON firsts.row = first_row
WHERE later.key != firsts.key AND ({shared}) / ({either}) >= $similarity
"""
# MD5 is used because DuckDB's own hash may change between its versions.
RANDOM_ORDER = "md5_number_lower(concat($seed::UBIGINT, ' ', key))"
OVER_CAP = f"""
INSERT INTO unwanted SELECT row FROM read SEMI JOIN kept USING (row) WHERE author_key IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY author_key ORDER BY {RANDOM_ORDER}, row) > $most
"""
SAMPLE = f"CREATE OR REPLACE TABLE kept AS FROM kept ORDER BY {RANDOM_ORDER}, row LIMIT $size"
PAIR_UP = """
CREATE TABLE pairs AS SELECT links.row, parent.text AS parent, thread
FROM links SEMI JOIN kept USING (row) JOIN threads USING (row) JOIN read parent ON parent.row = parent_row
ORDER BY links.row;

CREATE OR REPLACE TABLE kept AS SELECT row FROM kept ORDER BY row
"""
SPAN = "SELECT min(row), max(row) FROM read_parquet(?)"
RESULT = """
SELECT id, text, reply_to, parent, coalesce(thread, key) AS thread FROM read_parquet($block)
SEMI JOIN (FROM kept WHERE row BETWEEN $first AND $last) USING (row)
LEFT JOIN (FROM pairs WHERE row BETWEEN $first AND $last) USING (row) ORDER BY row
"""
SCHEMA = pa.schema(dict.fromkeys(("id", "text", "reply_to", "parent"), pa.string()) | {"thread": pa.uint64()})


class Deduplicator:
    def __init__(self, database: DuckDBPyConnection, blocks: list[Path], settings: CorpusSettings) -> None:
        self.database, self.settings = database, settings
        # DuckDB takes every path for a glob.
        self.blocks = [glob.escape(str(block)) for block in blocks]
        database.read_parquet(self.blocks).create_view("read")

    def decide(self, excluded: pa.RecordBatchReader) -> dict[str, int]:
        """Decide which tweets stay, and count those that go for each reason."""
        self.database.from_arrow(excluded).create("excluded_keys")
        total, remaining = self._count("read WHERE NOT only_parent"), {}
        remaining["empty"] = self._count("read WHERE NOT only_parent AND key IS NOT NULL")
        self.database.execute(EXCLUDE)
        remaining["excluded"] = self._count("allowed WHERE NOT only_parent")
        self._link()
        self.database.execute(KEEP_DISTINCT)
        remaining["duplicates"] = self._count("kept")
        self.database.execute("CREATE TABLE unwanted (row BIGINT)")
        for reason, drop in (
            ("near_duplicates", self._drop_near_duplicates),
            ("over_author_cap", self._cap_authors),
            ("not_sampled", self._sample),
        ):
            drop()
            remaining[reason] = self._count("kept")
        self.database.execute(PAIR_UP)
        before = [total, *remaining.values()]
        dropped = {reason: count - remaining[reason] for reason, count in zip(remaining, before, strict=False)}
        return dropped | {"tweets": self._count("kept"), "pairs": self._count("pairs")}

    def tables(self) -> Iterator[pa.Table]:
        """Yield the corpus a block at a time, so that its texts never need to be sorted."""
        for block in self.blocks:
            [(first, last)] = self.database.execute(SPAN, [block]).fetchall()
            yield self.database.sql(RESULT, params={"block": block, "first": first, "last": last}).to_arrow_table()

    def _link(self) -> None:
        self.database.execute(LINK)
        for _ in range(self._count("links").bit_length()):  # bounded in case replies form a cycle
            if not self._count("threads own SEMI JOIN threads above ON own.ancestor = above.row"):
                break
            self.database.execute(FIND_ROOTS)

    def _drop_near_duplicates(self) -> None:
        if not self.settings.drop_near_duplicates:
            return
        self.database.execute(BANDS_TO_COMPARE)
        shared, either = (
            " + ".join(f"bit_count(later.sketch{part} {sign} firsts.sketch{part})::INT" for part in range(SKETCH_PARTS))
            for sign in "&|"
        )
        for band in range(BANDS):
            self.database.execute(CANDIDATES.format(band=f"band{band}"))
        query = NEAR_DUPLICATES.format(shared=shared, either=either)
        self.database.execute(query, {"similarity": self.settings.similarity})
        self._drop_unwanted()

    def _cap_authors(self) -> None:
        if not self.settings.max_per_author:
            return
        if not self._count("read WHERE author_key IS NOT NULL"):
            raise UserError("max_per_author: no tweet has an author. Name that column under columns, as author.")
        self.database.execute(OVER_CAP, {"seed": self.settings.seed, "most": self.settings.max_per_author})
        self._drop_unwanted()

    def _sample(self) -> None:
        if self.settings.sample:
            self.database.execute(SAMPLE, {"seed": self.settings.seed, "size": self.settings.sample})

    def _drop_unwanted(self) -> None:
        self.database.execute("DELETE FROM kept WHERE row IN (FROM unwanted)")

    def _count(self, rows: str) -> int:
        return self.database.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]
