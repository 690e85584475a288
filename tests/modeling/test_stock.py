"""Our unpadded encoder against the stock classes that it is exported as."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import RobertaConfig

import reference
from support import ENCODER
from tuitbert.modeling import ops
from tuitbert.modeling.config import EncoderConfig
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.modeling.ops import keyed_dropout
from tuitbert.modeling.stock import TRAINING_ONLY, native_config, pretraining_config, stock_parameters
from tuitbert.pretrain.model_settings import PRESETS, ModelSettings
from tuitbert.pretrain.settings import PretrainSettings

SIZES = {"layers": 3, "hidden": 48, "heads": 3}
CONFIGS = {
    "Bert": ModelSettings(**SIZES).encoder_config(701, 48),
    "Albert": ModelSettings(architecture="albert", embedding=16, **SIZES).encoder_config(701, 48),
    "ModernBert": (modern := ModelSettings(architecture="modernbert", **SIZES).encoder_config(701, 48)),
    "ModernBert-local": replace(modern, local_layers=(1, 2), reach=3, rotary_base=160_000.0),
}


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("name", CONFIGS)
def test_exported_logits_equal_ours(built, tmp_path, monkeypatch, name, onednn):
    monkeypatch.setattr(ops, "prefers_onednn", lambda: onednn)
    torch.manual_seed(0)
    model = PretrainingModel(config := CONFIGS[name]).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    ours = {key: each for key, each in stock_parameters(model, config).items() if not key.startswith(TRAINING_ONLY)}
    save_file(ours, tmp_path / "model.safetensors")
    pretraining_config(config).save_pretrained(tmp_path)
    stock, report = reference.stock_model(tmp_path, output_loading_info=True)
    assert type(stock).__name__.startswith(name.partition("-")[0] + "For")
    assert not any(report.values())
    assert native_config(stock.config) == config

    settings = PretrainSettings(data="", steps=1, max_length=ENCODER["max_length"])
    loader = reference.loader_of(built.path("tokens"), settings)
    batch = loader.build(loader.plan(np.arange(40)))
    inputs = reference.cpu_module(model, settings).to_device(batch)
    assert (len(inputs.packed.with_spare_rows().ids) > len(batch.ids)) == onednn
    states = model.encoder(inputs.packed)
    logits = model.word_logits(states[inputs.prediction_rows]), model.pair_logits(states[inputs.first_rows])
    expected = reference.stock_logits(stock, batch)
    torch.testing.assert_close(logits[: len(expected)], expected, atol=1e-5, rtol=0)
    for outputs in (logits, expected):
        torch.nn.functional.cross_entropy(outputs[0], torch.from_numpy(batch.labels)).backward()
    for key, parameter in stock.named_parameters():
        torch.testing.assert_close(ours[key].grad, parameter.grad, atol=1e-5, rtol=0)


def test_other_architectures_are_not_mistaken_for_ours():
    assert native_config(RobertaConfig()) is None


@pytest.mark.parametrize(("preset", "millions"), [("bert-base", 110), ("bert-large", 336), ("albert-base", 12)])
def test_presets_have_the_published_sizes(preset, millions):
    with torch.device("meta"):
        model = PretrainingModel(EncoderConfig(vocab_size=30522, positions=512, **ModelSettings(preset=preset).sizes()))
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


def test_a_norm_in_bf16_keeps_its_gradient_over_many_rows():
    torch.manual_seed(0)
    norm, states = ops.LayerNorm(32), torch.randn(8192, 32)
    exact, rounded = (
        torch.autograd.grad(norm(states.to(dtype)).sum(), norm.bias)[0] for dtype in (torch.float32, torch.bfloat16)
    )
    torch.testing.assert_close(rounded, exact)
