from support import ENCODER, merged, run_recipe
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe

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
    assert (other.optimizer.lr, other.masking.rate) == (None, 0.4)
