"""One task of a stage's job array. It only adds to the work folder."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...core.files import write_json
from ...core.locks import locked
from ...core.progress import clock, say
from ...core.settings import Resources
from ...slurm.script import DONE
from ..run.launch import StopRequests, launch, on_this_machine
from ..run.runner import job_for, open_record, require_intact_inputs
from ..store.store import Work
from .attempts import decide, stalls_of
from .jobs import Job


class Part:
    def __init__(self, folder: Path) -> None:
        self.folder, self.job, self.number = folder, Job(folder.parents[1]), int(folder.name)
        self.name = f"{self.job.stage}, part {self.number}"
        self.began = time.time()
        self.work: Work | None = None

    def attempt(self, stop: StopRequests) -> None:
        decision = decide(self.job, leads=self.number == 0)
        if not decision.reuse:
            self.work = work = self.job.store.work(self.job.stage, decision.build.fingerprint)
            with locked(work.lock_file, self.number), on_this_machine(Resources()) as one_rank:
                require_intact_inputs(decision.build, self.job.store)
                work.folder.mkdir(exist_ok=True)
                open_record(decision.build, work)  # from now on `gc` keeps the inputs
                say(f"{self.name}: running")
                order = job_for(decision.build, work) | {"part": [self.number, len(self.job.parts)]}
                placement = replace(one_rank, stalls=stalls_of(self.folder), needs_gpu=self.job.needs_gpu)
                launch(order, placement, stop, heartbeat=lambda: None)
        write_json(self.folder / DONE, {})
        say(f"{self.name}: done in {clock(time.time() - self.began)}")

    def advanced(self) -> bool:
        """Whether anything was saved. Which files are this part's is known only to the stage."""
        if self.work is None:
            return False
        for path in self.work.folder.rglob("*"):
            with suppress(FileNotFoundError):  # the other parts are still at work
                if path.is_file() and path != self.work.record_file and path.stat().st_mtime > self.began:
                    return True
        return False
