"""`submit --dry-run`, which needs no cluster."""

import gzip
import re
import shutil

import pytest
import yaml

import tuitbert
from support import CLASSIFIER, DATA_STAGES, DEMO, ENCODER, Project, merged
from tuitbert.core.files import read_json, write_json
from tuitbert.corpus.readers import counting
from tuitbert.corpus.readers.layout import DEFAULT_LAYOUT
from tuitbert.pipeline.cluster.cost import costs
from tuitbert.pipeline.cluster.jobs import Job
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


def scripts_at(folder, site, **stages):
    """Return each stage's script, after a dry run in this process."""
    Project(folder).write(**stages)
    (folder / "site.yaml").write_text(site if isinstance(site, str) else yaml.safe_dump(site))
    submitted = tuitbert.submit(folder / "recipe.yaml", site=folder / "site.yaml", dry_run=True, store=folder / "store")
    return {name: job.script.read_text() for name, job in submitted.jobs.items()}


def asked(script):
    return " ".join(re.findall(r"#SBATCH --((?:nodes|gres|cpus-per-task|mem|time)=.*)", script))


def test_finisterrae_gets_two_gpus_a_node_and_32_cores_for_each(tmp_path):
    needs = {"gpus": 4, "cpus": 8, "memory": "200G", "time": "24:00:00"}
    stages = {
        "encoder": merged(ENCODER, resources=needs),
        "tuned": merged(CLASSIFIER, resources={"gpus": 1, "cpus": 4}),
    }
    scripts = scripts_at(tmp_path, (BUNDLED / "site-finisterrae3.yaml").read_text(), **DATA_STAGES, **stages)
    assert asked(scripts["encoder"]) == "nodes=2 gres=gpu:a100:2 cpus-per-task=32 mem=200G time=24:00:00"
    assert asked(scripts["tuned"]) == "nodes=1 gres=gpu:a100:1 cpus-per-task=32 mem=32G time=06:00:00"


def test_a_site_s_resources_fill_what_a_stage_leaves_unset(tmp_path):
    site = {"resources": {"gpus": 1, "cpus": 2, "time": "1:00:00"}, "gpu": {"resources": {"cpus": 8}}}
    stages = {
        "encoder": merged(ENCODER, resources={"time": "5:00:00"}),
        "on_cpu": merged(CLASSIFIER, resources={"gpus": 0}),
        "linear": {"kind": "classify", "data": "labelled", "method": "tfidf"},
    }
    scripts = scripts_at(tmp_path, site, **DATA_STAGES, **stages)
    assert asked(scripts.pop("encoder")) == "nodes=1 gres=gpu:1 cpus-per-task=8 time=5:00:00"
    assert set(map(asked, scripts.values())) == {"nodes=1 cpus-per-task=2 time=1:00:00"}
    assert Job(tmp_path / "store/encoder/jobs/dry-run").needs_gpu


@pytest.mark.parametrize("option", ["gres", "gpus-per-task"])
def test_no_task_is_bound_to_its_gpu(tmp_path, option):
    scripts = scripts_at(tmp_path, {"gpu_option": option}, **DATA_STAGES, run=merged(ENCODER, resources={"gpus": 2}))
    assert [name for name, script in scripts.items() if "--gpu-bind=none" in script] == ["run"] * (option != "gres")


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.yaml")), ids=lambda path: path.stem)
def test_bundled_recipes_but_the_demos_ask_for_gpus_where_they_train(path):
    for name, stage in yaml.safe_load(path.read_text()).get("stages", {}).items():
        if stage["kind"] in ("pretrain", "classify", "summarize") and not path.stem.startswith("demo"):
            assert stage.get("method") in ("tfidf", "average") or stage["resources"]["gpus"], name


def test_epochs_are_priced_before_the_data_is_encoded(built, tmp_path):
    stages = DATA_STAGES | {"run": merged(ENCODER, steps=None, epochs=100, resources={"gpus": 1})}
    recipe, site = Project(tmp_path).write(**stages).folder / "recipe.yaml", BUNDLED / "site.yaml"
    stores = shutil.copytree(built.store.root, tmp_path / "encoded"), tmp_path / "empty"
    exact, early = (tuitbert.submit(recipe, site=site, dry_run=True, store=each).costs["run"] for each in stores)
    steps = [int(each.basis.partition(" ")[0].replace(",", "")) for each in (exact, early)]
    assert steps[0] <= steps[1] < 1.2 * steps[0] and early.gpu_hours > 0
    assert ["estimated" in each.basis for each in (exact, early)] == [False, True]
    assert "parameters" in tuitbert.run(recipe, dry_run=True, store=stores[1])["run"].forecast


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_records_are_estimated_from_the_start_of_a_file(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(counting, "HEAD_BYTES", 1 << 17)
    lines = (DEMO / "tweets.jsonl").read_bytes()
    for name, copies in {"a": 12, "b": 3}.items():
        (tmp_path / name).write_bytes(pack(lines * copies))
    found = counting.estimate_records(tmp_path.iterdir(), DEFAULT_LAYOUT)
    assert found == pytest.approx(15 * lines.count(b"\n"), rel=0.1)
