"""The biLM and permutation objectives, and the loss on the disagreement of heads."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from reference import cpu_module
from support import json_lines, run_stage, trained
from tuitbert.core.errors import UserError
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.modeling.portable import TuitbertConfig, TuitbertForMaskedLM
from tuitbert.pretrain.data.loader import TokenBatch, collate
from tuitbert.pretrain.data.masking import Vocabulary
from tuitbert.pretrain.planning import count_parameters
from tuitbert.pretrain.research.disagreement import mean_head_cosine
from tuitbert.pretrain.settings import PretrainSettings

VOCABULARY = Vocabulary(0, 1, 2, np.arange(40) < 3, np.zeros(40, bool), np.arange(3, 40))
LENGTHS = np.array([12, 7])
IDS = np.array([0, *range(3, 13), 1, 0, *range(13, 18), 1])
MODELS = [{}, {"architecture": "modernbert"}, {"position_encoding": "relative"}]


def settings_for(objective, **model):
    sizes = {"layers": 2, "hidden": 16, "heads": 2} | model
    return PretrainSettings(data="", steps=1, objective=objective, model=sizes, masking={"rate": 0.5})


def predictions(model, settings, ids):
    """Return the batch that the objective collates from these ids, and its logits."""
    keys = np.random.default_rng(0).integers(2**31, size=len(ids)).astype(np.uint64)
    batch = collate(TokenBatch.of_texts(ids, LENGTHS, keys), VOCABULARY, settings)
    module = cpu_module(model, settings)
    inputs, objective = module.to_device(batch), module.objective
    return batch, model.word_logits(objective.predicting_states(objective.encode(model, inputs), inputs))


def moved_by(word, model, settings):
    """Return which predictions change when this word does."""
    before, after = (predictions(model, settings, ids)[1] for ids in (IDS, np.where(word == IDS, 39, IDS)))
    return (before != after).any(dim=1).numpy()


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_a_bilm_predicts_each_word_from_all_before_it_and_from_all_after_it(options):
    settings = settings_for("two-way", **options)
    stock = TuitbertForMaskedLM(TuitbertConfig.of(settings.encoder_config(40, 12)))
    batch, logits = predictions(model := stock.model, settings, IDS)
    assert batch.labels.tolist() == [*range(3, 18)] * 2
    for word in range(3, 13):
        beyond = np.where(batch.extras["directions"] == 0, batch.labels > word, batch.labels < word)
        assert moved_by(word, model, settings).tolist() == (beyond & (batch.labels < 13)).tolist()
    both_ways = (logits[:10] + logits[15:25]) / 2
    torch.testing.assert_close(stock(torch.tensor(IDS[None, :12])).logits[0, 1:-1], both_ways)
    assert count_parameters(model.config) == sum(each.numel() for each in model.parameters())


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_a_permuted_target_is_predicted_from_just_what_comes_earlier_in_the_order(options):
    settings = settings_for("permutation", **options)
    batch, _ = predictions(model := PretrainingModel(settings.encoder_config(40, 12)), settings, IDS)
    ranks = dict(zip(batch.labels.tolist(), batch.extras["ranks"][batch.prediction_rows].tolist(), strict=True))
    assert len(ranks) > 6 and sorted(ranks, key=ranks.get) != sorted(ranks) and batch.tokens == len(IDS)
    assert IDS[batch.positions[batch.prediction_rows] + 12 * (batch.labels > 12)].tolist() == batch.labels.tolist()
    for word in range(3, 13):
        later = [target < 13 and rank > ranks.get(word, 0) for target, rank in ranks.items()]
        assert moved_by(word, model, settings).tolist() == later


def test_a_target_with_nothing_in_its_window_does_not_see_itself():
    settings = settings_for("permutation", window=1)
    settings = settings.model_copy(update={"masking": settings.masking.model_copy(update={"rate": 0.99})})
    batch, _ = predictions(model := PretrainingModel(settings.encoder_config(40, 12)), settings, IDS)
    assert not any(moved_by(word, model, settings)[row] for row, word in enumerate(batch.labels))


def test_a_task_learns_its_own_mixture_of_a_bilms_layers(built, tmp_path):
    encoder = str(trained(tmp_path, built, "pretrain", objective="two-way", steps=2))
    tuned = trained(tmp_path / "tuned", built, "classify", encoder=encoder, layer_mix=True, pooling="mean", epochs=1)
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (encoder, tuned))
    layers = [name for name in after if ".halves." in name]
    assert layers and all(torch.equal(before[name], after[name]) for name in layers)
    assert len(after["mixture"].unique()) == 3
    with pytest.raises(UserError, match="both runs or neither"):
        run_stage(tmp_path / "masked", built, "pretrain", init=encoder)
    with pytest.raises(ValueError, match=r"model.heads \(1\) must be even"):
        settings_for("two-way", heads=1)


def test_heads_are_made_to_disagree(built, tmp_path):
    outputs = torch.randn(5, 3, 4)
    pairs = [F.cosine_similarity(outputs[:, one], outputs[:, other]) for one, other in ((0, 1), (0, 2), (1, 2))]
    torch.testing.assert_close(mean_head_cosine(outputs), sum(pairs) / 3)
    runs = [trained(tmp_path / str(weight), built, "pretrain", disagreement=weight, steps=8) for weight in (1e-6, 1)]
    ignoring, heeding = (json_lines((run / "log.jsonl").read_text())[-1]["disagreement_loss"] for run in runs)
    assert heeding < ignoring - 0.2
