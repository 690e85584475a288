"""Branching from a checkpoint, and starting from another model's weights."""

import math

import pytest
import torch
from transformers import AutoTokenizer

from support import CLASSIFIER, ENCODER, json_lines, largest_difference, merged, run_recipe, run_stage
from tuitbert.core.errors import UserError
from tuitbert.core.files import read_json
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe
from tuitbert.pretrain.checkpoints import TrainerState
from tuitbert.pretrain.train import check_step
from tuitbert.pretrain.zero.engine import StepMetrics

MUON = merged(ENCODER, optimizer={"name": "muon"}, masking={"rate": 0.4}, pair_objective="none", steps=10, seed=3)
BRANCH = {"kind": "pretrain", "data": "tokens", "resume_from": "muon@step5", "steps": 10}


def test_a_branch_that_sets_only_its_length_ends_as_its_origin_did(project):
    run_recipe(project.write(muon=merged(MUON, model={"dropout": 0.1}), branch=BRANCH))
    assert project.model_bytes("branch") == project.model_bytes("muon")

    def planned(*overrides):
        plan = Plan(Recipe(project.folder / "recipe.yaml", overrides), project.store, ["branch"])
        return plan.preview(fetch=False)[-1].build.stage.settings

    slower, other = planned("branch.optimizer.lr=0.001"), planned("branch.optimizer.name=adamw")
    assert (slower.optimizer.name, slower.optimizer.lr, slower.optimizer.clip) == ("muon", 0.001, 0.5)
    assert (other.optimizer.lr, other.masking.rate) == (0.0005, 0.4)


def test_a_branch_takes_moments_and_data_position(project):
    project.write(
        same=merged(ENCODER, resume_from="encoder@step10"),
        encoder=merged(ENCODER, resume_from="encoder@step20", steps=24, skip_batches=3),
    )
    project.run("same")
    assert project.model_bytes("same") == project.model_bytes("encoder@v1")

    # A stage may extend its own earlier run, and is then up to date.
    project.run("encoder")
    assert read_json(project.path("encoder@step24") / "state.json")["position"] == (24 + 3) * 12
    log = json_lines((project.path("encoder") / "log.jsonl").read_text())
    assert [line["step"] for line in log] == [21, 22, 23, 24]
    assert "running" not in project.run().stderr
    assert "encoder@v1" not in project("gc").stdout


def test_a_milestone_is_fine_tuned_while_pretraining_is_unfinished(project):
    project.write(run=ENCODER, early=merged(CLASSIFIER, encoder="run@step5", epochs=1))
    project.run("--stop-after", 6, status=75)
    project.run("early")
    assert not project.store.versions("run")
    assert project.store.resolve("early").record["inputs"]["encoder"][0]["artifact"] == "run@step5"


def test_init_carries_embeddings_to_a_new_vocabulary_and_length(project):
    project.write(
        larger={"kind": "tokenizer", "corpus": "tweets", "vocab_size": 1100},
        again={"kind": "encode", "corpus": "tweets", "tokenizer": "larger"},
        adapted={"kind": "pretrain", "data": "again", "init": "encoder", "steps": 0, "max_length": 60},
    ).run()
    old, new = project.weights("encoder"), project.weights("adapted")
    before, after = (AutoTokenizer.from_pretrained(project.path(name)) for name in ("encoder", "adapted"))
    assert largest_difference({name: tensor for name, tensor in new.items() if ".layer." in name}, old) == 0
    assert len(new["bert.embeddings.position_embeddings.weight"]) == after.model_max_length == 60

    fresh = sorted(piece for piece in after.get_vocab().keys() - before.get_vocab().keys() if piece.isalpha())
    assert len(fresh) > 100
    for piece in [*fresh, "[MASK]", "que"]:
        sources = before(piece, add_special_tokens=False).input_ids
        for name in ("bert.embeddings.word_embeddings.weight", "cls.predictions.bias"):
            torch.testing.assert_close(new[name][after.get_vocab()[piece]], old[name][sources].mean(dim=0))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 20}, "Set it above 20"),
        ({"max_length": 64}, "use init"),
        ({"model": {"hidden": 64}}, "model.hidden is 64, but resume_from has 34"),
    ],
)
def test_a_branch_that_cannot_work_is_refused(built, tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        run_stage(tmp_path, built, "pretrain", **{"steps": 30, "resume_from": str(built.path("encoder"))} | settings)


def test_a_spike_is_flagged_and_noise_is_not():
    state = TrainerState()

    def flags(loss):
        return check_step(
            state, StepMetrics({"loss": loss, "grad_norm": 1.0}, 1, overflowed=False, stop_requested=False)
        )

    assert not any(flags(5 - step / 100 + 0.2 * math.sin(step)) for step in range(200))
    assert flags(6.0) == {"spike": True}
