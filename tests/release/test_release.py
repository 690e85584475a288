"""What a release stored must open whole, and what the latest offered must remain. `record.py` made each record."""

import json
import runpy
import subprocess
import tarfile
from pathlib import Path

import pytest

import tuitbert
import warm
from support import DEMO, Project, largest_difference, run_recipe
from tuitbert.core.files import read_json, write_json

HERE = Path(__file__).parent
RECORDER = runpy.run_path(str(HERE / "record.py"))
RELEASES = ["d571f54", "946bbbf"]  # by commit, oldest first; both called themselves 0.1.0


def unpacked(release, folder):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Project(folder)


@pytest.fixture
def latest(tmp_path):
    return unpacked(RELEASES[-1], tmp_path)


@pytest.mark.parametrize("release", RELEASES)
def test_its_store_verifies_and_every_stage_is_reused_or_resumed(release, tmp_path):
    stored = unpacked(release, tmp_path)
    unfinished = {name: twin for name, twin in RECORDER["UNFINISHED"].items() if stored.store.unfinished(name)}
    finished = [name for name in stored.store.names() if name not in unfinished]
    assert stored("verify").stdout.count(": ok") == len(finished) > 20
    messages = stored.run().stderr
    assert [name for name in finished if f"{name}: up to date ({name}@v1)" not in messages] == []
    assert len(unfinished) == (4 if release == RELEASES[-1] else 2)
    for name, twin in unfinished.items():
        assert f"{name}: resuming from step" in messages
        # Another CPU rounds otherwise.
        tolerance = 1e-5 if stored.store.resolve(name).record["kind"] == "pretrain" else 1e-4
        assert largest_difference(stored.weights(name), stored.weights(twin)) < tolerance
    assert {line.split()[1] for line in stored.run("--dry-run").stdout.splitlines()} == {"skip"}
    assert "warning" not in stored("report").stderr
    assert "TF-IDF" in stored("compare", "on-bert", "average", "te").stdout


def test_its_encoder_with_research_options_has_a_masked_loss(latest):
    scores = json.loads(latest("score", "research", DEMO / "sentiment-test.tsv", "--json").stdout)
    assert scores["masked_loss"] == pytest.approx(latest.metrics("research")["heldout_masked_loss"], abs=0.6)


def test_the_recipes_of_its_artifacts_describe_them(latest):
    for name in ("on-muon", "branched", "average", "te"):
        (recipe := latest.folder / "again.yaml").write_text(latest("show", name, "--recipe").stdout)
        assert {line.split()[1] for line in latest("run", recipe, "--dry-run").stdout.splitlines()} == {"skip"}


@pytest.mark.parametrize("release", RELEASES)
def test_its_models_give_the_same_answers(release, tmp_path):
    then, now = (
        read_json(HERE / f"{release}.json")["answers"],
        RECORDER["answers"](unpacked(release, tmp_path).store.root),
    )
    assert len(then) > 10
    for name, answers in then.items():
        assert now[name] == [pytest.approx(each, abs=1e-5) for each in answers], name


def test_the_latest_releases_commands_flags_keys_and_python_names_remain():
    assert set(read_json(HERE / f"{RELEASES[-1]}.json")["surface"]) - set(RECORDER["surface"]()) == set()


def test_scores_on_rows_that_its_models_learnt_are_not_shown(latest):
    def stored(name):
        return latest.store.resolve(name).record["metrics"]

    assert stored("coins-average")["dev"]["all"]["accuracy"] > 90
    assert stored("coins-twice")["cross_validation"]["accuracy"] > 70
    assert stored("coins-overlapping")["test"]["all"]["accuracy"] > 70
    listed = {line.split("@")[0]: line for line in latest("ls").stdout.splitlines()}
    assert "no score, since it had learnt" in listed["coins-average"]
    assert "without 100 rows that it had learnt" in listed["coins-overlapping"]
    assert "export " not in listed["coins-export"].partition("fp32")[2]

    shown = tuitbert.run(latest.folder / "recipe.yaml", "coins-twice", "coins-overlapping", store=latest.store.root)
    assert shown["coins-twice"].metrics["cross_validation"]["accuracy"] < 68
    assert shown["coins-overlapping"].metrics["test"]["all"]["accuracy"] < 68
    assert json.loads(latest("show", "coins-twice", "--json").stdout)["metrics"] == shown["coins-twice"].metrics
    assert "has learnt the rows" in latest("compare", "coins-refitted", "coins-average", status=2).stderr
    assert "has learnt the rows" in latest("compare", "coins-folds", "coins-export", status=2).stderr


def test_new_training_on_its_datasets_is_not_scored_on_copies(latest):
    run_recipe(latest.write(new={"kind": "classify", "data": "overlapping", "method": "tfidf"}))
    assert latest.metrics("new")["test"]["all"]["rows"] == latest.metrics("new")["leaks"]["test"]["train"] == 100


def test_new_work_in_its_store_takes_the_new_defaults(latest):
    def planned(*arguments):
        return latest.run(*arguments, "--dry-run").stdout.splitlines()[-1]

    assert "(with epochs: 3" in planned("on-muon")
    assert "(with exclude: [])" in planned("unscreened")
    assert 'optimizer.name: "lamb"' in planned("branched")
    latest.run("unscreened", "branched", "--force")
    assert latest.metrics("unscreened")["excluded"] == 75
    assert latest.store.resolve("branched").record["settings"]["optimizer"]["name"] == "muon"
    assert planned("unscreened").endswith("up to date (unscreened@v2)")


@pytest.mark.parametrize("module", ["job", "part"])
def test_a_job_that_it_queued_asks_to_be_submitted_again(tmp_path, module):
    folder = tmp_path / "stage/jobs/1" / ("parts/0" if module == "part" else "")
    folder.mkdir(parents=True)
    (tmp_path / "stage/jobs/1/submission.json").write_text('{"tuitbert": "0.1.0"}')
    task = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "MASTER_ADDR": "127.0.0.1"}
    done = subprocess.run([*warm.MODULE, f"tuitbert.pipeline.{module}", folder], env=task, capture_output=True)
    assert b"submitted with tuitbert 0.1.0" in done.stderr
    assert b"Submit again" in done.stderr


def test_a_search_over_methods_that_it_began_keeps_the_epochs_of_each(latest):
    search = {"kind": "classify", "data": "labelled", "vectors": "words", "search": {"method": ["cnn"]}}
    # This is the record that 0.1.0 wrote for the stage: the default epochs of `encoder`, and no release.
    begun = search | {"epochs": 3, "batch_size": 32, "resources": {"time_limit": "0.1s"}}
    latest.write(search=begun).run(status=75)
    [work] = latest.store.unfinished("search")
    write_json(work.record_file, {key: value for key, value in work.record.items() if key != "begun_with"})
    assert "search: resuming from step" in latest.write(search=search).run().stderr
    assert latest.metrics("search")["epochs"] == 15
