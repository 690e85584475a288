"""Trains several configurations in turn on real ranks, which are forked after the imports to pay for those once."""

import json
import multiprocessing
import sys
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path

from torch.nn import functional as F

from tuitbert.core.distributed import init_distributed
from tuitbert.core.stage import Context
from tuitbert.pretrain.settings import PretrainResources, PretrainSettings
from tuitbert.pretrain.stage import train


def run_rank(rank):
    place = {"rank": rank, "ranks": ranks, "rendezvous": f"file://{folder}/rendezvous"}
    cases = json.loads((folder / "cases.json").read_text())
    resources = PretrainResources(**next(iter(cases.values()))["resources"])
    linear = F.linear
    with init_distributed(Context("cases", folder, folder, **place), resources) as hardware:
        for name, values in cases.items():
            context = Context(name, folder / name, folder / name / "output", **place)
            context.output.mkdir(parents=True, exist_ok=True)
            settings = PretrainSettings(**values)
            train(settings, context, replace(hardware, precision=settings.resources.precision or "fp32"))
            F.linear = linear  # ZeRO stage 3 leaves a slower one behind


folder, ranks = Path(sys.argv[1]), int(sys.argv[2])
sys.path.append(str(folder))  # for plug-ins
running = [multiprocessing.get_context("fork").Process(target=run_rank, args=[r], daemon=True) for r in range(ranks)]
for process in running:
    process.start()
while running:
    wait([process.sentinel for process in running])
    if any(process.exitcode for process in running):
        sys.exit(1)
    running = [process for process in running if process.exitcode != 0]
