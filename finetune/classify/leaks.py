"""Dev and test texts that the model has met before, which flatter its scores."""

import duckdb
import pyarrow as pa
from datasets import Dataset

from ...core.progress import warn
from ...core.stage import Context, Metrics
from ...corpus.tweets import TEXT_KEY
from ..splits import Columns

COUNT = """
SELECT split, count(*) FROM scored WHERE text_key(text) IN (
    SELECT text_key(text) FROM seen WHERE text_key(text) IN (SELECT text_key(text) FROM scored)
) GROUP BY split
"""


def leaks(splits: dict[str, Columns], context: Context) -> Metrics:
    """For dev and test, how many texts are also in each source, compared as the corpus stage compares them."""
    names = sorted(splits.keys() - {"train"})
    rows = [{"split": name, "text": text} for name in names for text in splits[name]["text"]]
    sources = [("train", pa.table({"text": splits["train"]["text"]}))]
    sources += [
        ("pretraining", Dataset.load_from_disk(folder).data.table) for folder in getattr(context, "corpora", [])
    ]
    counts = {name: {"train": 0, "pretraining": 0} for name in names}
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(TEXT_KEY)
        database.register("scored", pa.Table.from_pylist(rows))
        for source, table in sources:
            database.register("seen", table)
            for name, count in database.sql(COUNT).fetchall():
                counts[name][source] += count
    remedies = {"train": "train", "pretraining": "the pretraining corpus (list this dataset under its exclude)"}
    for name in names:
        for source, count in counts[name].items():
            if count:
                total = len(splits[name]["text"])
                warn(f"{context.name}: {count} of {total} {name} texts are also in {remedies[source]}.")
    return counts
