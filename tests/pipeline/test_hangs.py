import os
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support import ENCODER, merged
from tuitbert.core.errors import Failure
from tuitbert.pipeline.run import hangs
from tuitbert.pipeline.run.hangs import LONG_LIMIT_SECONDS, Heartbeat, Watchdog

WAITING = Heartbeat(beats=7, watched=True, stepping=True, waiting=True, place="all_reduce")
BUSY = replace(WAITING, waiting=False, place="read")


def test_a_rank_stuck_on_its_disk_is_named_and_the_run_goes_on_afterwards(project):
    project.write(run=merged(ENCODER, steps=4, resources={"processes": 2}))
    project.run("--stop-after", 1, status=75)
    progress = project.work("run") / "progress.json"
    progress.unlink()
    os.mkfifo(progress)  # only rank 0 writes here, and nothing reads
    message = project.run("--set", "run.resources.hang_limit=2s", status=1).stderr
    assert re.search(r"run: rank 0 on \S+ hangs in \w+ \(core/files.py:\d+\), and nothing has moved for 2s", message)
    progress.unlink()
    assert "resuming from step 1" in project.run().stderr


def watched_for(seconds, heartbeats, folder, monkeypatch, pause=5):
    """Each rank has its own watchdog, as under Slurm. A heartbeat is a function of the time, and None is silence."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(hangs, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setenv("SLURMD_NODENAME", "node")
    watchdogs = [Watchdog(60, len(heartbeats), folder) for _ in heartbeats]
    for clock.now in range(0, seconds, pause):
        for rank, watchdog in enumerate(watchdogs):
            if heartbeat := heartbeats[rank](clock.now):
                watchdog.receive(rank, heartbeat)
            try:
                watchdog.check()
            except Failure as verdict:
                return clock.now, str(verdict)
    return None


def always(heartbeat):
    return lambda _: heartbeat


@pytest.mark.parametrize(
    ("second", "finding"),
    [
        (always(BUSY), "rank 1 on node hangs in read, and"),
        (always(replace(WAITING, beats=6)), "rank 1 on node hangs in all_reduce, and"),
        (always(replace(WAITING, place="save")), "rank 1 on node hangs in save, and"),
        (lambda now: None if now else WAITING, "rank 1 on node hangs and is silent, and"),
        (always(None), "rank 1 hangs or is lost"),
        (always(WAITING), "all 3 ranks hang in all_reduce"),
    ],
)
def test_the_rank_that_the_others_wait_for_is_named(tmp_path, monkeypatch, second, finding):
    when, verdict = watched_for(600, [always(WAITING), second, always(WAITING)], tmp_path, monkeypatch)
    assert when == 60
    assert verdict.startswith(finding)


def test_slow_steps_other_work_and_a_suspension_are_no_hang(tmp_path, monkeypatch):
    assert not watched_for(600, [lambda now: replace(BUSY, beats=now // 55)], tmp_path, monkeypatch)
    assert not watched_for(4000, [always(Heartbeat())], tmp_path, monkeypatch)
    assert not watched_for(4000, [always(BUSY)], tmp_path, monkeypatch, pause=3000)


def test_ranks_that_never_meet_get_longer(tmp_path, monkeypatch):
    meeting = replace(WAITING, stepping=False)
    when, verdict = watched_for(4000, [always(meeting), always(Heartbeat())], tmp_path, monkeypatch)
    assert when == LONG_LIMIT_SECONDS
    assert verdict.startswith("rank 1 hangs or is lost")
