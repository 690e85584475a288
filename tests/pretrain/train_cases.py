"""One rank that trains several configurations in turn, so that a test pays for start-up once."""

import json
import sys
from pathlib import Path

from tuitbert.core.ranks import joined
from tuitbert.core.stage import Context
from tuitbert.pretrain.loop import Pretraining
from tuitbert.pretrain.settings import PretrainResources, PretrainSettings

folder, rank, ranks = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
place = {"rank": rank, "ranks": ranks, "rendezvous": f"file://{folder}/rendezvous"}
cases = json.loads((folder / "cases.json").read_text())
resources = PretrainResources(**next(iter(cases.values()))["resources"])
with joined(Context("cases", folder, folder, **place), resources) as hardware:
    for name, values in cases.items():
        context = Context(name, folder / name, folder / name / "output", **place)
        context.output.mkdir(parents=True, exist_ok=True)
        Pretraining(PretrainSettings(**values), context, hardware).train()
