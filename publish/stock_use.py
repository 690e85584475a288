"""Uses models as someone without tuitbert would. Run as a script: requests on standard input, JSON out."""

import json
import os
import sys
from contextlib import chdir
from typing import Any


def forbid(*modules: str) -> None:
    sys.modules.update(dict.fromkeys(modules, None))  # pyright: ignore  # importing them now fails


def through_pipeline(request: dict[str, Any]) -> list[Any]:
    from transformers import pipeline

    model = pipeline(request["task"], request["folder"], trust_remote_code=request["remote_code"], device="cpu")
    return [model(each, **request["options"]) for each in request["inputs"]]


def through_lines(request: dict[str, Any]) -> list[Any]:
    forbid(*request["without"])
    with chdir(request["folder"]):
        exec(request["lines"], variables := {})
    return variables["output"].tolist()


if __name__ == "__main__":
    forbid("tuitbert")
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    outputs = [(through_lines if "lines" in each else through_pipeline)(each) for each in json.load(sys.stdin)]
    json.dump(outputs, channel, default=lambda number: number.item())
    channel.flush()
    os._exit(0)
