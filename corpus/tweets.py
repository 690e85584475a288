"""The corpus stage: dumps to distinct tweets, each with its parent's text where that is known."""

import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
from datasets import Dataset, DatasetDict

from ..core.errors import UserError
from ..core.files import empty_folder
from ..core.progress import warn
from ..core.stage import Context, Metrics
from .arrow import save
from .readers import Broken, read_rows
from .settings import CorpusSettings

BATCH_ROWS = 65_536
WARNINGS_PER_FILE = 5
SCHEMA = pa.schema([("id", pa.string()), ("text", pa.string()), ("reply_to", pa.string())])

# Two texts are the same tweet if they differ only in case, accents, punctuation, spacing, mentions and links.
TEXT_KEY = r"""
CREATE MACRO text_key(text) AS md5_number_lower(nullif(regexp_replace(
    strip_accents(lower(text)), 'https?://\S*|@\w+|&(amp;|lt;|gt;|quot;|#39;)+|[\pP\pZ\pC<>]', '', 'g'
), ''))
"""
SIFT = """
CREATE TABLE excluded AS SELECT id, text_key(text) AS key FROM held_back;

CREATE VIEW allowed AS SELECT rowid AS row, * FROM tweets
WHERE key IS NOT NULL
  AND NOT EXISTS (FROM excluded WHERE excluded.key = tweets.key)
  AND NOT EXISTS (FROM excluded WHERE excluded.id = tweets.id);

-- Linked before duplicates go, so that a reply keeps its parent even if that copy of it is dropped.
CREATE TABLE links AS
SELECT reply.row, min(parent.row) AS parent_row, arg_min(parent.key, parent.row) AS parent_key
FROM allowed reply JOIN allowed parent ON reply.reply_to = parent.id AND reply.key != parent.key
GROUP BY reply.row;

-- A thread is named by the key of its first tweet. A cycle has none, and is left out.
CREATE TABLE threads AS WITH RECURSIVE descent(row, thread) AS (
    SELECT row, parent_key FROM links WHERE parent_row NOT IN (SELECT row FROM links)
    UNION ALL SELECT links.row, thread FROM links JOIN descent ON links.parent_row = descent.row
) FROM descent;

-- The same words in answer to another tweet are another pair, so they stay.
CREATE TABLE kept AS
SELECT min(row) AS row FROM allowed LEFT JOIN links USING (row)
GROUP BY key, parent_key
QUALIFY parent_key IS NOT NULL OR count(*) OVER (PARTITION BY key) = 1;
"""
RESULT = """
SELECT tweet.id, tweet.text, tweet.reply_to, parent.text AS parent, coalesce(thread, tweet.key) AS thread
FROM kept JOIN tweets tweet ON tweet.rowid = kept.row
LEFT JOIN links USING (row) LEFT JOIN threads USING (row) LEFT JOIN tweets parent ON parent.rowid = parent_row
ORDER BY kept.row
"""
COUNTS = """
SELECT read, empty, read - empty - allowed AS excluded, allowed - tweets AS duplicates, tweets, pairs
FROM (SELECT count(*) AS read, count(*) - count(key) AS empty FROM tweets),
     (SELECT count(*) AS allowed FROM allowed),
     (SELECT count(*) AS tweets, count(parent_row) AS pairs FROM kept LEFT JOIN links USING (row))
"""


def run(settings: CorpusSettings, context: Context) -> Metrics:
    scratch = empty_folder(context.scratch)
    with duckdb.connect(scratch / "tweets.duckdb") as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(TEXT_KEY)
        broken = _load(database, settings)
        database.register("held_back", _held_back(settings.exclude))
        database.execute(SIFT)
        counts = database.sql(COUNTS).to_arrow_table().to_pylist()[0]
        if not counts["tweets"]:
            raise UserError(f"No tweet is left in the corpus: {counts}.")
        batches = database.sql(RESULT).to_arrow_reader(BATCH_ROWS)
        with pa.ipc.new_stream(str(scratch / "tweets.arrow"), batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    save(Dataset.from_file(str(scratch / "tweets.arrow")), context.output)
    shutil.rmtree(scratch, ignore_errors=True)
    return counts | {"broken_lines": broken}


def _load(database: duckdb.DuckDBPyConnection, settings: CorpusSettings) -> int:
    """Fill the table `tweets`, and return the number of lines that could not be read."""
    database.execute("CREATE TABLE tweets (id TEXT, text TEXT, reply_to TEXT, key UBIGINT)")
    broken: Counter[Path] = Counter()
    rows = (row for path in map(Path, settings.files) for row in _readable(path, broken))
    read = 0
    while batch := list(islice(rows, BATCH_ROWS)):
        database.register("batch", pa.table(list(map(list, zip(*batch, strict=True))), schema=SCHEMA))
        database.execute("INSERT INTO tweets SELECT *, text_key(text) FROM batch")
        read += len(batch)
    if broken.total() > settings.max_broken * (read + broken.total()):
        raise UserError(
            f"{broken.total()} of {read + broken.total()} lines could not be read, most of them in "
            f"{broken.most_common(1)[0][0]}. Mend the files, or raise max_broken above {settings.max_broken}."
        )
    return broken.total()


def _readable(path: Path, broken: Counter[Path]) -> Iterator[tuple[str | None, str, str | None]]:
    for row in read_rows(path):
        if not isinstance(row, Broken) and row.text is not None:
            yield row.id, row.text, row.reply_to
            continue
        broken[path] += 1
        if broken[path] <= WARNINGS_PER_FILE:
            warn(f"{row.place} is skipped: {row.reason if isinstance(row, Broken) else 'it has no text'}.")


def _held_back(datasets: list[str]) -> pa.Table:
    columns: dict[str, list[str]] = {"id": [], "text": []}
    for folder in datasets:
        for name, split in DatasetDict.load_from_disk(folder).items():
            if name != "train":
                for column, values in columns.items():
                    values += split[:][column]
    return pa.table(columns, schema=pa.schema([SCHEMA.field(column) for column in columns]))
