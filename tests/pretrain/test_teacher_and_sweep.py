"""Distillation from a teacher, learning rate sweeps, probes, and a length in epochs."""

import math
import weakref

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reference import loader_of, pretraining_values
from support import ENCODER, context_in, forget_process_groups, json_lines, merged, run_recipe, run_stage, trained
from tuitbert.core.distributed import init_distributed
from tuitbert.core.errors import UserError
from tuitbert.inference.neural import Embedder
from tuitbert.pipeline.report import curves
from tuitbert.pipeline.report.page import render
from tuitbert.pipeline.report.runs import collect_runs
from tuitbert.pretrain import pilots, stage
from tuitbert.pretrain.research.teacher import TeacherEmbeddings
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.tokenizer.serialization import load_tokenizer


def settings_of(built, **changes):
    return PretrainSettings(**pretraining_values(built, **changes))


def test_the_teacher_reads_only_what_the_run_sees_and_each_vector_is_its_examples(built, tmp_path, monkeypatch):
    monkeypatch.setattr("tuitbert.pretrain.research.teacher.CENTRING_ROWS", 10)
    settings = settings_of(built, teacher=str(built.path("encoder")), teacher_examples=400, steps=10)
    with init_distributed(context := context_in(tmp_path), settings.resources) as hardware:
        (teacher := TeacherEmbeddings(settings, context)).compute_missing(hardware)
    examples, seen = teacher.examples, loader_of(built.path("tokens"), settings).examples_at(np.arange(120))[0]
    read = np.flatnonzero(teacher.centred(np.arange(len(examples))).any(axis=1))
    assert teacher.stride == 2 and read.tolist() == sorted({*seen[seen % 2 == 0], *2 * teacher.centring_rows})

    tokenizer = load_tokenizer(settings.data)
    ids = [np.concatenate(examples.read(np.array([2 * each, 2 * each + 1]))).tolist() for each in read]
    vectors = Embedder(built.path("encoder")).embed([tokenizer.decode(each, skip_special_tokens=True) for each in ids])
    centre = vectors[np.isin(read, 2 * teacher.centring_rows)].mean(axis=0)
    torch.testing.assert_close(teacher.centred(read), vectors - centre, atol=2e-3, rtol=0)

    [block] = (tmp_path / "teacher").iterdir()
    intact = block.read_bytes()
    block.write_bytes(intact[:128] + bytes(len(intact) - 128))
    with init_distributed(context, settings.resources) as hardware:
        TeacherEmbeddings(settings, context).compute_missing(hardware)
    assert block.read_bytes() == intact


def test_an_encoder_comes_near_its_teacher_and_its_probes_are_plotted_by_tokens(built, tmp_path):
    distilling = {"teacher": str(built.path("encoder")), "optimizer": {"name": "muon", "lr": 0.01}, "steps": 30}
    output = trained(tmp_path / "drawn", built, "pretrain", probes=[str(built.path("labelled"))], **distilling)
    # At next to no weight the map to the teacher's space still learns, and the encoder ignores it.
    control = trained(tmp_path / "control", built, "pretrain", teacher_weight=1e-3, **distilling)
    log, ignoring = (json_lines((each / "log.jsonl").read_text()) for each in (output, control))
    assert all(
        ours["teacher_loss"] < other["teacher_loss"] for ours, other in zip(log[-5:], ignoring[-5:], strict=True)
    )
    assert log[0]["loss"] == pytest.approx(log[0]["masked_loss"] + log[0]["pair_loss"] + 2 * log[0]["teacher_loss"])
    plotted = EventAccumulator(str(output / "tensorboard/by-tokens")).Reload().Scalars("probes/labelled")
    assert [point.step for point in plotted] == [line["tokens"] for line in log[4::5]]


def test_a_sweep_takes_the_best_pilots_rate_and_reuses_the_parts_of_an_array(built, tmp_path, capsys):
    sweep = {"optimizer": {"lr": None}, "sweep": {"lr": [1e-6, 0.01, 1e15], "steps": 12}}
    forget_process_groups()
    part = stage.run_part(settings_of(built, **sweep), context_in(tmp_path), 1, 3)
    capsys.readouterr()
    metrics = run_stage(tmp_path, built, "pretrain", **sweep)
    assert capsys.readouterr().err.count("a pilot of 12 steps") == 2
    assert metrics["lr"] == 0.01 and metrics["sweep"]["1000000000000000.0"] is None
    assert part["heldout_masked_loss"] == metrics["sweep"]["0.01"] < metrics["sweep"]["1e-06"]
    assert (tmp_path / "output/model.safetensors").read_bytes() == built.model_bytes("encoder")


def test_pilots_leave_no_model_in_memory_and_a_teacher_reads_in_bf16(built, tmp_path, monkeypatch):
    models, alive, real = [], [], stage.Trainer

    def watched(*arguments):
        alive.append(sum(model() is not None for model in models))
        models.append(weakref.ref((run := real(*arguments)).engine.module.model))
        return run

    for module in (stage, pilots):
        monkeypatch.setattr(module, "Trainer", watched)
    sweep = {"optimizer": {"lr": None}, "sweep": {"lr": [0.01, 0.02]}, "teacher": str(built.path("encoder"))}
    run_stage(tmp_path, built, "pretrain", steps=2, resources={"zero_stage": 2, "precision": "bf16"}, **sweep)
    assert alive == [0, 0, 0]


def test_a_length_in_epochs(built, tmp_path):
    metrics = run_stage(tmp_path, built, "pretrain", steps=None, epochs=0.1)
    assert metrics["steps"] == math.ceil(0.1 * built.metrics("tokens")["train"]["examples"] / 12)
    assert 0.1 <= metrics["epochs"] < 0.12


def test_a_length_in_tokens_counts_those_that_are_read_from_the_very_start(built, tmp_path):
    def tokens_by_step(name, **changes):
        output = trained(tmp_path / name, built, "pretrain", steps=None, emoji_weight=1, **changes)
        return [line["tokens"] for line in json_lines((output / "log.jsonl").read_text())]

    *_, before, last = tokens_by_step("first", tokens="1e3")
    assert before < 1000 <= last
    branch = {"resume_from": str(tmp_path / "first/output"), "batch_size": 30}
    *_, before, last = tokens_by_step("branch", tokens=3000, **branch)
    assert before < 3000 <= last
    with pytest.raises(UserError, match="tokens counts from the very start"):
        tokens_by_step("short", tokens=500, **branch)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tokens": 2e9}, "steps or tokens, not both"),
        ({"epochs": 2}, "steps or epochs, not both"),
        ({"sweep": {"lr": [0.1]}}, "remove optimizer.lr"),
        ({"teacher_examples": 5}, "only apply with teacher"),
        ({"model": {"architecture": "modernbert"}}, "must be even"),
        ({"model": {"architecture": "modernbert", "hidden": 32, "embedding": 8}}, "embedding is an option of bert"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(built, changes, cause):
    with pytest.raises(ValidationError, match=cause):
        settings_of(built, **changes)


def test_the_report_draws_the_probes_of_several_runs_on_one_chart(project):
    probed = merged(ENCODER, steps=6, probes="labelled")
    run_recipe(project.write(narrow=probed, wide=merged(probed, model={"hidden": 48})))
    [chart] = curves.probes(collect_runs(project.store)[0])
    for name in ("narrow", "wide"):
        metrics = project.metrics(name)
        assert chart.series[f"{name}@v1"][-1] == (metrics["tokens"], metrics["probes"]["labelled"]["macro_f1"])
    assert 'aria-label="labelled, macro-F1"' in render(project.store)
