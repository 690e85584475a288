"""The ladder of pilots, the table of pretraining runs, and the scaling law."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tuitbert
from support import DEMO, ENCODER, merged, run_recipe, run_stage
from tuitbert.pipeline.report.page import render
from tuitbert.pipeline.store.pretrainings import pretrainings_of
from tuitbert.pretrain.model_settings import ModelSettings
from tuitbert.pretrain.planning import flops_per_token
from tuitbert.pretrain.scaling.advice import MAX_EPOCHS, advise
from tuitbert.pretrain.scaling.law import ScalingLaw

TRUTH = ScalingLaw(floor=2, scale=3, size_unit=1e6, token_unit=1e7, alpha=0.7, gamma=0.25)
LENGTH = 40  # tokens in a sequence


def simulated(built, examples):
    """Sixteen pilots whose losses follow `TRUTH`, with some noise."""
    [run], noise = pretrainings_of(built.store.resolve("encoder")), np.random.default_rng(0)
    for layers in (1, 2, 3, 4):
        config = ModelSettings(layers=layers, hidden=64 * layers).encoder_config(701, 48)
        size = flops_per_token(run.settings, config)
        for steps in (10_000, 20_000, 40_000, 80_000):
            tokens = steps * run.settings.batch_size * LENGTH
            loss = float(TRUTH.loss(size, tokens, examples * LENGTH)) + noise.normal(0, 0.005)
            row = replace(run.row, steps=steps, tokens=tokens, flops=size * tokens, loss=loss)
            yield replace(run, row=row, config=config, examples=examples)


def test_the_advice_is_the_true_laws_best_run_and_its_interval_holds(built, capsys):
    runs = list(simulated(built, examples=10**9))
    budget = 8 * runs[-1].row.flops
    advice, findings = advise(runs, budget / 3600 / 2e12, tflops=2)
    true_loss = TRUTH.loss(advice.flops / advice.tokens, advice.tokens, np.inf)
    sizes = np.geomspace(1e5, 1e10, 500)
    assert advice.flops == pytest.approx(budget, rel=1e-3)
    assert true_loss == pytest.approx(TRUTH.loss(sizes, budget / sizes, np.inf).min(), abs=0.01)
    assert true_loss - 0.15 < advice.interval[0] < true_loss < advice.interval[1] < true_loss + 0.15
    lr = float(re.search(r"`optimizer.lr: ([\d.]+)`", findings[0])[1])
    assert advice.hidden > 256 and lr == pytest.approx(runs[-1].lr * 256 / advice.hidden, rel=0.05)
    assert "beyond" not in capsys.readouterr().err


def test_a_small_corpus_limits_the_advice_and_a_long_reach_is_warned_of(built, capsys):
    advice, findings = advise(list(simulated(built, examples=10**6)), 2000, None)
    assert 4 < advice.epochs <= MAX_EPOCHS and advice.parameters <= LENGTH * 10**6
    assert "The corpus is the limit" in findings[-1] and "times beyond the largest" in capsys.readouterr().err


def test_a_pilot_is_the_run_of_its_size_length_and_rate(project, tmp_path, capsys):
    training = ENCODER | {"model": {"heads": 2}, "steps": 4, "optimizer": {}}
    sizes = [{"layers": 1, "hidden": 8}, {"layers": 2, "hidden": 16}]
    ladder = training | {"kind": "ladder", "sizes": sizes, "lengths": [0.5, 1]}
    project.write(pilots=ladder, same=merged(training, model=sizes[0], steps=2, optimizer={"lr": 0.01}))
    shutil.copy(DEMO.parent / "site.yaml", tmp_path)
    queued = tuitbert.submit(
        project.folder / "recipe.yaml", site=tmp_path / "site.yaml", dry_run=True, store=project.store.root
    )
    assert queued.jobs["pilots"].parts == 4
    run_recipe(project)

    table = tuitbert.compare("pilots", "same", budget=1e-7, store=project.store.root)
    assert [(row.hidden, row.steps) for row in table.rows] == [(8, 2), (8, 4), (16, 2), (16, 4), (8, 2)]
    assert replace(table.rows[0], run="same@v1") == table.rows[4]
    assert table.rows[4].loss == project.metrics("same")["heldout_masked_loss"]
    assert project.store.resolve("pilots").record["settings"]["optimizer"]["lr"] == 0.005
    assert [pilot["lr"] for pilot in project.metrics("pilots")["pilots"]] == [0.01, 0.01, 0.005, 0.005]
    assert table.to_csv().splitlines()[-1].startswith("advised,") and "epochs of this corpus" in str(table)
    assert "Loss against compute" in render(project.store) and "left out" not in capsys.readouterr().err

    with pytest.raises(tuitbert.UserError, match="at least 4 pilots"):
        tuitbert.compare("same", "encoder", budget=1, store=project.store.root)
    with pytest.raises(tuitbert.UserError, match="classifier@v1 is no pretraining"):
        tuitbert.compare("same", "classifier", store=project.store.root)


def test_a_pilot_that_diverges_is_left_out(built, tmp_path, capsys):
    ladder = {"sizes": [{"layers": 1, "hidden": 8}], "lengths": [1], "steps": 20, "optimizer": {"lr": 1e15}}
    metrics = run_stage(tmp_path, built, **ENCODER | ladder | {"kind": "ladder", "data": str(built.path("tokens"))})
    assert metrics["pilots"] == [{"layers": 1, "hidden": 8, "lr": 1e15, "processes": 1, "loss": None}]
    assert "a pilot of 1 x 8 diverged, and is left out" in capsys.readouterr().err
