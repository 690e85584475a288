"""The skip-gram start, the emoji loss and the sampled softmax."""

from collections import Counter

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from reference import cpu_module, pretraining_values, stock_model, train_on_ranks
from support import context_in, forget_process_groups, json_lines, largest_difference, run_stage
from tuitbert.core.distributed import init_distributed
from tuitbert.core.errors import Stopped
from tuitbert.core.files import write_json
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.pretrain import skip_gram, stage
from tuitbert.pretrain.data import emoji
from tuitbert.pretrain.data.examples import Examples, write_shard
from tuitbert.pretrain.data.loader import IGNORE_INDEX, DataLoader
from tuitbert.pretrain.planning import softmax_columns
from tuitbert.pretrain.sampled_softmax import NegativeSampler
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.tokenizer.serialization import load_tokenizer
from tuitbert.tokenizer.wordpiece import count_words, train_wordpiece

ADDITIONS = {"embeddings": "skip-gram", "emoji_weight": 1.0, "sampled_softmax": 96}
TABLE = "bert.embeddings.word_embeddings.weight"
TEXT = "hoy vuelvo a casa en tren"
MARKS = [
    "😂",
    "😭😭😭",
    "👍🏽",
    "👍",
    "❤️",
    "🇵🇪 😂",
    "👨‍👩‍👧 😭",
    ":)",
    ":-)))",
    ":((",
    ":D",
    "xD",
    "xddd",
    "<3",
    "^^",
    "-.-",
]
PLAIN = ["dijo: dale ya", "son las 10:30", "un éxito (por fin), ¿no?", "vale 3 euros tm", "la x de taxi"]


def wordpiece(texts):
    backend = train_wordpiece(count_words([texts], lowercase=True), 300, lowercase=True)
    return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="[UNK]")


def bpe(texts, splitter, decoder):
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = splitter, decoder
    backend.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=150, special_tokens=["<unk>"], show_progress=False)
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")


@pytest.mark.parametrize(
    "train",
    [
        wordpiece,
        lambda texts: bpe(texts, pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()),
        lambda texts: bpe(texts, pre_tokenizers.Metaspace(), decoders.Metaspace()),
    ],
    ids=["wordpiece", "byte-level", "sentencepiece"],
)
def test_nothing_of_an_emoji_is_left_and_nothing_else_is_taken(train):
    texts = [f"{TEXT} {mark}" for mark in MARKS] + PLAIN
    tokenizer = train([f"{text} {word}" for text in texts for word in ("uno", "dos", "tres")])
    encoded = tokenizer(texts, add_special_tokens=False).input_ids
    ids, lengths = np.concatenate(encoded), np.array(list(map(len, encoded)))
    marked, classes = emoji.EmojiMatcher(tokenizer, np.bincount(ids, minlength=len(tokenizer))).match(ids, lengths)

    left = [
        np.array(each)[~flags].tolist()
        for each, flags in zip(encoded, np.split(marked, lengths.cumsum()), strict=False)
    ]
    assert left[: len(MARKS)] == [tokenizer(TEXT, add_special_tokens=False).input_ids] * len(MARKS)
    assert left[len(MARKS) :] == encoded[len(MARKS) :] and not classes[len(MARKS) :].any()
    found = {mark: set(np.flatnonzero(row)) for mark, row in zip(MARKS, classes, strict=False)}
    # Bytes may merge across an emoji and its skin tone, and the two are then hidden without a class.
    assert found["👍🏽"] == found["👍"] or (train is not wordpiece and not found["👍🏽"])
    assert found[":)"] == found[":-)))"] and found["xD"] == found["xddd"]
    assert (
        len({label for mark in ("😂", "😭😭😭", "👍", "❤️", ":)", ":((", ":D", "xD", "<3") for label in found[mark]})
        == 9
    )


def loader_of(built, folder, **changes):
    settings = PretrainSettings(**pretraining_values(built, **ADDITIONS | changes))
    forget_process_groups()
    with init_distributed(context := context_in(folder), settings.resources):
        return DataLoader.for_training(settings, load_tokenizer(settings.data), context)


