"""The manual's own optimizer and loss, as a user's code beside a recipe."""

import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file

from reference import pretraining_values, train_on_ranks
from support import ENCODER, PLUGINS, Project, json_lines, largest_difference, merged, run_stage, write_manual_modules
from tuitbert import UserError
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe
from tuitbert.pretrain.settings import OPTIMIZERS, PretrainSettings
from tuitbert.publishing.privacy import is_shareable, shareable_settings

MINE = merged(ENCODER, **PLUGINS, steps=6, resources={"checkpoint_every": 3})
MORE = """
import torch
from tuitbert import LossTerm as Term, Optimizer

class Counter(Term):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.register_buffer("steps", torch.tensor(0))

    def targets(self, batch):
        return 1, {}

    def loss(self, model, states, batch):
        self.steps += self.training
        return {"loss": self.steps.float()}

class Bare(Term):
    def __init__(self, settings, config, context):
        super().__init__(settings, config, context)
        self.matrix = torch.nn.Parameter(torch.randn(config.hidden, 50))

    def targets(self, batch):
        return len(batch.lengths), {}

    def loss(self, model, states, batch):
        return {"loss": (states[batch.first_rows] @ self.matrix).square().mean(dim=1).sum()}

class Pair(Counter):
    name = "pair"

class Unfinished(Optimizer):
    betas: tuple[float, float] = (0.9, 0.99)

class WithRate(Optimizer):
    lr: float = 1.0
"""


@pytest.fixture
def lab(built, tmp_path):
    """A folder with the plug-ins, whose recipes are only planned, against the store of `built`."""
    write_manual_modules(tmp_path)
    (tmp_path / "more.py").write_text(MORE)
    project = Project(tmp_path)
    project.store = built.store
    return project


def decide(project, name="mine", **changes):
    stage = {"kind": "pretrain", "data": "tokens", "steps": 9} | changes if changes else MINE
    return Plan(Recipe(project.write(**{name: stage}).folder / "recipe.yaml"), project.store).preview(fetch=False)[0]


def test_the_manuals_examples_train_checkpoint_and_resume_alike_on_any_ranks(built, project):
    write_manual_modules(project.folder)
    project.write(mine=MINE).run()
    output, weights = project.path("mine"), project.weights("mine")
    log = json_lines((output / "log.jsonl").read_text())
    assert log[0]["loss"] == pytest.approx(log[0]["masked_loss"] + log[0]["pair_loss"] + log[0]["bagofwords_loss"] / 2)
    assert project.metrics("mine")["heldout_bagofwords_loss"] < log[0]["bagofwords_loss"] - 0.2
    assert (output / "plugins/mylab/optim.py").read_text() == (project.folder / "mylab/optim.py").read_text()
    assert weights.keys() == built.weights("encoder").keys()
    halfway = output / "checkpoints/step3"
    assert {path.stem for path in halfway.glob("*.safetensors")} == {"model", "training_weights", "velocity"}
    assert largest_difference(load_file(halfway / "model.safetensors"), weights) > 1e-3

    values = pretraining_values(built, **PLUGINS, steps=6)
    cases = {f"stage-{stage}": merged(values, resources={"zero_stage": stage}) for stage in (0, 2)}
    cases["resumed"] = merged(values, resources={"zero_stage": 3, "micro_batch": 4}, resume_from=str(halfway))
    # A parameter that belongs to no layer must be gathered too.
    (project.folder / "more.py").write_text(MORE)
    bare = {f"bare-{at}": merged(values, losses="more:Bare", steps=2, resources={"zero_stage": at}) for at in (1, 3)}
    sharded = train_on_ranks(project.folder, 2, cases | bare)
    for name in cases:
        assert largest_difference(sharded[name], weights) < 1e-5, name
    assert largest_difference(sharded["bare-1"], sharded["bare-3"]) < 1e-5

    assert decide(project).reuse
    # A manifest cannot make a recipe run code, even code that is at hand.
    with pytest.raises(UserError, match="RowSGD, and code runs only if the recipe names it"):
        decide(project, resume_from="mine@step3", losses=[])
    project.write(mine=MINE, branch={"kind": "pretrain", "data": "tokens", "resume_from": "mine@step3", "steps": 9})
    [branch] = Plan(Recipe(project.folder / "recipe.yaml"), project.store, ["branch"]).preview(fetch=False)
    assert branch.build.stage.settings.optimizer.own_keys == {"momentum": 0.5}
    assert [each.label for each in branch.build.plugin_modules] == ["mylab.losses", "mylab.optim"]
    (project.folder / "mylab/optim.py").write_text((output / "plugins/mylab/optim.py").read_text() + "SCALE = 2\n")
    assert decide(project).reason == "input plugins changed (mylab/optim.py)"
    # A store that is handed on needs no plug-in, but one that is here must be the same.
    (project.folder / "mylab/losses.py").unlink()
    with pytest.raises(UserError, match=r"there is no mylab/losses\.py"):
        decide(project)
    shutil.rmtree(project.folder / "mylab")
    assert decide(project).reuse == project.store.resolve("mine")


