"""The fine-tuning loop: how many steps it takes, which epoch it keeps, and how it scales the loss."""

import json
import math

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn
from transformers import BertConfig, BertModel

from support import context_in, json_lines, run_stage
from tuitbert.core.distributed import init_distributed
from tuitbert.core.errors import Failure, Stopped
from tuitbert.finetune.classify.methods import network as network_method
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.finetune.loop import FitOptions, fit
from tuitbert.finetune.summarize.method import SummarizationMethod
from tuitbert.finetune.summarize.settings import SummarizeSettings
from tuitbert.tokenizer.serialization import load_tokenizer

ON_ENCODER = {"data": "", "encoder": "e"}


@pytest.mark.parametrize(
    ("given", "rows", "epochs", "batch_size"),
    [
        (ON_ENCODER, 4000, 3, 32),
        (ON_ENCODER, 2000, 3, 16),
        (ON_ENCODER, 150, 16, 8),
        (ON_ENCODER, 5, 300, 8),
        (ON_ENCODER | {"batch_size": 32}, 150, 60, 32),
        (ON_ENCODER | {"epochs": 3}, 150, 3, 32),
        ({"data": "", "method": "dan", "vectors": "v"}, 4000, 30, 32),
        ({"data": "", "method": "cnn", "vectors": "v"}, 40, 60, 8),
    ],
)
def test_what_is_left_open_gives_enough_steps(given, rows, epochs, batch_size):
    schedule = ClassifySettings(**given).changed(seed=1).schedule(rows, 300)
    assert (schedule.epochs, schedule.batch_size) == (epochs, batch_size)


def test_a_summarizer_takes_more_steps_only_on_few_documents():
    few, many = (SummarizeSettings(**ON_ENCODER).schedule(size, SummarizationMethod.min_steps) for size in (20, 300))
    assert few.steps >= 50 and (many.epochs, many.batch_size) == (6, 32)


def test_the_defaults_learn_where_three_epochs_give_one_answer(built, tmp_path):
    encoder = str(built.path("encoder"))
    short = run_stage(tmp_path / "short", built, "classify", encoder=encoder, epochs=3)
    usual = run_stage(tmp_path, built, "classify", encoder=encoder)
    assert short["constant"] and "constant" not in usual
    assert usual["dev"]["all"]["intervals"]["macro_f1"][0] > short["dev"]["all"]["macro_f1"] + 10
    assert [[each[key] for key in ("epochs", "batch_size", "steps")] for each in (short, usual)] == [
        [3, 32, 30],
        [8, 8, 304],
    ]
    log = json_lines((tmp_path / "output/log.jsonl").read_text())
    assert len(log) == 8 and [entry["epoch"] for entry in log if "dev_score" in entry] == [3, 6, 8]


@pytest.mark.parametrize(("width", "steps"), [(16, "1000"), (264, "333")])
def test_a_tagger_takes_more_steps_and_a_large_encoder_fewer(built, tmp_path, monkeypatch, width, steps):
    def instead_of_fit(network, objective, *_):
        raise Stopped(objective.min_steps)

    monkeypatch.setattr(network_method, "fit", instead_of_fit)
    (tmp_path / "tags.txt").write_text("".join(f"Eva B-PER\n{word} O\n\n" for word in "abcdefghijklmnopqrst"))
    run_stage(tmp_path / "data", built, "dataset", task="tagging", train=[str(tmp_path / "tags.txt")], dev=[], test=[])
    config = BertConfig(
        vocab_size=701, hidden_size=width, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    for each in (BertModel(config), load_tokenizer(built.path("vocab"))):
        each.save_pretrained(tmp_path / "encoder")
    with pytest.raises(Stopped, match=steps):
        run_stage(tmp_path, built, "classify", data=str(tmp_path / "data/output"), encoder=str(tmp_path / "encoder"))


class Line:
    """An objective that fits a straight line, and whose second epoch has the best dev score."""

    lengths, weights, min_steps = np.ones(12, int), np.ones(12), 0

    def __init__(self):
        self.scores = iter([1.0, 2.0, 0.0, 0.0])

    def losses(self, network, rows, epoch):
        inputs = torch.tensor(rows, dtype=torch.float32)[:, None]
        return (network(inputs) - 3 * inputs).square().flatten()

    def dev_score(self, network):
        return next(self.scores)


def test_stopping_at_the_best_epoch_repeats_the_model_that_was_scored(tmp_path):
    def weight(name, epochs=4, last_epoch=None):
        torch.manual_seed(0)
        settings, context = ClassifySettings(**ON_ENCODER, epochs=epochs, batch_size=4), context_in(tmp_path / name)
        options = FitOptions(0.1, context.work / "snapshot", context.output, last_epoch=last_epoch)
        network = nn.Linear(1, 1)
        with init_distributed(context, settings.resources) as hardware:
            assert fit(network, Line(), options, settings, context, hardware)["best_epoch"] == 2
        return network.weight.item()

    assert weight("scored") == weight("repeated", last_epoch=2) != weight("shorter", epochs=2)


def test_a_step_that_overflows_fp16_is_repeated_at_a_lower_loss_scale(tmp_path):
    def weight(precision, objective):
        torch.manual_seed(0)
        settings = ClassifySettings(**ON_ENCODER, epochs=2, batch_size=4, resources={"precision": precision})
        context, network = context_in(tmp_path / f"{precision}-{type(objective).__name__}"), nn.Linear(1, 1)
        with init_distributed(context, settings.resources) as hardware:
            fit(
                network,
                objective,
                FitOptions(0.1, context.work / "snapshot", context.output),
                settings,
                context,
                hardware,
            )
        with safe_open(context.work / "snapshot", "pt") as file:
            return network.weight.item(), json.loads(file.metadata()["counters"])["scale"]

    class Infinite(Line):
        def losses(self, *arguments):
            return super().losses(*arguments) * math.inf

    (half, scale), (full, _) = weight("fp16", Line()), weight("fp32", Line())
    assert scale["value"] < 2**16 and half == pytest.approx(full, abs=1e-3)
    for precision, remedy in (("fp16", "resources.precision to fp32"), ("fp32", r"at step 1\. Lower lr\.")):
        with pytest.raises(Failure, match=remedy):
            weight(precision, Infinite())


def test_a_refit_follows_the_schedule_that_was_scored_and_logs_no_dev_score(built, tmp_path, monkeypatch):
    fitted = []

    def watched(network, objective, options, settings, *others):
        fitted.append((settings.epochs, settings.batch_size, options.last_epoch))
        return fit(network, objective, options, settings, *others)

    monkeypatch.setattr(network_method, "fit", watched)
    # At this learning rate nothing changes, so the first epoch is the best.
    metrics = run_stage(tmp_path, built, "classify", encoder=str(built.path("encoder")), epochs=3, lr=1e-9, refit=True)
    assert (fitted, metrics["best_epoch"]) == ([(3, None, None), (3, 32, 1)], 1)
    assert [set(entry) for entry in json_lines((tmp_path / "output/log.jsonl").read_text())] == [
        {"epoch", "step", "loss"}
    ]
