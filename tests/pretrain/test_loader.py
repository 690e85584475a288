"""The encode stage, the data loader, masking and the learning rate schedules."""

from collections import Counter

import numpy as np
import pytest
from datasets import load_from_disk

import reference
from support import context_in
from tuitbert.core.arrow import ArrowShards
from tuitbert.core.files import write_json
from tuitbert.modeling.packing import starts_of
from tuitbert.pretrain.data import encode
from tuitbert.pretrain.data.examples import ExampleKind, Examples, write_shard
from tuitbert.pretrain.data.loader import BALANCING_GROUP, IGNORE_INDEX
from tuitbert.pretrain.data.settings import EncodeSettings
from tuitbert.pretrain.settings import PretrainSettings, ScheduleSettings
from tuitbert.pretrain.train import lr_factor
from tuitbert.tokenizer.encoding import TextEncoder
from tuitbert.tokenizer.serialization import load_tokenizer


def loader_with(built, **settings):
    return reference.loader_of(built.path("tokens"), PretrainSettings(data="", steps=1, **settings))


def sample(loader, count=3000):
    """Return a batch, and its ids before masking."""
    batch = loader.build(loader.plan(np.arange(count)))
    original = batch.ids.copy()
    original[batch.prediction_rows] = batch.labels
    return batch, original


def all_examples(folder):
    examples = Examples(folder)
    runs = [tuple(run.tolist()) for run in examples.read(np.arange(2 * len(examples)))]
    return list(zip(examples.kinds(np.arange(len(examples))).tolist(), runs[::2], runs[1::2], strict=True))


def test_every_tweet_is_encoded_once_and_threads_are_held_out_whole(built):
    encoder, corpus = TextEncoder(load_tokenizer(built.path("vocab"))), load_from_disk(built.path("tweets"))
    threads = {}
    for tweet in corpus:
        kind, *parts = encode.as_example(tweet["text"], tweet["parent"])
        threads[kind, *map(tuple, encoder.pieces(parts))] = tweet["thread"]
    train, heldout = (all_examples(built.path("tokens") / split) for split in ("train", "heldout"))
    assert sorted(train + heldout) == sorted(threads)
    assert heldout
    assert not {threads[example] for example in train} & {threads[example] for example in heldout}


def test_shards_do_not_change_the_examples(built, tmp_path, monkeypatch):
    monkeypatch.setattr(encode, "SHARD_TWEETS", 100)
    monkeypatch.setattr(encode, "BATCH_TWEETS", 30)
    settings = EncodeSettings(corpus=str(built.path("tweets")), tokenizer=str(built.path("vocab")))
    encode.run(settings, context_in(tmp_path))
    assert len(list(tmp_path.glob("output/train/*.tokens.npy"))) > 4
    assert all_examples(tmp_path / "output/train") == all_examples(built.path("tokens") / "train")


def test_the_parts_of_an_array_survey_each_shard_once_between_them(built, tmp_path, monkeypatch):
    monkeypatch.setattr(encode, "SHARD_TWEETS", 100)
    reads, batches = Counter(), ArrowShards.batches
    monkeypatch.setattr(ArrowShards, "batches", lambda rows, *span: reads.update([span]) or batches(rows, *span))
    settings = EncodeSettings(corpus=str(built.path("tweets")), tokenizer=str(built.path("vocab")))
    context = context_in(tmp_path)
    for part in (2, 0):
        encode.run_part(settings, context, part, 3)
    encode.run(settings, context)
    assert len(reads) > 4
    assert set(reads.values()) == {2}  # for its threads, and to encode it
    assert all_examples(tmp_path / "output/heldout") == all_examples(built.path("tokens") / "heldout")


def test_leading_mentions_do_not_give_the_order_away():
    assert encode.as_example("@ana @eva Yo sí, @luz", ".@eva ¿Vienes?") == (
        ExampleKind.REPLY,
        "¿Vienes?",
        "Yo sí, @luz",
    )


def test_each_epoch_holds_every_example_in_a_new_order(built):
    loader = loader_with(built, pair_objective="none")
    first, second = loader.plan(np.arange(2 * len(loader.examples))).parts[:, 0].reshape(2, -1) // 2
    assert sorted(first) == sorted(second) == list(range(len(loader.examples)))
    assert (first != second).mean() > 0.9


@pytest.mark.parametrize("strategy", ["token", "word", "span"])
def test_a_step_holds_the_same_sequences_however_it_is_divided(built, strategy):
    loader = loader_with(built, masking={"strategy": strategy}, max_length=24)

    def sequences(ranks, passes):
        batches = (batch for rank in range(ranks) for batch in loader.micro_batches(640, 50, rank, ranks, passes))
        return sorted(
            (ids.tolist(), label)
            for batch in batches
            for ids, label in zip(np.split(batch.ids, starts_of(batch.lengths)[1:]), batch.pair_labels, strict=True)
        )

    assert sequences(1, 1) == sequences(3, 4) == sequences(21, 2)


