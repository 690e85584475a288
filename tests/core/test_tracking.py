"""Trackers, with TensorBoard's events, MLflow's SQLite store and W&B's offline files."""

import json
import os
import shutil
import struct
import sys
import threading
from collections import defaultdict

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support import CLASSIFIER, ENCODER, context_in, in_this_process, json_lines, merged, run_recipe, wait_until
from tuitbert import Stopped
from tuitbert.core import tracking
from tuitbert.pretrain.settings import PretrainSettings

ALL = {"trackers": ["tensorboard", "mlflow", "wandb"]}


@pytest.fixture(autouse=True)
def as_in_a_new_worker(monkeypatch):
    monkeypatch.setattr(tracking, "_given_up", set())
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)


def events(folder, name):
    return [(point.step, point.value) for point in EventAccumulator(str(folder)).Reload().Scalars(name)]


def wandb_records(path):
    """Read an offline run, which is a LevelDB log: a header, and then blocks of 32 KiB that records may straddle."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = path.read_bytes(), 7, b""
    while at < len(data):
        if -at % 32768 < 7:
            at += -at % 32768
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def wandb_runs(folder):
    """Return, for each run's name, the id of each attempt, its settings and its logged lines."""
    runs = defaultdict(lambda: {"ids": [], "lines": []})
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime):
        records = list(wandb_records(path))
        assert not any(each.HasField("environment") and each.environment.host for each in records)
        [start] = [each.run for each in records if each.HasField("run")]
        run = runs[start.display_name]
        run["ids"].append(start.run_id)
        run["config"] = {each.key: json.loads(each.value_json) for each in start.config.update}
        for items in (each.history.item for each in records if each.HasField("history")):
            run["lines"].append({each.key or each.nested_key[0]: json.loads(each.value_json) for each in items})
    return runs


def test_every_tracker_gets_each_step_once_in_one_run_across_a_crash(project):
    encoder = merged(ENCODER, steps=4, resources=ALL | {"checkpoint_every": 1})
    project.write(watched=encoder, tuned=merged(CLASSIFIER, encoder="watched", epochs=1, seeds=2, resources=ALL))
    for _ in range(2):
        with pytest.raises(Stopped):
            run_recipe(project, lambda job, *_: in_this_process(job, signalled=True))
    shutil.rmtree(project.work("watched") / "checkpoints/step2")  # as if it had crashed before saving
    run_recipe(project)
    log = json_lines((project.path("watched") / "log.jsonl").read_text())
    curve = [(line["step"], pytest.approx(line["loss"])) for line in log]
    score = project.metrics("tuned")["dev"]["all"]["macro_f1"]
    seeds = ["trial-1-seed-0", "trial-1-seed-1"]
    assert len(curve) == 4

    assert events(project.path("watched") / "tensorboard", "loss") == curve
    by_tokens = events(project.path("watched") / "tensorboard/by-tokens", "loss")
    assert [tokens for tokens, _ in by_tokens] == [line["tokens"] for line in log]
    [settings] = project.path("watched").glob("tensorboard/*/hparams.yml")
    assert "data: tokens@v1" in settings.read_text()
    dev_scores = [events(project.path("tuned") / "tensorboard" / seed, "dev_score")[0][1] for seed in seeds]
    assert max(dev_scores) == pytest.approx(score)

    from mlflow import MlflowClient, set_tracking_uri

    set_tracking_uri(None)
    client = MlflowClient(f"sqlite:///{project.store.root}/.trackers/mlflow.db")
    found = client.search_runs([client.get_experiment_by_name("tuitbert").experiment_id])
    assert sorted(run.info.run_name for run in found) == ["tuned", *(f"tuned/{seed}" for seed in seeds), "watched"]
    runs = {run.info.run_name: run for run in found}
    assert [(each.step, each.value) for each in client.get_metric_history(runs["watched"].info.run_id, "loss")] == curve
    assert {run.info.status for run in found} == {"FINISHED"}
    assert runs["watched"].data.params["optimizer.lr"] == "0.01"
    assert [runs[f"tuned/{seed}"].data.params["seed"] for seed in seeds] == ["0", "1"]
    assert runs["tuned"].data.metrics["dev/all/macro_f1"] == score

    runs = wandb_runs(project.store.root / ".trackers")
    assert runs["watched"]["ids"] == runs["watched"]["ids"][:1] * 3
    assert [(line["_step"], line["loss"]) for line in runs["watched"]["lines"]] == curve
    assert runs["tuned"]["config"]["encoder"] == "watched@v1"
    assert runs["tuned"]["lines"][0]["dev/all/macro_f1"] == score


def test_a_buffered_tracker_gets_the_steps_of_a_killed_attempt_again(tmp_path, monkeypatch):
    sent, context, lines = [], context_in(tmp_path), [{"step": 1}, {"step": 2}]
    monkeypatch.setattr(tracking.TensorBoard, "is_buffered", True)
    monkeypatch.setattr(tracking.TensorBoard, "log", lambda _, __, step: sent.append(step))
    with tracked_run(context, "tensorboard", history=lines[:1]):
        wait_until(lambda: sent)
        at_the_kill = (tmp_path / ".tensorboard.json").read_text()
    (tmp_path / ".tensorboard.json").write_text(at_the_kill)
    for _ in range(2):
        with tracked_run(context, "tensorboard", history=lines):
            pass
    assert sent == [1, 1, 2]


def tracked_run(context, *trackers, history=()):
    settings = PretrainSettings(data="tokens", steps=3, resources={"trackers": trackers})
    return tracking.TrackedRun(settings, context, context.work, history)


def test_a_tracker_that_failed_or_came_late_gets_the_steps_that_it_missed(tmp_path, monkeypatch, capsys):
    failures, log = [], tracking.TensorBoard.log

    def flaky(self, values, step):
        if step == 2 and len(failures) < 2:
            failures.append(step)
            raise OSError("no answer from https://ana:secret@server")
        log(self, values, step)

    monkeypatch.setattr(tracking.TensorBoard, "log", flaky)
    monkeypatch.setattr(tracking, "RETRY_SECONDS", 0)
    with tracked_run(context_in(tmp_path), "tensorboard", history=[{"step": 1, "loss": 3.0}]) as run:
        run.log({"step": 2, "loss": 2.0, "grad_norm": None})
        wait_until(lambda: failures)
        run.log({"step": 3, "loss": 1.0})
        wait_until(lambda: len(failures) == 2)
    assert events(tmp_path / "tensorboard", "loss") == [(1, 3), (2, 2), (3, 1)]
    [warning] = capsys.readouterr().err.splitlines()
    assert "tensorboard failed, and training goes on (no answer from https://server)" in warning


def test_a_tracker_that_is_missing_or_hangs_is_given_up_once(tmp_path, monkeypatch, capsys):
    released, context = threading.Event(), context_in(tmp_path)
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setattr(tracking.TensorBoard, "log", lambda *_: released.wait())
    monkeypatch.setattr(tracking, "CLOSING_SECONDS", 0.01)
    for _ in range(2):
        with tracked_run(context, "wandb", "tensorboard") as run:
            run.log({"step": 1, "loss": 1.0})
    missing, hanging = capsys.readouterr().err.splitlines()
    released.set()
    assert "Install tuitbert[wandb]" in missing
    assert "tensorboard does not answer" in hanging