def test_only_the_default_share_falls_where_few_tweets_have_emoji():
    default, stated = (PretrainSettings(data="", steps=1, emoji_share=share) for share in (None, 0.25))
    assert [default.epoch_size(900, count) for count in (0, 10, 500)] == [900, 980, 1200]
    assert [stated.epoch_size(900, count) for count in (0, 10, 500)] == [900, 1200, 1200]


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_an_epoch_has_each_example_once_and_its_share_without_emoji(built, tmp_path, monkeypatch, share):
    monkeypatch.setattr(emoji, "BLOCK_EXAMPLES", 100)
    loader = loader_of(built, tmp_path, emoji_share=share, max_length=128)
    size, listed = len(loader.examples), len(loader.emoji)
    examples, hidden = loader.examples_at(np.arange(loader.epoch_size))
    assert sorted(examples[~hidden]) == list(range(size))
    assert hidden.sum() == round(size / (1 - share)) - size
    examples, hidden = loader.examples_at(np.arange(6 * loader.epoch_size))
    assert len(repeats := Counter(examples[hidden])) == listed and np.ptp(list(repeats.values())) <= 1

    plan = loader.plan(np.arange(200))
    batch = loader.build(plan)
    assert (batch.emoji.any(axis=1) == plan.hides_emoji).all() and (
        batch.pair_labels[plan.hides_emoji] == IGNORE_INDEX
    ).all()
    batch.ids[batch.prediction_rows] = batch.labels
    visible = emoji.count_by_sequence(loader.emoji.matcher.match(batch.ids, batch.lengths)[0], batch.lengths)
    assert not visible[plan.hides_emoji].any() and visible[~plan.hides_emoji].any()


def test_skip_gram_finds_topics_and_parts_of_speech_alike_in_a_bounded_sample(tmp_path, monkeypatch):
    # Each tweet alternates between the nouns and the verbs of one topic. Pieces from 80 on never occur.
    random, topics, roles = np.random.default_rng(0), np.arange(80) // 20, np.arange(80) // 10 % 2
    ids = 20 * random.integers(4, size=(9000, 1)) + 10 * (np.arange(8) % 2) + random.integers(10, size=(9000, 8))
    write_shard(tmp_path, 0, [ids.ravel().astype(np.uint16)], [np.tile([8, 0], 9000)])
    write_json(tmp_path / "index.json", [[0, 0, 9000]])
    monkeypatch.setattr(skip_gram, "MAX_EXAMPLES", 6000)
    monkeypatch.setattr(skip_gram, "SUBSAMPLING", 1.0)
    counts = skip_gram.count_contexts(Examples(tmp_path), 90, seed=0)
    assert counts[1].sum() == pytest.approx(6000 * 7 * skip_gram.NEIGHBOUR_WEIGHT, rel=1e-3)
    vectors = skip_gram.train_vectors(counts, 16, seed=0)
    torch.testing.assert_close(vectors.norm(dim=1), torch.ones(90))
    nearest = (vectors[:80] @ vectors[:80].T).topk(10).indices.numpy()
    assert (topics[nearest] == topics[:, None]).all() and (
        roles[nearest] == roles[:, None]
    ).mean() > 0.8  # chance is 0.5


