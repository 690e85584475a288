"""Reporting a training's settings and curves to TensorBoard, MLflow and Weights & Biases, through accelerate.

Each tracker is called from a thread of its own, so one that fails or hangs cannot hold up a step. A small file keeps
its run's id and the last step that it got, from which a resumed training goes on.
"""

import json
import math
import os
import re
import shutil
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, Self

from accelerate import PartialState
from accelerate.tracking import MLflowTracker, TensorBoardTracker, WandBTracker

from .errors import Stopped
from .files import json_digest, read_json, write_json
from .progress import warn
from .settings import StageSettings, TrainingResources, flattened
from .stage import Context, Metrics

PROJECT, TENSORBOARD = "tuitbert", "tensorboard"
RETRY_SECONDS = 60
CLOSING_SECONDS = 60  # the longest that the end of a training waits for its trackers
# The libraries read these as they are imported.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}

Status = Literal["FINISHED", "KILLED", "FAILED"]  # as MLflow names them


class TensorBoard(TensorBoardTracker):
    library, is_buffered, run_id = "torch.utils.tensorboard", False, None
    main_process_only = False  # only rank 0 has trackers anyway

    def __init__(self, run: "TrackedRun", saved: Metrics) -> None:
        # Without a record of what the folder holds, every step is sent again and replaces that.
        super().__init__(run.part, run.context.work / TENSORBOARD, purge_step=None if saved else 0)
        self.by_tokens: TensorBoardTracker | None = None

    def log(self, values: dict, step: int | None = None, **options: Any) -> None:
        super().log(values, step)
        if "tokens" in values:  # TensorBoard has one x axis, so the curves against tokens are a run of their own
            if not self.by_tokens:
                self.by_tokens = TensorBoardTracker("by-tokens", self.logging_dir, **self.init_kwargs)
                self.by_tokens.main_process_only = False
                self.by_tokens.start()
            self.by_tokens.log(values, int(values["tokens"]))

    def end(self, status: Status) -> None:
        for each in filter(None, [self, self.by_tokens]):
            each.finish()


class MLflow(MLflowTracker):
    library, is_buffered = "mlflow", False
    main_process_only = False

    def __init__(self, run: "TrackedRun", saved: Metrics) -> None:
        import mlflow

        if not mlflow.is_tracking_uri_set():
            mlflow.set_tracking_uri(_sqlite_store(run.local_folder / "mlflow.db"))
        super().__init__(PROJECT, run_id=saved.get("id"), run_name=run.name)

    def start(self) -> None:
        super().start()
        self.run_id = self.active_run.info.run_id

    def end(self, status: Status) -> None:
        import mlflow

        mlflow.end_run(status)


def _sqlite_store(path: Path) -> str:
    """Return the URI of an MLflow store. It is created atomically, since the tasks of a job array start together."""
    from mlflow import MlflowClient

    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.db")
        try:
            MlflowClient(f"sqlite:///{draft}").search_experiments()
            draft.chmod(path.parent.stat().st_mode & 0o666)  # SQLite would keep the rest of a group from writing
            with suppress(FileExistsError):
                path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)
    return f"sqlite:///{path}"


class WandB(WandBTracker):
    library, is_buffered = "wandb", True  # it loses the last steps if it is killed, so they count only once it ends

    def __init__(self, run: "TrackedRun", saved: Metrics) -> None:
        self.run_id = saved.get("id") or uuid.uuid4().hex[:12]
        (folder := Path(os.environ.get("WANDB_DIR") or run.local_folder)).mkdir(parents=True, exist_ok=True)
        super().__init__(
            os.environ.get("WANDB_PROJECT") or PROJECT,
            id=self.run_id,
            resume="allow",
            name=run.name,
            group=run.context.name,
            config=run.config,  # each attempt has a folder of its own, which may be synced alone
            dir=folder,
            mode="offline",
            # Its system monitor would record the user and the hardware, and can ask a cloud's metadata service.
            settings={"x_disable_stats": True, "x_disable_machine_info": True, "console": "off", "silent": True},
        )

    def log(self, values: dict, step: int | None = None, **options: Any) -> None:
        super().log(values, step, commit=True)

    def end(self, status: Status) -> None:
        import wandb

        self.run.finish(exit_code=int(status == "FAILED"))
        wandb.teardown()  # a worker runs no exit handlers, so the library's own process is ended here


TRACKERS = {TENSORBOARD: TensorBoard, "mlflow": MLflow, "wandb": WandB}
_given_up: set[str] = set()  # a stage may train dozens of models, and must not wait for each in vain


