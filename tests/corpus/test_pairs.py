"""Reading documents with their summaries."""

import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import REAL_DATA, needs_real_data
from tuitbert.core.errors import UserError
from tuitbert.corpus.readers import read_records

PAIR = ("Llueve mucho.\n\nY hace frío.", "Llueve\nHace frío")


def pairs(path):
    return [(record.text, record.summary) for record in read_records(path)]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "pairs"
    (folder / "inner").mkdir(parents=True)
    text, summary = PAIR
    (folder / "mlsum.jsonl").write_text(json.dumps({"text": text, "summary": summary, "topic": "x", "title": "y"}))
    (folder / "dacsa.json").write_text(json.dumps([{"article": text, "summary": summary, "keywords": ["a"]}]))
    (folder / "one.json").write_text(json.dumps({"document": text, "summary": summary.split("\n")}, indent=1))
    (folder / "table.csv").write_text(f'texto,resumen\n"{text}","{summary}"\n')
    (folder / "inner/a.story").write_text(f"{text}\n\n@highlight\n\nLlueve\n\n@highlight\n\nHace frío")
    pq.write_table(pa.table({"article": [text], "highlights": [summary]}), folder / "inner/cnn.parquet")
    (folder / ".DS_Store").write_bytes(b"\0\1")
    return folder


def test_every_layout_gives_the_same_pair_from_a_folder_or_an_archive(folder):
    with tarfile.open(folder.parent / "pairs.tar.gz", "w:gz") as archive:
        archive.add(folder, "../outside")
    assert pairs(folder) == pairs(folder.parent / "pairs.tar.gz") == [PAIR] * 6


def test_an_error_names_the_member_of_the_archive(folder):
    (folder / "bad.jsonl").write_text('{"text": "a"}\n{')
    with tarfile.open(folder.parent / "pairs.tar", "w") as archive:
        archive.add(folder, "in")
    with pytest.raises(UserError, match=r"pairs\.tar/in/bad\.jsonl, line 2"):
        pairs(folder.parent / "pairs.tar")


@needs_real_data
@pytest.mark.parametrize(("name", "count"), [("es_news_dev.tar.gz", 671), ("cnn_stories.tar.gz", 7054)])
def test_real_archives(name, count):
    assert len(pairs(REAL_DATA / "summarization" / name)) == count
