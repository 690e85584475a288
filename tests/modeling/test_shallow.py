"""What defines each network on word vectors, and each way to pool by attention."""

from itertools import product
from typing import get_args

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from tuitbert.finetune.classify.settings import AttentionSettings
from tuitbert.inference.networks import pack
from tuitbert.modeling.classifiers import ClassifierConfig, PooledClassifier
from tuitbert.modeling.config import EncoderConfig
from tuitbert.modeling.pooling import (
    COMPATIBILITIES,
    DISTRIBUTIONS,
    GAUSSIAN_SIGMA,
    AttentionPooling,
    CoAttention,
)
from tuitbert.tokenizer.encoding import Tokens

BODY = EncoderConfig("bert", 30, 64, layers=1, hidden=12, heads=2, feed_forward=8, embedding=5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def model_of(method, **options):
    model = PooledClassifier(ClassifierConfig(method, BODY, **options), 3).eval()
    model.encoder.embeddings.weight.normal_()
    return model


def packed(*texts):
    return pack([Tokens(ids, [int(at > 2) for at in range(len(ids))]) for ids in texts], torch.device("cpu"))


def test_the_cnn_finds_a_phrase_wherever_it_stands_and_minds_its_order():
    gap = [1] * 5
    early, late, turned = model_of("cnn", pooling="max")(
        packed([*gap, 7, 8, 9, *gap, *gap], [*gap, *gap, 7, 8, 9, *gap], [*gap, 9, 8, 7, *gap, *gap])
    )
    assert torch.allclose(early, late, atol=1e-6) and not torch.allclose(early, turned, atol=1e-3)


def test_the_lstm_equals_the_bidirectional_one_of_torch():
    body, theirs = model_of("lstm").encoder, torch.nn.LSTM(5, 6, bidirectional=True)
    backwards = {f"{name}_reverse": each for name, each in body.backwards.state_dict().items()}
    theirs.load_state_dict(body.forwards.state_dict() | backwards)
    texts = [[3, 4, 5, 6, 7], [8, 9], [2]]
    expected = unpack_sequence(theirs(pack_sequence([body.embeddings(torch.tensor(each)) for each in texts]))[0])
    assert torch.allclose(body(packed(*texts)), torch.cat(expected), atol=1e-6)


@pytest.mark.parametrize(("method", "pooling"), [("att-lstm", "mean"), ("cnn", "attention"), ("lstm", "co-attention")])
def test_no_choice_of_attention_reads_padding_or_leaves_a_weight_untrained(method, pooling):
    for key, table in (("compatibility", COMPATIBILITIES), ("distribution", DISTRIBUTIONS)):
        assert get_args(AttentionSettings.model_fields[key].annotation) == tuple(table)
    for compatibility, distribution in product(COMPATIBILITIES, DISTRIBUTIONS):
        model = model_of(method, pooling=pooling, compatibility=compatibility, distribution=distribution)
        texts = [list(range(12)), [3, 4, 5, 6], [7]]
        together = model(packed(*texts))
        assert torch.allclose(together[1:], torch.cat([model(packed(each)) for each in texts[1:]]), atol=1e-6)
        together.sum().backward()
        assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


def test_each_compatibility_is_its_formula():
    query, keys = torch.randn(1, 1, 4), torch.randn(1, 6, 4)
    made = {name: make(4) for name, make in COMPATIBILITIES.items()}
    scores = {name: each(query, keys)[0, 0] for name, each in made.items()}
    q, k, additive = query[0, 0], keys[0], made["additive"]
    joined = torch.cat([additive.of_key.weight, additive.of_query.weight], dim=1)
    expected = {
        "dot": k @ q,
        "scaled": k @ q / 2,
        "cosine": torch.cosine_similarity(k, q[None]),
        "bilinear": k @ made["bilinear"].between.weight @ q,
        "additive": (torch.cat([k, q.expand(6, 4)], 1) @ joined.T + additive.of_query.bias).tanh()
        @ additive.score[1].weight[0],
        "location": made["location"](query, torch.randn(1, 6, 4))[0, 0],
    }
    assert [name for name, each in expected.items() if not torch.allclose(scores[name], each, atol=1e-6)] == []
    assert sum(each.ndim == 2 for each in made["deep"].score.parameters()) == 3


def test_a_sigmoid_weighs_each_word_alone_and_a_gaussian_favours_one_place():
    states, real = torch.randn(1, 20, 4), torch.ones(1, 20, dtype=torch.bool)
    sigmoid = AttentionPooling(4, distribution="sigmoid")
    assert torch.allclose(sigmoid.weights(states, real)[:, :5], sigmoid.weights(states[:, :5], real[:, :5]))
    [weights] = AttentionPooling(4, distribution="gaussian").weights(states[:, :1].expand(1, 20, 4), real).detach()
    assert weights.log().diff(n=2).numpy() == pytest.approx(-1 / GAUSSIAN_SIGMA**2, abs=1e-4)
    assert 0 < weights.argmax() < 19 and weights.sum() == pytest.approx(1)


def test_co_attention_goes_to_the_words_that_the_two_texts_share():
    states, segments = 5 * torch.eye(6)[[0, 1, 2, 3, 4, 1]][None], torch.tensor([[0, 0, 0, 1, 1, 1]])
    _, [weights] = CoAttention(6).pool(states, torch.ones(1, 6, dtype=torch.bool), segments)
    assert weights.tolist() == pytest.approx([0, 1, 0, 0, 0, 1], abs=1e-6)
