"""Interrupted runs against uninterrupted ones, through the command line."""

import random
import re
import signal
import time

import psutil
import pytest

import warm
from support import ENCODER, SMALL_MEMORY, json_lines, largest_difference, merged, wait_until
from tuitbert.pretrain.checkpoint_index import list_checkpoints

# With dropout, and more than two epochs of the demo's tweets.
LONG = merged(
    ENCODER,
    model={"dropout": 0.1},
    steps=60,
    batch_size=24,
    resources={"processes": 2, "zero_stage": 2, "checkpoint_every": 3, "milestone_every": 12},
)
# For `warm.PRELUDE`. Under such a limit, Python would cache half a module.
SMALL_DISK = """
import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
"""


def uninterrupted(stage):
    """Return the stage without the frequent checkpoints, which do not change its result."""
    return merged(stage, resources={"checkpoint_every": 1000})


def log_without_timing(project, ref):
    lines = json_lines((project.path(ref) / "log.jsonl").read_text())
    return [{key: value for key, value in line.items() if key != "tokens_per_second"} for line in lines]


def start_training(project):
    """Start the command, and return it with its ranks once it has made some new steps."""
    before = project.steps_logged("run")
    command = project.start("run", "recipe.yaml", "run")
    wait_until(lambda: project.steps_logged("run") > before + 2 or command.poll() is not None)
    assert command.poll() is None, command.communicate()
    return command, psutil.Process(command.pid).children()


def all_gone(ranks):
    try:
        return all(not rank.is_running() or rank.status() == psutil.STATUS_ZOMBIE for rank in ranks)
    except psutil.NoSuchProcess:
        return False


def test_signals_and_kills_leave_no_trace_in_the_result(project):
    project.write(clean=uninterrupted(LONG), run=LONG).run("clean")

    for target, number in [("command", signal.SIGINT), ("rank", signal.SIGUSR1)]:
        command, ranks = start_training(project)
        if target == "command":
            ranks[0].suspend()  # so that the run cannot end in the meantime
            assert "already running" in project.run("run", status=2).stderr
            ranks[0].resume()
        (command if target == "command" else ranks[1]).send_signal(number)
        message = command.communicate(timeout=60)[1]
        assert command.returncode == 75
        assert f"saved at step {project.steps_logged('run')} of 60. Run the same command" in message

    chance = random.Random(0)
    for target in ("rank", "command"):
        command, ranks = start_training(project)
        time.sleep(chance.random() / 10)
        wait_until((project.work("run") / "checkpoints/.draft").exists)
        (command if target == "command" else ranks[0]).kill()
        message = command.communicate(timeout=60)[1]
        wait_until(lambda ranks=ranks: all_gone(ranks), seconds=60)
        assert target == "command" or (command.returncode == 1 and "rank 0 was killed by SIGKILL" in message)

    *_, newest = list_checkpoints(project.work("run")).values()
    with (newest / "exp_avg.safetensors").open("r+b") as file:
        file.seek(-9, 2)
        file.write(b"corrupt")
    assert "is damaged (exp_avg.safetensors does not match its checksum)" in project.run("run").stderr

    assert project.model_bytes("run") == project.model_bytes("clean")
    assert log_without_timing(project, "run") == log_without_timing(project, "clean")
    assert [line["step"] for line in log_without_timing(project, "run")] == list(range(1, 61))
    assert list(list_checkpoints(project.path("run"))) == [12, 24, 36, 48, 54, 57, 60]
    project("verify")


def test_muon_with_a_teacher_is_byte_identical_after_a_kill(project):
    changes = {"model": {"architecture": "modernbert", "hidden": 36}, "optimizer": {"name": "muon", "lr": 0.003}}
    stage = merged(LONG, steps=18, teacher="encoder", **changes)
    project.write(clean=uninterrupted(stage), run=stage).run("clean")
    command, ranks = start_training(project)
    wait_until(lambda: list_checkpoints(project.work("run")))
    ranks[1].kill()
    command.communicate(timeout=60)
    message = project.run("run").stderr
    assert "resuming from step" in message and "the teacher reads" not in message
    assert project.model_bytes("run") == project.model_bytes("clean")


def test_a_run_resumes_on_other_resources(project):
    project.write(run=ENCODER)
    legs = [(2, 2, 3), (1, 0, 5), (3, 3, 1)]
    for processes, stage, micro_batch in legs:
        resources = f"run.resources={{processes: {processes}, zero_stage: {stage}, micro_batch: {micro_batch}}}"
        result = project.run("--set", resources, "--stop-after", 9, status=0 if processes == 3 else 75)
        assert processes == 3 or re.search(r"whole run takes [\dms ]+ \(.* 0\.37 epochs", result.stderr)
    assert largest_difference(project.weights("run"), project.weights("encoder")) < 1e-5


def test_running_out_of_memory_halves_the_micro_batch_and_changes_nothing(project, monkeypatch):
    monkeypatch.setenv(warm.PRELUDE, SMALL_MEMORY)
    message = project.write(run=merged(ENCODER, resume_from="encoder@step15", resources={"processes": 2})).run().stderr
    assert re.findall(r"going on with a micro-batch of (\d+)", message) == ["3", "1"]
    assert largest_difference(project.weights("run"), project.weights("encoder")) < 1e-5


def test_a_time_limit_saves_and_a_full_disk_spares_what_was_saved(project, monkeypatch):
    project.write(run=ENCODER)
    assert "saved at step 1 of 20" in project.run("--set", "run.resources.time_limit=0s", status=75).stderr

    with monkeypatch.context() as patch:
        patch.setenv(warm.PRELUDE, SMALL_DISK)
        assert "free some space" in project.run(status=1).stderr
    assert [path.name for path in (project.work("run") / "checkpoints").iterdir()] == ["step1"]
    assert "resuming from step 1" in project.run().stderr
    assert project.model_bytes("run") == project.model_bytes("encoder")


@pytest.mark.parametrize("stage", [0, 3])
def test_a_run_that_diverges_stops_with_finite_checkpoints(project, stage):
    project.write(run=merged(ENCODER, optimizer={"lr": 1e15}, resources={"zero_stage": stage}))
    message = project.run(status=1).stderr
    assert "has not been finite since step 2; stopped at step 11" in message
    assert largest_difference(project.weights("run@step10"), project.weights("run@step5")) == 0
    assert all(tensor.isfinite().all() for tensor in project.weights("run@step10").values())
