"""The corpus stage, which turns dumps into deduplicated tweets, each with its parent's text if that is known."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from ..core.arrow import ArrowShards, even_batches, load_dataset_dict, save_batches
from ..core.errors import Failure, UserError
from ..core.files import empty_folder
from ..core.parallel import for_each, usable_cores
from ..core.progress import warn
from ..core.settings import size_in_bytes
from ..core.stage import Context, Metrics
from .blocks import FileGroup, ReadStats, ReadTask, group_files, read_task, split_tasks
from .deduplication import SCHEMA, Deduplicator
from .filters import required_fields
from .minhash import TextHasher, hash_strings
from .readers import layout_for
from .readers.layout import require_columns
from .settings import CorpusSettings

FILTER_METRICS = ("read", "retweets", "other_languages", "other_dates", "undated")
# Without resources.memory, DuckDB gets enough for each of its threads or for the tweets, whichever is more.
BYTES_PER_THREAD, BYTES_PER_TWEET = 96 << 20, 48
BYTES_PER_READER = 384 << 20
KEYS_SCHEMA = pa.schema({"key": pa.uint64(), "id_key": pa.uint64()})
# A long number, a hash or an address names one post anywhere. A shorter id may be a row number, as `7` or `dev_7` is.
_GLOBAL_ID = re.compile(r"[1-9]\d{8}|[0-9a-f]{16}|[0-9a-f]{8}-[0-9a-f]{4}-|://")


def run_part(settings: CorpusSettings, context: Context, part: int, parts: int) -> None:
    tasks = split_tasks([ReadTask(group) for group in _groups(settings, context)], parts)
    _read(tasks[part::parts], settings, context)


def run(settings: CorpusSettings, context: Context) -> Metrics:
    groups = _groups(settings, context)
    _read([ReadTask(group) for group in groups], settings, context)
    blocks = [block for group in groups for block in group.blocks()]
    stats = ReadStats.from_blocks(blocks)
    _require_readable(stats, settings)
    metrics = {reason: stats.counts[reason] for reason in FILTER_METRICS}
    scratch = empty_folder(context.scratch)
    try:
        with _database(scratch, settings, metrics["read"]) as database:
            deduplicator = Deduplicator(database, blocks, settings)
            metrics |= deduplicator.decide(_excluded_keys(settings.exclude))
            _require_tweets(metrics, context)
            save_batches(even_batches(deduplicator.tables(), SCHEMA), SCHEMA, context.output)
    except duckdb.OutOfMemoryException as error:
        raise Failure("Deduplication ran out of memory. Raise resources.memory; what was read is kept.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return metrics | {"notices": stats.counts["notices"], "broken_lines": stats.broken.total()}


def _groups(settings: CorpusSettings, context: Context) -> list[FileGroup]:
    (context.work / "blocks").mkdir(exist_ok=True)
    return group_files(settings.files, context.work / "blocks")


def _read(tasks: list[ReadTask], settings: CorpusSettings, context: Context) -> None:
    cores = usable_cores(settings.resources.cpus)
    if cap := settings.resources.memory:
        cores = max(1, min(cores, size_in_bytes(cap) // BYTES_PER_READER))
    unread = [task for task in tasks if not task.group.finished]
    # The list of files may be long, so it is not sent to each worker. A task lists its own.
    layout = layout_for(map(Path, settings.files), settings.layout().only(*required_fields(settings)))
    reader = partial(read_task, settings.model_copy(update={"files": []}), layout)
    for_each(context.name, reader, split_tasks(unread, cores), cores)


def _require_readable(stats: ReadStats, settings: CorpusSettings) -> None:
    broken = stats.broken.total()
    lines = stats.counts["read"] + broken
    if broken > settings.max_broken * lines:
        [(worst, _)] = stats.broken.most_common(1)
        raise UserError(
            f"{broken} of {lines} lines could not be read, starting with {stats.example[worst]}. "
            f"Fix the files, or raise max_broken above {settings.max_broken}."
        )
    if not lines:
        raise UserError(f"The files hold no tweets. `tuitbert peek {settings.files[0]}` shows what is read.")
    require_columns(stats.missing_columns or [])


def _require_tweets(metrics: Metrics, context: Context) -> None:
    summary = ", ".join(f"{reason} {count:,}" for reason, count in metrics.items() if count)
    if not metrics["tweets"]:
        remedy = "Loosen the settings that dropped them"
        if metrics["excluded"]:
            remedy += ". `exclude: []` keeps the dev and test texts of the recipe's datasets"
        raise UserError(f"No tweet is left in the corpus: {summary}. {remedy}.")
    if metrics["undated"]:
        warn(f"{context.name}: {metrics['undated']:,} tweets were dropped for lack of a date like 2020-03-14.")


def _database(scratch: Path, settings: CorpusSettings, tweets: int) -> duckdb.DuckDBPyConnection:
    threads, cap = usable_cores(settings.resources.cpus), settings.resources.memory
    # DuckDB's limit covers only its own buffers.
    memory = size_in_bytes(cap) // 2 if cap else max(max(threads, 2) * BYTES_PER_THREAD, tweets * BYTES_PER_TWEET)
    config = {
        "threads": max(1, min(threads, memory // BYTES_PER_THREAD)),
        "memory_limit": f"{memory}B",
        "autoinstall_known_extensions": False,
    }
    database = duckdb.connect(scratch / "tweets.duckdb", config=config)
    database.execute("SET enable_progress_bar = false")
    return database


def _excluded_keys(folders: list[str]) -> pa.RecordBatchReader:
    """Return the hashes of the excluded texts and ids. They are streamed, because an older corpus may be huge."""

    def keys(rows: pa.RecordBatch) -> pa.RecordBatch:
        ids = [each if _GLOBAL_ID.search(each or "") else None for each in rows["id"].to_pylist()]
        return pa.record_batch([TextHasher(rows["text"].to_pylist()).keys(), hash_strings(ids)], schema=KEYS_SCHEMA)

    batches = (rows for folder in folders for rows in _excluded_rows(Path(folder)) if len(rows))
    return pa.RecordBatchReader.from_batches(KEYS_SCHEMA, map(keys, batches))


def _excluded_rows(folder: Path) -> Iterator[pa.RecordBatch]:
    """Yield a dataset's dev and test splits, or the whole of a corpus."""
    if not (folder / "train").is_dir():
        yield from ArrowShards(folder).batches()
        return
    for name, split in load_dataset_dict(folder).items():
        yield from split.to_batches() if name != "train" else ()
