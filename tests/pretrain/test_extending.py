"""A new objective, loss term or optimizer needs its class and its row, and nothing else."""

import pytest
from pydantic import ValidationError
from safetensors.torch import load_file

import toys
from reference import pretraining_values, train_on_ranks
from support import context_in, forget_process_groups, json_lines, largest_difference
from tuitbert.pretrain import stage
from tuitbert.pretrain.settings import OPTIMIZERS, PretrainSettings

TOYS = {"objective": "regular", "length_weight": 0.5, "optimizer": {"name": "row-sgd", "momentum": 0.5}, "steps": 6}


@pytest.fixture
def registered(monkeypatch):
    toys.register(monkeypatch.setitem)


def train_alone(folder, values):
    forget_process_groups()
    stage.run(toys.ToySettings(**values), context_in(folder))
    return folder / "output"


def test_toys_train_checkpoint_and_resume_alike_on_any_ranks(built, tmp_path, registered):
    values = pretraining_values(built, **TOYS, resources={"checkpoint_every": 3})
    output = train_alone(tmp_path / "alone", values)
    weights, log = load_file(output / "model.safetensors"), json_lines((output / "log.jsonl").read_text())
    assert log[0]["loss"] == pytest.approx(log[0]["masked_loss"] + log[0]["pair_loss"] + 0.5 * log[0]["length_loss"])
    assert log[-1]["length_loss"] < log[0]["length_loss"] / 2

    halfway = output / "checkpoints/step3"
    assert {path.stem for path in halfway.glob("*.safetensors")} == {"model", "training_weights", "velocity"}
    assert [path.name for path in output.glob("*.safetensors")] == ["model.safetensors"]
    assert "training.length.head.weight" in load_file(halfway / "training_weights.safetensors")
    assert largest_difference(load_file(halfway / "model.safetensors"), weights) > 1e-3

    cases = {
        "stage-0": pretraining_values(built, **TOYS, resources={"zero_stage": 0, "checkpoint_every": 3}),
        "resumed": pretraining_values(built, **TOYS, resources={"zero_stage": 3}, resume_from=str(halfway)),
    }
    for name, sharded in train_on_ranks(tmp_path, 2, cases, with_toys=True).items():
        assert largest_difference(sharded, weights) < 1e-5, name
    velocities = (load_file(run / "checkpoints/step3/velocity.safetensors") for run in (output, tmp_path / "stage-0"))
    assert largest_difference(*velocities) < 1e-5

    # AdamW finds none of its own state in that checkpoint.
    switched = train_alone(tmp_path / "adamw", cases["resumed"] | {"optimizer": {"name": "adamw"}, "resources": {}})
    assert largest_difference(load_file(switched / "model.safetensors"), load_file(halfway / "model.safetensors")) > 0


def test_an_optimizer_takes_its_own_keys_and_no_others(registered):
    def optimizer(**values):
        return toys.ToySettings(data="", steps=1, optimizer=values).model_dump()["optimizer"]

    assert optimizer(name="row-sgd") == {
        "name": "row-sgd",
        "lr": OPTIMIZERS["row-sgd"].lr,
        "weight_decay": 0.01,
        "clip": 1,
        "momentum": 0.9,
    }
    assert PretrainSettings(data="", steps=1, init="other", optimizer={"name": "row-sgd"}).optimizer.lr == 0.002
    for values, key in (({"name": "row-sgd", "betas": [0.9, 0.9]}, "betas"), ({"momentum": 0.5}, "momentum")):
        with pytest.raises(ValidationError) as refused:
            optimizer(**values)
        assert [error["loc"] for error in refused.value.errors()] == [("optimizer", key)]
    with pytest.raises(ValidationError, match="Did you mean 'row-sgd'"):
        optimizer(name="rowsgd")


def test_each_optimizers_row_agrees_with_its_class():
    for name, spec in OPTIMIZERS.items():
        assert len(spec.settings(name=name).build().state_names) == spec.state_tensors
