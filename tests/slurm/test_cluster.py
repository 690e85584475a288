"""Submitting to a real Slurm, as an ordinary user. Jobs are forked warm, except for two tasks of the first test."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from cluster import USER, give_away, running_cluster, what_is_missing
from support import (
    CLASSIFIER,
    COMMAND,
    DATA_STAGES,
    ENCODER,
    PLUGINS,
    SMALL_MEMORY,
    Project,
    largest_difference,
    merged,
    wait_until,
    write_manual_modules,
)
from tuitbert.core.files import read_json, write_json
from tuitbert.pipeline.cluster.jobs import latest_jobs, report
from warm import PRELUDE

TWO_NODES = merged(
    ENCODER,
    steps=150,
    resources={"nodes": 2, "processes": 2, "zero_stage": 2, "checkpoint_every": 50, "hang_limit": "8s"},
)
QUICK = DATA_STAGES["labelled"]


@pytest.fixture(scope="module")
def slurm():
    if missing := what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the Slurm tests need {missing}")
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(slurm):
    yield slurm
    slurm.clear()


class Submitter(Project):
    """The cluster's user, in a new folder that may start as a copy of a project."""

    def __init__(self, cluster, copy_of=None, name="project", **site):
        folder = Path(tempfile.mkdtemp(dir=cluster.home)) / name
        shutil.copytree(copy_of.folder, folder) if copy_of else folder.mkdir()
        give_away(folder.parent)
        super().__init__(folder, [*cluster.shell, *cluster.warm])
        self.site = {"container": shlex.join(cluster.warm)} | site

    def submit(self, *arguments, start=False, **options):
        (self.folder / "site.yaml").write_text(json.dumps(self.site))
        return (self.start if start else self)("submit", "recipe.yaml", "--site", "site.yaml", *arguments, **options)

    def status(self):
        return {each["stage"]: each for each in json.loads(self("status", "--json").stdout)}

    def job(self, stage):
        return latest_jobs(self.store)[stage]

    def wrap(self, **programs):
        """Write each as a shell script, and return the assignment that puts them first on the path."""
        for name, line in programs.items():
            (self.folder / name).touch(0o755)
            (self.folder / name).write_text(f"#!/bin/bash\n{line}\n")
        return f"PATH={self.folder}:/usr/bin:/bin"

    def wait_for_log(self, stage, words):
        logs = self.job(stage).folder.rglob
        wait_until(lambda: any(words in log.read_text() for log in logs("*.log")), pause=0.1)

    def train_a_little(self, stage):
        before = self.steps_logged(stage)
        wait_until(lambda: self.steps_logged(stage) > before + 3)


def freeze_worker(cluster, job, rank):
    [worker] = psutil.Process(cluster.warm_task(job, rank)).children()
    worker.suspend()
    return worker


