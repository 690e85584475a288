"""Running the checks on every rank.

A failure may leave a GPU unusable and the ranks out of step, so it ends the process. The next attempt notes it against
the first check that has no finding, and goes on with the rest.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pkgutil import resolve_name

from torch.nn import functional as F

from ...core.distributed import all_reduce_sum, barrier, broadcast, init_distributed
from ...core.errors import Stopped
from ...core.files import read_json, write_json
from ...core.progress import say
from ...core.stage import Context, Metrics
from . import CHECKS, OUTCOME, STARTED, CheckupSettings

FINDINGS = "findings.json"
# The ranks that had no fault of their own end with one of these.
LOST_PEER = re.compile(r"Connection (closed|reset)|Broken pipe|Another rank")


def run(settings: CheckupSettings, context: Context) -> Metrics:
    """Return whether each check passed, and its finding."""
    with init_distributed(context, settings.resources) as hardware:
        findings = broadcast(_findings_so_far(settings, context) if context.is_main_process else {})
        (context.work / STARTED.format(settings.attempt, context.rank)).touch()
        for name in settings.checks[len(findings) :]:
            if context.is_main_process:
                write_json(context.work / FINDINGS, findings)
            if all_reduce_sum([context.should_stop])[0]:
                raise Stopped("stopped.")
            context.beats, context.steps_done = context.beats + 1, 1  # which has the watchdog time each check
            check = CHECKS[name]
            with _leaving_no_trace():
                finding = resolve_name(f"tuitbert.{check.function}")(replace(context), hardware, **check.arguments)
            barrier()
            findings[name] = True, finding
            if context.is_main_process:
                say(f"{context.name}: {name}: {finding}")
    return findings


def _findings_so_far(settings: CheckupSettings, context: Context) -> Metrics:
    if not settings.attempt:
        return {}
    findings = read_json(context.work / FINDINGS)
    outcomes = map(read_json, sorted(context.work.glob(OUTCOME.format(settings.attempt - 1, "*"))))
    message = min(outcomes, key=lambda each: bool(LOST_PEER.search(each)))
    say(f"{context.name}: {(name := settings.checks[len(findings)])} failed: {message}")
    # A traceback ends with the exception, whose own text may go on for several lines.
    cause = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", message, re.MULTILINE) or message.splitlines()[:1]
    return findings | {name: (False, cause[-1])}


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """A stage has its process to itself. DeepSpeed replaces `F.linear`, and sets variables that mislead accelerate."""
    environment, linear = dict(os.environ), F.linear
    yield
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    F.linear = linear