def test_many_ranks_get_even_work_and_each_plans_only_its_group(built, monkeypatch):
    loader, planned = loader_with(built), []
    plan = loader.plan
    monkeypatch.setattr(loader, "plan", lambda positions: planned.append(len(positions)) or plan(positions))
    batches = [loader.micro_batches(0, 35 * 256 + 3, rank, 35, count=1)[0] for rank in range(35)]
    assert [len(batch.lengths) for batch in batches] == [257] * 3 + [256] * 32
    assert max(planned) <= BALANCING_GROUP * 257
    tokens = [len(batch.ids) for batch in batches]
    assert max(tokens) < 1.04 * np.mean(tokens)


def test_parts_are_found_and_compared_across_shards(tmp_path):
    shards = [[[1, 2], [3], [1, 3], [4]], [[1, 2], [], [3], [5, 6, 7]]]
    for number, runs in enumerate(shards):
        write_shard(tmp_path, number, [np.array(run, np.uint16) for run in runs], [list(map(len, runs))])
    write_json(tmp_path / "index.json", [[2, 0, 0]] * 2)
    examples = Examples(tmp_path)
    assert [run.tolist() for run in examples.read(np.array([7, 0, 5, 3, 7]))] == [[5, 6, 7], [1, 2], [], [4], [5, 6, 7]]
    assert examples.same_tokens(np.array([0, 0, 0, 6]), np.array([4, 2, 1, 1])).tolist() == [True, False, False, True]
    assert examples.read(np.zeros(0, np.int64)) == []


@pytest.mark.parametrize("strategy", ["token", "word", "span"])
def test_masking_has_its_rate_and_its_shape(built, strategy):
    loader = loader_with(built, masking={"strategy": strategy, "rate": 0.2})
    (batch, original), vocabulary = sample(loader), loader.vocabulary
    chosen = np.isin(np.arange(len(original)), batch.prediction_rows)
    assert not vocabulary.special[batch.labels].any()
    assert chosen.sum() / (~vocabulary.special[original]).sum() == pytest.approx(0.2, abs=0.01)
    assert np.add.reduceat(chosen, starts_of(batch.lengths)).all()
    assert (batch.ids[chosen] == vocabulary.mask).mean() == pytest.approx(0.8, abs=0.015)
    assert (batch.ids[chosen] == batch.labels).mean() == pytest.approx(0.1, abs=0.015)
    inside_words = np.flatnonzero(vocabulary.continues_word[original])
    assert (chosen[inside_words] == chosen[inside_words - 1]).all() == (strategy == "word")
    assert (chosen[batch.prediction_rows + 1].mean() > 0.3) == (strategy != "token")


@pytest.mark.parametrize("objective", ["next-sentence", "order"])
def test_pair_labels_are_correct(built, objective):
    loader = loader_with(built, pair_objective=objective, max_length=256)
    true_pairs = {(first, second) for _, first, second in all_examples(built.path("tokens") / "train")}
    batch, original = sample(loader)
    cuts = starts_of(batch.lengths)[1:]
    for ids, segments, label in zip(
        np.split(original, cuts), np.split(batch.segments, cuts), batch.pair_labels, strict=True
    ):
        first, second = tuple(ids[segments == 0][1:-1].tolist()), tuple(ids[segments == 1][:-1].tolist())
        assert ((first, second) in true_pairs) == (label != 1)
        assert (label == IGNORE_INDEX) == (not second)
        if objective == "order" and label == 1:
            assert (second, first) in true_pairs
    assert batch.pair_labels[batch.pair_labels != IGNORE_INDEX].mean() == pytest.approx(0.5, abs=0.05)


def test_long_pairs_are_trimmed_on_both_sides(built):
    loader = loader_with(built, max_length=9)
    plan = loader.plan(np.arange(500))
    assert plan.lengths.max() == 9
    assert plan.part_lengths[plan.pair_labels != IGNORE_INDEX].min() > 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("linear", [0.5, 1, 0.5, 1 / 90]),
        ("cosine", [0.5, 1, 0.5, 0.0003]),
        ("noam", [0.5, 1, (10 / 55) ** 0.5, (10 / 99) ** 0.5]),
        ("warmup-stable-decay", [0.5, 1, 1, 1 / 21]),
    ],
)
def test_schedules(name, expected):
    for warmup in (0.1, 10):
        rates = [lr_factor(ScheduleSettings(name=name, warmup=warmup), step, 99) for step in (5, 10, 55, 99)]
        assert rates == pytest.approx(expected, abs=1e-4)