def test_a_whole_recipe_runs_as_it_was_when_submitted(cluster, built):
    user = Submitter(cluster, name="it's 100%j $(touch oops) #1")
    folder = user.folder
    # Rank 0 outlasts the other by more than the site's WaitTime.
    linger = 'if [ "$SLURM_STEP_NUM_TASKS$SLURM_PROCID" = 20 ]; then sleep 3; echo "met at $MASTER_ADDR"; fi'
    # One data stage and one rank of the pretraining start a new interpreter, as every task of a user's does.
    relay = shlex.join(cluster.warm)
    start = f'case $SLURM_JOB_NAME$SLURM_PROCID in *labelled0 | *encoder1) "$@";; *) {relay} "$@";; esac'
    user.site = {
        "account": "lab",
        "partitions": {"cpu": "main", "gpu": "main"},
        "setup": ["source /dev/null", "echo set-up ran", "export SLURM_EXPORT_ENV=NONE MASTER_ADDR=127.0.0.2"],
        "container": shlex.join(["sh", "-c", f"{start} && {linger}", "sh"]),
        "scratch": str(folder / "scratch"),
        "sbatch": ["--comment=two words"],
        "cpu": {"memory": False},
    }
    encoder = merged(ENCODER, resources={"nodes": 2, "cpus": 1, "memory": "1G", "time": "30:00"})
    user.write(**DATA_STAGES, encoder=encoder, classifier=CLASSIFIER)
    assert "NodeAddr" not in cluster("scontrol", "show", "node", "one", check=False)

    user.submit("--dry-run")
    scripts = list(user.store.root.glob("*/jobs/dry-run/job.sbatch"))
    assert len(scripts) == 6
    subprocess.run(["shellcheck", *scripts], check=True)
    assert not cluster("squeue", "--noheader")

    assert "SBATCH_PARTITION will not apply" in user.submit(environment={"HF_TOKEN": "hf_secret"}).stderr
    assert "submitted" not in user.submit().stdout
    assert "tuitbert cancel encoder" in user.submit("--set", "encoder.steps=9", status=2).stderr
    assert user.status()["classifier"]["reason"].startswith("waits for")
    shutil.move(folder / "recipe.yaml", folder / "kept.yaml")
    cluster.drain()

    assert {each["state"] for each in user.status().values()} == {"COMPLETED"}
    assert user.store.resolve("encoder").record["environment"]["processes"] == 2
    assert user.store.resolve("encoder").record["fingerprint"] == built.store.resolve("encoder").record["fingerprint"]
    assert user.path("encoder").stat().st_uid == USER.pw_uid
    log = user("logs", "encoder").stdout
    assert log.startswith("set-up ran\nencoder: running")
    assert log.endswith("met at 127.0.0.2\n")
    assert not list(cluster.home.rglob("oops"))
    assert not any(b"hf_secret" in path.read_bytes() for path in user.store.root.glob("*/jobs/*/*"))
    shutil.move(folder / "kept.yaml", folder / "recipe.yaml")
    assert user.submit().stdout.count("up to date") == 6