def test_the_fingerprint_follows_the_keys_and_the_imported_source_but_not_its_place(lab, monkeypatch):
    def fingerprint(**keys):
        return decide(lab, optimizer={"name": "mylab:Mine", **keys}).build.fingerprint

    files = {
        "mylab/__init__.py": "from .child import *",
        "mylab/child.py": "import more, numpy, tokenizers\nclass Mine(more.Unfinished):\n  def f(): from . import late",
        "mylab/late.py": "",
        "more.py": MORE,
    }
    for name, text in (files | {"tokenizers.py": ""}).items():
        (lab.folder / name).write_text(text)
    seen = [fingerprint(), fingerprint(betas=[0.9, 0.98])]  # which is the default of the built-in optimizers
    assert fingerprint(betas=["9e-1", "0.980"]) == seen[1]
    for name, text in files.items():
        (lab.folder / name).write_text(f"{text}\nEDITED = True\n")
        seen.append(fingerprint())
    assert len(set(seen)) == 6
    for name in ("mylab/optim.py", "tokenizers.py"):
        (lab.folder / name).write_text("UNUSED = True")
    (elsewhere := lab.folder / "elsewhere").mkdir()
    for name in ("mylab", "more.py"):
        shutil.move(lab.folder / name, elsewhere)
    monkeypatch.syspath_prepend(elsewhere)
    monkeypatch.delitem(sys.modules, "mylab", raising=False)
    assert fingerprint() == seen[-1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"optimizer": {"name": "plain:Thing"}},
            r"line \d+: mine.optimizer: plain:Thing is not a subclass of tuitbert",
        ),
        ({"optimizer": {"name": "plain:function"}}, "has no class function"),
        ({"optimizer": {"name": "torch.optim:SGD"}}, "not a subclass of tuitbert.Optimizer"),
        ({"optimizer": {"name": "mylab.optim:RowSGT"}}, "Did you mean 'RowSGD'"),
        ({"optimizer": {"name": "mylab.absent:Lion"}}, "there is no mylab/absent.py in"),
        ({"optimizer": {"name": "mylab.optim.RowSGD"}}, "as module:name"),
        ({"optimizer": {"name": "mylab/optim.py:RowSGD"}}, "as module:name"),
        ({"optimizer": {"name": "mylab.optim:RowSGD", "momentun": 1}}, "optimizer.momentun: .* mean 'momentum'"),
        ({"optimizer": {"name": "more:WithRate"}}, "every Optimizer has the key lr"),
        ({"optimizer": {"momentum": 0.5}}, "optimizer.momentum: unknown key"),
        ({"losses": "mylab.optim:RowSGD"}, "not a subclass of tuitbert.LossTerm"),
        ({"losses": ["broken:Loss"]}, r"broken.py cannot be read as Python: .*line 1"),
    ],
)
def test_planning_refuses_what_is_no_plugin_without_running_it(lab, changes, cause):
    (lab.folder / "plain.py").write_text("class Thing: pass\ndef function(): pass\nraise SystemExit('it was run')")
    (lab.folder / "broken.py").write_text("class Loss(")
    with pytest.raises(UserError, match=cause):
        decide(lab, **changes)


@pytest.fixture
def importable(lab, monkeypatch):
    monkeypatch.syspath_prepend(lab.folder)
    yield
    for name in ("more", "mylab", "mylab.optim", "mylab.losses"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"optimizer": {"name": "more:Unfinished"}}, "must define update"),
        ({"optimizer": {"name": "more:Counter"}}, "not a subclass of tuitbert.Optimizer"),
        ({"losses": [{"name": "more:Counter", "weight": "heavy"}]}, "weight: should be a valid number"),
        ({"losses": ["more:Pair"]}, "two loss terms are called 'pair'"),
    ],
)
def test_the_stage_refuses_what_only_running_shows(built, tmp_path, importable, changes, cause):
    with pytest.raises(UserError, match=cause):
        run_stage(tmp_path, built, "pretrain", **changes)


def test_a_losses_buffers_are_checkpointed_and_another_optimizer_can_go_on(built, tmp_path, importable):
    run_stage(tmp_path / "first", built, "pretrain", steps=2, losses="more:Counter", optimizer=PLUGINS["optimizer"])
    start = tmp_path / "first/output"
    run_stage(tmp_path / "second", built, "pretrain", steps=3, losses="more:Counter", resume_from=str(start))
    [line] = json_lines((tmp_path / "second/output/log.jsonl").read_text())
    assert line["counter_loss"] == 3
    weights = (load_file(each / "model.safetensors") for each in (start, tmp_path / "second/output"))
    assert 0 < largest_difference(*weights) < torch.inf


@pytest.mark.parametrize("names", ["momentum", ("model",), ("../up",)])
def test_state_cannot_take_the_place_of_another_file(names):
    from tuitbert import Optimizer

    with pytest.raises(UserError, match="state_names"):
        type("Mine", (Optimizer,), {"state_names": names})


def test_a_card_names_a_plugin_and_its_numbers_but_no_text():
    block = {"name": "more:Mine", "similarity": 0.5, "method": "/home/ana/words.txt"}
    settings = PretrainSettings(data="tokens", steps=1, optimizer=block | {"lr": 0.1}, losses=[block])
    shown = shareable_settings({"kind": "pretrain", "settings": settings.model_dump(mode="json")})
    assert shown["losses"] == {"1": {"name": "more:Mine", "similarity": 0.5}}
    assert shown["optimizer"] == {"name": "more:Mine", "similarity": 0.5, "lr": 0.1, "weight_decay": 0.01, "clip": 1}
    assert not any(is_shareable(*item) for item in settings.model_dump(include={"optimizer", "losses"}).items())


def test_each_optimizers_row_agrees_with_its_class():
    for name, spec in OPTIMIZERS.items():
        assert len(spec.settings(name=name).build().state_names) == spec.state_tensors
