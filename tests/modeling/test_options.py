"""The encoder's research options."""

import numpy as np
import pytest
import torch

from tuitbert.modeling.attention import Attention
from tuitbert.modeling.config import MAX_RELATIVE_DISTANCE, MemoryConfig
from tuitbert.modeling.encoder import Encoder
from tuitbert.modeling.memory import ProductKeyMemory
from tuitbert.modeling.packing import PackedBatch, SequenceLayout
from tuitbert.pretrain.model_settings import ModelSettings

CPU = torch.device("cpu")
MEMORY = {"layers": [1], "keys": 6, "nearest": 3, "width": 8}
OPTIONS = [
    *({"position_encoding": kind} for kind in ("sinusoidal", "relative", "none")),
    *({"attention": kind} for kind in ("sparsemax", "entmax")),
    *(
        {"window": 2},
        {"embedding": 5},
        {"share_layers": True},
        {"memory": MEMORY},
        {"architecture": "albert", "share_layers": False},
    ),
]


def config_with(**options):
    return ModelSettings(layers=3, hidden=18, heads=2, **options).encoder_config(vocab_size=50, positions=40)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_packed_sequences_give_what_each_gives_alone(options):
    torch.manual_seed(0)
    encoder, lengths = Encoder(config_with(**options)), np.array([40, 38, 37, 30, 9, 8, 3, 1])
    assert not encoder.config.is_stock
    ids, starts = np.random.default_rng(0).integers(0, 50, lengths.sum()), np.cumsum(lengths) - lengths
    alone = [
        PackedBatch.build(each, np.array([len(each)]), CPU).with_all_outputs() for each in np.split(ids, starts[1:])
    ]
    rows = np.union1d(starts, np.arange(0, len(ids), 7))
    torch.testing.assert_close(
        encoder(PackedBatch.build(ids, lengths, CPU, output_rows=rows)),
        torch.cat(list(map(encoder, alone)))[rows],
        atol=2e-5,
        rtol=0,
    )


@pytest.mark.parametrize("encoding", ["learned", "sinusoidal", "relative", "none"])
def test_only_positions_show_the_order(encoding):
    encoder, ids = Encoder(config_with(position_encoding=encoding)), np.arange(9)
    forwards, backwards = (
        encoder(PackedBatch.build(each, np.array([9]), CPU).with_all_outputs()) for each in (ids, ids[::-1].copy())
    )
    assert torch.allclose(forwards, backwards.flip(0), atol=1e-5) == (encoding == "none")


def test_through_a_window_a_word_reaches_that_far_in_each_layer():
    encoder, ids = Encoder(config_with(window=2)), np.arange(20)
    states = [
        encoder(PackedBatch.build(each, np.array([20]), CPU).with_all_outputs())
        for each in (ids, np.where(ids == 9, 0, ids))
    ]
    assert (states[0] != states[1]).any(dim=1).nonzero().flatten().tolist() == list(range(3, 16))


def test_relative_attention_follows_its_formula_and_sparse_attention_has_zeros():
    torch.manual_seed(0)
    query, key, layout = torch.randn(20, 2, 9), torch.randn(20, 2, 9), SequenceLayout(np.array([20]), CPU)
    relative = Attention(config_with(position_encoding="relative"))
    table = relative.distances.data.normal_()
    scores = [
        [
            query[i, 1]
            @ (key[j, 1] + table[np.clip(j - i, -MAX_RELATIVE_DISTANCE, MAX_RELATIVE_DISTANCE) + MAX_RELATIVE_DISTANCE])
            for j in range(20)
        ]
        for i in range(20)
    ]
    torch.testing.assert_close(
        relative.weights(query, key, layout)[0, 1].data, (torch.tensor(scores) / 3).softmax(dim=1)
    )
    weights = [
        Attention(config_with(attention=kind)).weights(query, key, layout)
        for kind in ("softmax", "entmax", "sparsemax")
    ]
    assert all(torch.allclose(each.sum(dim=3), torch.tensor(1.0)) for each in weights)
    assert 0 == (weights[0] == 0).sum() < (weights[1] == 0).sum() < (weights[2] == 0).sum()


def test_product_key_lookup_equals_brute_force():
    torch.manual_seed(0)
    memory, states = ProductKeyMemory(12, MemoryConfig((0,), keys=11, heads=3, nearest=5, width=8)), torch.randn(40, 12)
    first, second = memory.keys[:, 0, :, None].expand(-1, -1, 11, -1), memory.keys[:, 1, None].expand(-1, 11, -1, -1)
    whole_keys = torch.cat([first, second], dim=3).flatten(1, 2)
    scores, rows = torch.einsum("thw,hkw->thk", memory.queries(states).flatten(2), whole_keys).topk(5)
    assert torch.equal(memory.nearest(memory.queries(states))[1], rows)
    torch.testing.assert_close(memory(states), (scores.softmax(dim=2)[..., None] * memory.values[rows]).sum(dim=(1, 2)))


def test_sharing_spares_the_memory_layer():
    assert config_with(share_layers=True, memory=MEMORY).layer_at_depth == [0, 1, 0]
    assert len(Encoder(config_with(share_layers=True)).layers) == 1
    assert len(Encoder(config_with(embedding=5)).layers) == 3