def test_a_warning_preemption_a_hang_and_cancel_leave_the_weights_identical(cluster, built):
    user = Submitter(cluster, built)
    user.write(clean=TWO_NODES, run=TWO_NODES, after=merged(ENCODER, init="run", steps=0))
    clean = user.start("run", "recipe.yaml", "clean")
    user.submit("after")
    job = user.job("run").id

    user.train_a_little("run")
    cluster("scontrol", "uhold", job, root=True)  # takes effect at the requeue, and leaves time to look
    cluster("scancel", "--signal=USR1", job)
    wait_until(lambda: user.status()["run"]["state"] == "PENDING", pause=0.3)
    status = user.status()
    assert status["after"]["state"] == "PENDING"
    assert status["run"]["step"] == user.steps_logged("run")
    last = json.loads((user.work("run") / "log.jsonl").read_text().splitlines()[-1])
    assert re.search(rf"PENDING +1 +{last['step']}/150 +{status['run']['loss']:.3f} +\d+[sm]", user("status").stdout)
    assert status["run"]["loss"] == pytest.approx(last["loss"], abs=1e-4)
    cluster("scontrol", "release", job)

    user.train_a_little("run")
    cluster("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    user.wait_for_log("run", "Slurm ended the job")

    user.train_a_little("run")
    frozen = freeze_worker(cluster, job, rank=1)
    user.wait_for_log("run", "Requeued from the last checkpoint (1 of 3 times)")
    assert "rank 1 on two hangs and is silent, and nothing has moved for 8s" in user("logs", "run").stdout
    wait_until(lambda: not frozen.is_running() or frozen.status() == psutil.STATUS_ZOMBIE)

    user.train_a_little("run")
    cluster.slow_epilog.touch()
    cancelled = user("cancel", "run").stdout
    assert [line.split()[0] for line in cancelled.splitlines()] == ["run", "after"]
    stopped = user.job("run")
    again = user.submit("after", start=True)
    assert any("is still ending" in line for line in again.stderr)
    wait_until(lambda: len(list(stopped.folder.glob("outcome-*"))) == 1)
    steps = user.steps_logged("run")
    assert (user.status()["run"]["restarts"], user.status()["after"]["state"]) == (3, "CANCELLED")
    cluster.slow_epilog.unlink()
    assert again.communicate()[0].count("submitted") == 2
    assert cluster("squeue", "-ht", "all", "-j", job, "-o", "%T") == "CANCELLED\n"
    assert f"saved at step {steps} of" in report(stopped, None)["reason"]
    cluster.drain()
    assert user.status()["after"]["state"] == "COMPLETED"
    assert "built clean@v1" in clean.communicate()[1]
    assert user.model_bytes("run") == user.model_bytes("clean")


def test_a_jobs_workers_get_its_plugins_as_they_were_when_submitted(cluster, built):
    user = Submitter(cluster, built, sbatch=["--hold"])
    write_manual_modules(user.folder)
    user.write(mine=merged(ENCODER, **PLUGINS, steps=2, resources={"nodes": 2})).submit()
    assert "already queued" in user.submit().stdout
    (user.folder / "mylab/optim.py").write_text((user.folder / "mylab/optim.py").read_text() + "raise SystemExit\n")
    assert "tuitbert cancel mine" in user.submit(status=2).stderr
    shutil.rmtree(user.folder / "mylab")
    cluster("scontrol", "release", user.job("mine").id)
    cluster.drain()
    assert (user.path("mine") / "checkpoints/step2/velocity.safetensors").exists()


def test_a_failure_cancels_dependants_and_submitting_again_goes_on(cluster):
    user = Submitter(cluster)
    (user.folder / "train.csv").write_text("text,label\nuno,P\ndos,\n")
    user.write(
        good=QUICK,
        bad={"kind": "dataset", "train": "train.csv"},
        tweets=merged(DATA_STAGES["tweets"], exclude=["good", "bad"]),
    )
    user.submit()
    cluster.drain()
    # The same story must come from our own records, once Slurm has forgotten the jobs.
    for status in (
        user.status(),
        {stage: report(job, None) for stage, job in latest_jobs(user.store).items()},
    ):
        assert [each["state"] for each in status.values()] == ["COMPLETED", "FAILED", "CANCELLED"]
        assert "train.csv, line 3" in status["bad"]["reason"]
        assert status["tweets"]["reason"] == "bad did not finish"

    # What afterok would allow once Slurm has forgotten the failure.
    cluster("sbatch", "--wait", user.job("tweets").folder / "job.sbatch", check=False)
    assert "Its input bad did not finish" in user("logs", "tweets").stdout

    (user.folder / "train.csv").write_text("text,label\n" + "uno,P\ndos,N\ntres,P\ncuatro,N\n")
    assert user.submit().stdout.count("submitted") == 2
    cluster.drain()
    assert user.status()["tweets"]["artifact"] == "tweets@v1"


def test_jobs_that_cannot_get_anywhere_end_and_say_why(cluster, built):
    user = Submitter(cluster, built, gpu_option="gpus-per-task", gpu={"setup": "export CUDA_VISIBLE_DEVICES="}).write(
        hurried=merged(ENCODER, resources={"time_limit": "0s"}),
        hanging=merged(ENCODER, steps=10_000, resources={"hang_limit": "4s"}),
        blind=merged(ENCODER, resources={"gpus": 2}),
    )
    user.submit()
    for earlier in range(3):
        (stalls := user.job("hanging").folder / "stalls" / f"earlier-{earlier}").mkdir(parents=True)
        write_json(stalls / "verdict.json", "")
    give_away(user.job("hanging").folder / "stalls")
    user.train_a_little("hanging")
    wait_until(lambda: user.job("hanging").progress().get("step", 0) > 1, pause=0.2)
    freeze_worker(cluster, user.job("hanging").id, rank=0)
    cluster.drain()
    status = user.status()
    ends = {stage: (each["state"], each["restarts"]) for stage, each in status.items()}
    assert ends == {"hurried": ("FAILED", 1), "hanging": ("FAILED", 0), "blind": ("FAILED", 0)}
    assert "made no progress" in status["hurried"]["reason"]
    assert re.search("rank 0 on .* hangs.* Not requeued: it has hung 4 times", status["hanging"]["reason"])
    assert "GPUs were asked for, and torch sees none" in status["blind"]["reason"]
    assert not user.steps_logged("blind")


def test_a_sweep_is_an_array_and_running_out_of_memory_keeps_the_allocation(cluster, built):
    user = Submitter(cluster, built, setup=[f"export {PRELUDE}={shlex.quote(f'exec({SMALL_MEMORY!r})')}"])
    swept = {"optimizer": {"lr": None}, "sweep": {"lr": [1e-6, 0.01], "steps": 8}}
    user.write(run=merged(ENCODER, resources={"nodes": 2, "micro_batch": 3}, **swept))
    assert "after the 2 parts of array" in user.submit().stdout
    cluster.drain()
    status, log = user.status()["run"], (user.job("run").folder / "job.log").read_text()
    assert (status["state"], status["restarts"]) == ("COMPLETED", 0), log
    assert "going on with a micro-batch of 1" in log and "a pilot of" not in log
    assert largest_difference(user.weights("run"), built.weights("encoder")) < 1e-5


def test_a_refusal_half_way_leaves_no_job(cluster):
    user = Submitter(cluster, partitions={"gpu": "nowhere"})
    user.write(**DATA_STAGES, encoder=merged(ENCODER, resources={"gpus": 1, "memory": "1G"}))
    refusal = user.submit(status=2).stderr
    assert "--mem is not allowed here" in refusal
    assert "`memory: false`" in refusal
    user.site["memory"] = False
    assert "invalid partition specified: nowhere" in user.submit(status=2).stderr
    assert not cluster("squeue", "--noheader", "--states=PENDING,RUNNING")
    assert user.status() == {}


def test_cpu_and_gpu_jobs_get_their_own_blocks(cluster):
    cpu = {"account": "general", "sbatch": "--comment=small", "setup": "echo for CPUs"}
    gpu = {"qos": "large", "sbatch": "--comment=large", "setup": "echo for GPUs", "memory": False}
    user = Submitter(cluster, account="lab", qos="usual", sbatch="--hold", setup="echo for all", cpu=cpu, gpu=gpu)
    user.write(**DATA_STAGES, encoder=merged(ENCODER, resources={"gpus": 2, "memory": "1G"})).submit()
    for stage, asked, qos, lines in [
        ("labelled", "general small N/A JobHeldUser", "usual", ["all", "CPUs"]),
        ("encoder", "lab large gres:gpu:2 JobHeldUser", "large", ["all", "GPUs"]),
    ]:
        assert cluster("squeue", "-hj", user.job(stage).id, "-o", "%a %k %b %r").strip() == asked
        script = (user.job(stage).folder / "job.sbatch").read_text()
        assert (re.findall("--qos=(.*)", script), re.findall("echo for (.*)", script)) == ([qos], lines)


def test_jobs_are_followed_on_the_cluster_that_took_them(cluster):
    """A second cluster needs an accounting daemon, so these wrappers play one that only --clusters reaches."""
    user = Submitter(cluster, sbatch="--hold").write(labelled=QUICK, tweets=DATA_STAGES["tweets"])
    elsewhere = '[[ " $* " == *" --clusters=far "* ]] || exit 0; echo CLUSTER: far; /usr/bin/${0##*/} ${@/*=far/}'
    path = user.wrap(sbatch='/usr/bin/sbatch "$@" | sed "s/$/;far/"', squeue=elsewhere, scancel=elsewhere)
    user.prefix = [*cluster.shell, path, *cluster.warm]
    assert user.submit().stdout.count("submitted") == 2
    assert user.submit().stdout.count("already queued") == 2
    assert user.status()["tweets"]["state"] == "PENDING"
    user("cancel")
    assert not cluster("squeue", "--noheader")


def test_a_queued_job_keeps_its_inputs_and_notices_another_version(cluster, built):
    user = Submitter(cluster, built, sbatch="--hold")
    user.write(spare=QUICK, tuned=merged(CLASSIFIER, data="spare")).run("spare")
    user.submit()
    user.run("spare", "--set", "spare.seed=1")
    (user.folder / "recipe.yaml").unlink()  # which would keep that version too
    assert user("gc").stdout == ""

    record = user.job("tuned").folder / "submission.json"
    write_json(record, read_json(record) | {"tuitbert": "0.0.1"})
    cluster("scontrol", "release", user.job("tuned").id)
    cluster.drain()
    assert "submitted with tuitbert 0.0.1" in user.status()["tuned"]["reason"]
    assert user("gc").stdout.startswith("spare@v1")


def test_arrays_give_what_a_plain_run_gives_even_if_a_part_is_lost(cluster, built):
    user = Submitter(cluster, sbatch="--hold")
    arrays = {name: merged(DATA_STAGES[name], resources={"parts": 2}) for name in ("tweets", "vocab")}
    user.write(labelled=QUICK, **arrays).run("labelled")
    assert "after the 2 parts of array" in user.submit().stdout
    subprocess.run(["shellcheck", *user.store.root.glob("*/jobs/1/parts.sbatch")], check=True)
    assert "submitted" not in user.submit().stdout
    assert [line.split()[0] for line in user("cancel", "tweets").stdout.splitlines()] == ["tweets", "vocab"]
    cluster.drain()

    user.submit()
    tweets, vocab = user.job("tweets"), user.job("vocab")
    cluster("scancel", f"{vocab.array_id}_0")
    cluster("scontrol", "release", tweets.array_id)
    wait_until(lambda: all((part / "done").exists() for part in tweets.parts))
    assert list(user.work("tweets").glob("blocks/*.parquet"))
    status = user.status()["tweets"]
    assert (status["parts"], status["parts_done"], status["artifact"]) == (2, 2, None)
    assert status["reason"].startswith("2 of 2 parts done")

    cluster("scontrol", "release", ",".join([tweets.id, vocab.id, f"{vocab.array_id}_1"]))
    cluster.drain()
    assert [user.store.resolve(name).content for name in arrays] == [
        built.store.resolve(name).content for name in arrays
    ]
    assert re.findall("==> (.*) <==", user("logs", "vocab").stdout) == ["part 1", f"job {vocab.id}"]


def test_a_warned_training_part_requeues_itself_and_no_other(cluster, built):
    user = Submitter(cluster, built).write(tuned=merged(CLASSIFIER, seeds=2, epochs=4))
    user.submit()
    job = user.job("tuned")
    # The last task, because it shares its job id with the whole array.
    user.wait_for_log("tuned", "part 1: running")
    cluster("scancel", "--signal=USR1", f"{job.array_id}_1")
    assert user.status()["tuned"]["state"] == "RUNNING"
    cluster.drain()
    first, second, merge = re.split("==> .* <==", user("logs", "tuned").stdout)[1:]
    assert [log.count("Requeued") for log in (first, second)] == [0, 1]
    assert [log.count(": running") for log in (first, second)] == [1, 2]
    assert "trial-" not in merge
    assert "seeds" in user.metrics("tuned")


def test_doctor_spans_an_allocation_and_misses_the_gpus_that_it_was_given(cluster):
    user = Submitter(cluster)
    doctor = [*cluster.warm, *COMMAND, "doctor", "all-reduce", "--store", user.folder]
    # In an allocation it starts its own srun, whose tasks this makes warm.
    warm_srun = 'while [[ $1 == -* ]]; do options+=("$1"); shift; done; exec /usr/bin/srun "${options[@]}" %s "$@"'
    findings = cluster(user.wrap(srun=warm_srun % shlex.join(cluster.warm)), "salloc", "--nodes=2", *doctor)
    assert "correct across 2 ranks" in findings
    assert findings.count("All checks passed") == 1
    with pytest.raises(subprocess.CalledProcessError) as failure:
        cluster("srun", "--gres=gpu:1", "env", "CUDA_VISIBLE_DEVICES=", *doctor)
    assert "GPUs were asked for, and torch sees none" in failure.value.stderr