class TrackedRun:
    """One model's training, as a run in each of the stage's trackers. On ranks other than 0 it does nothing."""

    def __init__(
        self, settings: StageSettings, context: Context, folder: Path, history: Iterable[Metrics] = ()
    ) -> None:
        """`folder` is the training's part of the work folder, and `history` has the lines of its earlier attempts."""
        assert isinstance(settings.resources, TrainingResources)
        self.context, self.folder, self.local_folder = context, folder, context.trackers or context.work
        self.part = "/".join(folder.relative_to(context.work).parts)
        self.name = f"{context.name}/{self.part}".rstrip("/")
        self.config = _hyperparameters(settings, context)
        self.lines, self.ended = list(history), threading.Event()
        self.status: Status | None = None
        self._trackers = dict.fromkeys(settings.resources.trackers if context.is_main_process else [])
        self._reporters: list[Reporter] = []

    def __enter__(self) -> Self:
        for name in [each for each in self._trackers if each not in _given_up]:
            try:
                os.environ.update(OFFLINE)
                PartialState(cpu=True)  # accelerate's trackers need one to exist, whatever its device
                import_module(TRACKERS[name].library)  # not in its thread, since concurrent imports can deadlock
            except Exception as error:
                _given_up.add(name)
                remedy = f" Install tuitbert[{name}]." if isinstance(error, ImportError) and name != TENSORBOARD else ""
                warn(f"{self.name}: training goes on without the tracker {name} ({error}).{remedy}")
            else:
                self._reporters.append(Reporter(name, self))
        return self

    def log(self, line: Metrics) -> None:
        """Report the numbers of a line at its `step`, or without one after the last."""
        if self._reporters:
            self.lines.append(line)
        for reporter in self._reporters:
            reporter.wake.set()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.status = "KILLED" if isinstance(error, Stopped) else "FAILED" if error else "FINISHED"
        self.ended.set()
        deadline = time.monotonic() + CLOSING_SECONDS
        for reporter in self._reporters:
            reporter.wake.set()
        for reporter in self._reporters:
            reporter.join(max(0, deadline - time.monotonic()))
            if reporter.is_alive():
                _given_up.add(reporter.name)
                warn(f"{self.name}: the tracker {reporter.name} does not answer, and may lack the last steps.")


class Reporter(threading.Thread):
    """Passes a run's lines on to one tracker. After a failure it tries again later, from where it was."""

    def __init__(self, name: str, run: TrackedRun) -> None:
        super().__init__(name=name, daemon=True)
        self.tracked, self.tracker, self.next_line, self.has_warned = run, None, 0, False
        # Another MLflow store does not know the run, so it gets a new one with all the steps.
        server = os.environ.get("MLFLOW_TRACKING_URI", "") if name == "mlflow" else ""
        is_local = server in ("", f"sqlite:///{run.local_folder / 'mlflow.db'}")
        self.file = run.folder / f".{name}{'' if is_local else '-' + json_digest(server)[:8]}.json"
        self.saved: Metrics = {}
        with suppress(OSError, ValueError):
            self.saved = read_json(self.file)
        self.wake = threading.Event()
        self.wake.set()
        self.start()

    def run(self) -> None:
        status = None
        while not status:
            self.wake.wait()
            self.wake.clear()
            status = self.tracked.status
            try:
                self._catch_up()
            except Exception as error:
                self._warn_once(error)
                self.tracked.ended.wait(RETRY_SECONDS)
        try:
            if self.tracker:
                self.tracker.end(status)
                write_json(self.file, self.saved)
        except Exception as error:
            self._warn_once(error)

    def _catch_up(self) -> None:
        if not self.tracker:
            tracker = TRACKERS[self.name](self.tracked, self.saved)
            tracker.start()
            self.tracker = tracker
        if not self.saved:
            self.tracker.store_init_configuration(self.tracked.config)
            self.saved = {"id": self.tracker.run_id, "step": 0}
            write_json(self.file, self.saved)
        for line in self.tracked.lines[self.next_line :]:
            # The steps since the last checkpoint are repeated after a crash, and are not sent twice.
            if (step := line.get("step", self.saved["step"] + 1)) > self.saved["step"]:
                self.tracker.log(_scalars(line), step)
                self.saved["step"] = step
                if not self.tracker.is_buffered:
                    write_json(self.file, self.saved)
            self.next_line += 1

    def _warn_once(self, error: Exception) -> None:
        if not self.has_warned:
            self.has_warned, reason = True, re.sub(r"://[^/@\s]+@", "://", str(error)).partition("\n")[0][:300]
            warn(f"{self.tracked.name}: the tracker {self.name} failed, and training goes on ({reason}).")


def export_tensorboard(context: Context) -> None:
    """Copy the events of all the stage's trainings to its output."""
    if (context.work / TENSORBOARD).is_dir():
        shutil.copytree(context.work / TENSORBOARD, context.output / TENSORBOARD, copy_function=shutil.copyfile)


def _hyperparameters(settings: StageSettings, context: Context) -> dict[str, Any]:
    """Return the settings that decide the result, as flat scalars, with each input's name in place of its path."""

    def named(value: Any) -> Any:
        if isinstance(value, list):
            return json.dumps(list(map(named, value)), ensure_ascii=False)
        return context.input_names.get(value, value) if isinstance(value, str) else value

    values = flattened(settings.model_dump(mode="json", exclude={"resources"}))
    shown = {_metric_name(key): named(value) for key, value in values if value not in (None, [])}
    return shown | {"fingerprint": context.work.name}


def _scalars(line: Metrics) -> dict[str, float]:
    numbers = {key: value for key, value in line.items() if isinstance(value, int | float) and key != "step"}
    return {_metric_name(key): float(value) for key, value in numbers.items() if math.isfinite(value)}


def _metric_name(name: str) -> str:
    """Replace the characters that MLflow refuses, which the name of a label or a variant may have."""
    return re.sub(r"[^\w./ -]", "_", name)
