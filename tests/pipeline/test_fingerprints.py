"""Golden values. If one changes by accident, an upgrade orphans users' runs or reuses the wrong result."""

import json
from pathlib import Path

import pytest

from tuitbert.core.files import digest
from tuitbert.pipeline.inputs import Source
from tuitbert.pipeline.kinds import KINDS
from tuitbert.pipeline.plan import Task
from tuitbert.pipeline.recipe import Stage

GOLDEN = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


def task_of(kind, settings):
    source = Source("input", Path("anywhere"), {"content": digest("input")})
    return Task(Stage("stage", kind, KINDS[kind].settings(**settings)), {("input",): [source]}, waiting=[])


@pytest.mark.parametrize("kind", KINDS)
def test_recorded_settings_keep_their_fingerprint(kind):
    # Every setting is spelt out in the file, so a changed default shows here and an added one does not.
    assert task_of(kind, GOLDEN[kind]["settings"]).fingerprint == GOLDEN[kind]["fingerprint"]
