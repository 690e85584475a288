"""Our unpadded encoder against the stock classes that it is exported as."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModelForPreTraining, RobertaConfig

import reference
from support import ENCODER
from tuitbert.modeling.dropout import keyed_dropout
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.modeling.packing import Packed, starts_of
from tuitbert.modeling.shape import Shape
from tuitbert.modeling.stock import shape_of, stock_config, stock_parameters
from tuitbert.pretrain.settings import PRESETS, ModelSettings, PretrainSettings


@pytest.mark.parametrize("architecture", ["bert", "albert"])
def test_exported_logits_equal_ours(built, tmp_path, architecture):
    torch.manual_seed(0)
    sizes = ModelSettings(
        architecture=architecture,
        layers=3,
        hidden=48,
        heads=3,
        embedding=48 - 32 * (architecture == "albert"),
    ).sizes()
    model = PretrainingModel(Shape(vocab_size=701, positions=48, **sizes)).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    save_file(stock_parameters(model), tmp_path / "model.safetensors")
    stock_config(model.shape, "PreTraining").save_pretrained(tmp_path)
    stock, report = AutoModelForPreTraining.from_pretrained(tmp_path, output_loading_info=True)
    assert type(stock).__name__ == f"{architecture.title()}ForPreTraining"
    assert not any(report.values())
    assert shape_of(stock.config) == model.shape

    stream = reference.stream_of(
        built.path("tokens"), PretrainSettings(data="", steps=1, max_length=ENCODER["max_length"])
    )
    batch = stream.build(stream.plan(np.arange(40)))
    firsts = starts_of(batch.lengths)
    wanted = np.union1d(firsts, batch.masked)
    packed = Packed.build(batch.ids, batch.lengths, torch.device("cpu"), segments=batch.segments, wanted=wanted)
    ours = model(packed, *(torch.from_numpy(np.searchsorted(wanted, rows)) for rows in (batch.masked, firsts)))
    torch.testing.assert_close(ours, reference.stock_logits(stock, batch), atol=1e-5, rtol=0)


def test_other_architectures_are_not_mistaken_for_ours():
    assert shape_of(RobertaConfig()) is None


@pytest.mark.parametrize(("preset", "millions"), [("bert-base", 110), ("bert-large", 336), ("albert-base", 12)])
def test_presets_have_the_published_sizes(preset, millions):
    with torch.device("meta"):
        model = PretrainingModel(Shape(vocab_size=30522, positions=512, **ModelSettings(preset=preset).sizes()))
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6) == millions


def test_every_preset_is_valid_and_described():
    for preset in PRESETS:
        assert ModelSettings(preset=preset).sizes()["layers"] >= 2
        assert preset in ModelSettings.model_fields["preset"].description


def test_dropout_has_its_rate_and_follows_the_keys():
    def dropped(keys):
        torch.manual_seed(0)
        return keyed_dropout(torch.ones(len(keys), 200), keys, 0.25)

    whole = dropped(torch.arange(400))
    assert (whole == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert whole.mean().item() == pytest.approx(1, abs=0.02)
    assert torch.equal(dropped(torch.arange(100, 150)), whole[100:150])
