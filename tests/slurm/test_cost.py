"""`submit --dry-run`, which needs no cluster."""

import re

import pytest

from support import CLASSIFIER, DATA_STAGES, ENCODER, Project, merged
from tuitbert.core.files import read_json, write_json
from tuitbert.pipeline.cluster.cost import costs
from tuitbert.pipeline.garbage import size_of
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import BUNDLED, Recipe


def dry_run(project, *arguments, site=BUNDLED / "site.yaml"):
    """The cells of each line of the table of costs."""
    table = project("submit", "recipe.yaml", "--site", site, "--dry-run", *arguments).stdout.partition("\n\n")[2]
    return {name: cells for name, *cells in (re.split("  +", line) for line in table.splitlines())}


def test_without_a_pilot_the_cost_is_an_estimate_that_says_so(tmp_path):
    base = {"model": {"layers": 12, "hidden": 768, "heads": 12, "feed_forward": 3072}, "batch_size": 2048}
    project = Project(tmp_path).write(
        **DATA_STAGES,
        encoder=merged(ENCODER, **base, steps=100_000, resources={"nodes": 2, "gpus": 4}),
        tuned=merged(CLASSIFIER, seeds=3, resources={"gpus": 1, "time": "2:00:00"}),
        open_ended=merged(CLASSIFIER, resources={"gpus": 1}),
    )
    table = dry_run(project)
    # 85 million weights in the layers, 7.4 billion tokens, and 100 TFLOP/s.
    assert table["encoder"][0] == "10"
    assert re.match(r"100,000 steps in 1h 18m on 8 x GPU: an estimate", table["encoder"][2])
    assert [table[name][0] for name in ("COST", "tweets", "tuned", "open_ended", "total")] == [
        *("GPU hours", "0", "6", "?", "16")
    ]
    assert table["total"][2].endswith("leaves out the ? of open_ended")


def test_disk_is_near_what_a_run_takes(built, tmp_path):
    plan = Plan(Recipe(built.folder / "recipe.yaml"), Project(tmp_path).store)
    found = {each.stage: each.disk for each in costs([each.build for each in plan.preview(fetch=False)], plan)}
    for stage in ("tweets", "tokens", "encoder", "classifier"):
        assert 0.5 < found[stage] / size_of(built.store.resolve(stage)) < 2, stage


def test_a_pilot_tells_the_speed_of_its_own_kind_of_device(project):
    project.write(run=merged(ENCODER, steps=100_003)).run("--stop-after", 3, status=75)
    assert re.match(r"100,000 steps in .* measured by a pilot of 3 steps on 1 x CPU$", dry_run(project)["run"][2])
    on_gpus = ("--set", "run.resources.gpus=4")
    assert re.search("an estimate.* the pilot ran on CPU", dry_run(project, *on_gpus)["run"][2])

    progress = project.work("run") / "progress.json"
    write_json(progress, read_json(progress) | {"device": "NVIDIA H100", "ranks": 2, "seconds_per_step": 0.9})
    hours, _, basis = dry_run(project, *on_gpus)["run"]
    assert hours == "50"
    assert basis.endswith(
        "12h 30m on 4 x GPU: measured by a pilot of 3 steps on 2 x NVIDIA H100, assuming perfect scaling"
    )
    assert "an estimate" in dry_run(project, *on_gpus, "--set", "run.batch_size=24")["run"][2]
    assert "pilot of 20 steps" in dry_run(project.write(encoder=merged(ENCODER, steps=900)))["encoder"][2]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("site-finisterrae3", 'export TUITBERT_SCRATCH="$LOCAL_SCRATCH"'),
        ("site-proteus", "#SBATCH --partition=GPGPU"),
        ("site-teidehpc", "#SBATCH --gres=gpu:a100:4"),
    ],
)
def test_the_bundled_sites_give_scripts_and_say_that_they_are_untested(project, name, line):
    project.write(run=merged(ENCODER, resources={"gpus": 4}))("init", name)
    assert "Untested there" in (project.folder / f"{name}.yaml").read_text()
    dry_run(project, site=f"{name}.yaml")
    assert line in (project.store.root / "run/jobs/dry-run/job.sbatch").read_text().splitlines()
