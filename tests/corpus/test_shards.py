"""The data stages give the same result however their work is divided, and redo nothing that was finished."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from datasets import load_from_disk

from support import DEMO, context_in
from tuitbert.core import arrow
from tuitbert.core.errors import UserError
from tuitbert.core.files import files_under, sync_and_checksum
from tuitbert.corpus import blocks, tweets
from tuitbert.corpus.settings import CorpusSettings
from tuitbert.pretrain.data import encode
from tuitbert.pretrain.data.examples import Examples
from tuitbert.pretrain.data.settings import EncodeSettings
from tuitbert.tokenizer import wordpiece
from tuitbert.tokenizer.settings import TokenizerSettings

ONE_CORE = {"cpus": 1}  # small shards are patched into this process only


def build(stage, settings, folder):
    context = context_in(folder)
    return stage.run(settings, context), context.output


def build_in_parts(stage, settings, folder):
    """Of three parts one is lost, and the last job must do that one alone."""
    context = context_in(folder)
    for part in (2, 0, 2):
        stage.run_part(settings, context, part, 3)
    assert not list(context.output.iterdir())
    finished = {path: path.stat().st_ino for path in files_under(folder).values() if path.name != "000.json"}
    metrics = stage.run(settings, context)
    assert len(finished) > 2
    assert {path: path.stat().st_ino for path in finished} == finished
    return metrics, context.output


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return build(tweets, CorpusSettings(files=[str(DEMO / "tweets.jsonl")]), tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def vocabulary(corpus, tmp_path_factory):
    settings = TokenizerSettings(corpus=str(corpus[1]), vocab_size=500, sample=400, resources=ONE_CORE)
    return settings, *build(wordpiece, settings, tmp_path_factory.mktemp("vocabulary"))


@pytest.mark.parametrize("files", [1, 7])
def test_a_corpus_in_blocks(corpus, tmp_path, monkeypatch, files):
    monkeypatch.setattr(blocks, "GROUP_BYTES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 90)
    monkeypatch.setattr(blocks, "BATCH_TWEETS", 50)
    lines, paths = (DEMO / "tweets.jsonl").read_bytes().splitlines(keepends=True), []
    for number, places in enumerate(np.array_split(range(len(lines)), files)):
        paths.append(str(tmp_path / f"{number}.gz"))
        Path(paths[-1]).write_bytes(gzip.compress(b"".join(lines[at] for at in places)))
    metrics, output = build_in_parts(tweets, CorpusSettings(files=paths, resources=ONE_CORE), tmp_path / "work")
    assert (metrics, sync_and_checksum(output)) == (corpus[0], sync_and_checksum(corpus[1]))


def test_a_tokenizer_from_shards(vocabulary, tmp_path, monkeypatch):
    monkeypatch.setattr(wordpiece, "SHARD_TWEETS", 70)
    settings, expected, whole = vocabulary
    metrics, output = build_in_parts(wordpiece, settings, tmp_path)
    assert (metrics, sync_and_checksum(output)) == (expected, sync_and_checksum(whole))


def test_tokens_from_shards_of_a_corpus_in_several_files(corpus, vocabulary, tmp_path, monkeypatch):
    def settings(folder):
        return EncodeSettings(corpus=str(folder), tokenizer=str(vocabulary[2]), resources=ONE_CORE)

    def runs(folder):
        examples = Examples(folder)
        return [run.tolist() for run in examples.read(np.arange(2 * len(examples)))]

    expected, whole = build(encode, settings(corpus[1]), tmp_path / "whole")
    monkeypatch.setattr(encode, "SHARD_TWEETS", 130)
    monkeypatch.setattr(encode, "BATCH_TWEETS", 50)
    monkeypatch.setattr(arrow, "BATCHES_PER_FILE", 3)
    table = load_from_disk(corpus[1]).data.table
    arrow.save_batches(table.to_batches(70), table.schema, tmp_path / "corpus")
    assert load_from_disk(tmp_path / "corpus").data.table == table
    metrics, output = build_in_parts(encode, settings(tmp_path / "corpus"), tmp_path / "sharded")
    assert metrics == expected
    assert runs(output / "train") == runs(whole / "train")
    assert sync_and_checksum(output / "heldout") == sync_and_checksum(whole / "heldout") != {}
    assert (output / "frequencies.npy").read_bytes() == (whole / "frequencies.npy").read_bytes()


def test_worker_processes_do_the_same_and_pass_on_a_users_mistake(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "GROUP_BYTES", 1)
    monkeypatch.setattr(tweets, "usable_cores", lambda _: 2)
    (tmp_path / "empty.txt").write_text("\n")
    (tmp_path / "scan.pdf").write_text("%PDF")
    files = [str(DEMO / "tweets.jsonl"), str(tmp_path / "empty.txt")]
    assert sync_and_checksum(build(tweets, CorpusSettings(files=files), tmp_path / "good")[1]) == sync_and_checksum(
        corpus[1]
    )
    with pytest.raises(UserError, match=r"scan\.pdf is a PDF"):
        build(tweets, CorpusSettings(files=[*files, str(tmp_path / "scan.pdf")]), tmp_path / "bad")