def test_a_sample_estimates_the_softmaxs_denominator_without_bias():
    random = np.random.default_rng(0)
    sampler, scores = NegativeSampler(10**6 // np.arange(1, 501) ** 2, 51, seed=0), random.random(500)
    samples = [sampler.draw(np.arange(500), step) for step in range(2000)]
    estimates = [scores[each["candidates"]] @ np.exp(each["offsets"]) for each in samples]
    assert np.mean(estimates) == pytest.approx(scores.sum(), rel=0.02) and np.std(estimates) > 0
    candidates, columns = samples[0]["candidates"][:-1], samples[0]["columns"]
    assert len(set(candidates)) == 50 and columns[candidates].tolist() == list(range(50)) and (columns < 50).sum() == 50


def test_the_sampled_loss_and_gradient_are_near_the_full_ones_and_the_held_out_loss_is_exact(built, tmp_path):
    [batch] = loader_of(built, tmp_path).micro_batches(0, 64, 0, 1, 1)
    results = []
    for columns in (0, 500):
        torch.manual_seed(0)
        settings = PretrainSettings(**pretraining_values(built, sampled_softmax=columns))
        module = cpu_module(PretrainingModel(settings.encoder_config(len(load_tokenizer(settings.data)), 48)), settings)
        module.model.word_bias.data = (
            torch.tensor(np.load(built.path("tokens") / "frequencies.npy") + 1.0).log().float()
        )
        inputs = module.to_device(batch)
        (loss := module(inputs, inputs.counts)["masked_loss"]).backward()
        gradient = module.model.word_transform.weight.grad
        results.append((loss.item(), gradient, module.eval()(inputs, inputs.counts)["masked_loss"].item()))
    (full, full_gradient, full_heldout), (sampled, gradient, heldout) = results
    assert 0 < abs(sampled - full) < 0.02 and (gradient - full_gradient).norm() < 0.1 * full_gradient.norm()
    assert heldout == full_heldout


@pytest.mark.parametrize(
    ("preset", "pieces", "columns"), [("tiny", 30000, 2048), ("tiny", 1000, 1000), ("bert-base", 30000, 30000)]
)
def test_the_softmax_is_sampled_by_default_only_where_that_pays(preset, pieces, columns):
    settings = PretrainSettings(data="", steps=1, model={"preset": preset})
    assert softmax_columns(settings, settings.encoder_config(pieces, 128)) == columns


def test_three_ranks_train_as_one_does_and_save_a_stock_model(built, tmp_path):
    muon = {"model": {"architecture": "modernbert", "hidden": 36}, "optimizer": {"name": "muon", "lr": 0.003}}
    albert = {"model": {"architecture": "albert", "embedding": 13}}
    cases = {
        name: pretraining_values(
            built, **ADDITIONS, **changes, steps=4, resources={"zero_stage": zero, "micro_batch": 2}
        )
        for name, zero, changes in (("bert", 3, {}), ("albert", 2, albert), ("modernbert", 1, muon))
    }
    for name, weights in train_on_ranks(tmp_path, 3, cases).items():
        run_stage(alone := tmp_path / f"{name}-alone", built, "pretrain", **cases[name] | {"resources": {}})
        assert largest_difference(weights, load_file(alone / "output/model.safetensors")) < 2e-5, name
        log = json_lines((tmp_path / name / "output/log.jsonl").read_text())
        assert all(line["emoji_loss"] > 0 for line in log)
        _, loading = stock_model(alone / "output", output_loading_info=True)
        assert not loading["missing_keys"] and not loading["unexpected_keys"]


def test_a_run_learns_emoji_keeps_its_vectors_and_resumes_exactly(built, tmp_path, monkeypatch):
    values = pretraining_values(built, **ADDITIONS, steps=40, emoji_share=0.5, resources={"checkpoint_every": 40})
    run_stage(tmp_path / "whole", built, "pretrain", **values)
    losses = [line["emoji_loss"] for line in json_lines((tmp_path / "whole/output/log.jsonl").read_text())]
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 0.2
    table = load_file(tmp_path / "whole/output/model.safetensors")[TABLE]
    assert torch.cosine_similarity(table, torch.tensor(np.load(tmp_path / "whole/skip-gram/vectors.npy"))).min() > 0.95

    context = context_in(tmp_path / "stopped")
    context.pilot_steps = 30
    forget_process_groups()
    with pytest.raises(Stopped):
        stage.run(PretrainSettings(**values), context)
    monkeypatch.setattr(skip_gram, "train_vectors", None)
    forget_process_groups()
    stage.run(PretrainSettings(**values), context)
    assert len({(tmp_path / run / "output/model.safetensors").read_bytes() for run in ("whole", "stopped")}) == 1
