"""Runs cards' code as someone without tuitbert would. Run as a script: requests on standard input, JSON out."""

import json
import os
import sys
from contextlib import chdir
from typing import Any


def forbid(*modules: str) -> None:
    sys.modules.update(dict.fromkeys(modules, None))  # pyright: ignore  # importing them now fails


def outputs_of(request: dict[str, Any]) -> list[Any]:
    """After the code itself: for each repetition of its last lines, what they print and the value of `detail`."""
    forbid(*request["without"])
    printed, outputs = [], []
    variables = {"print": printed.append}
    with chdir(request["folder"]):
        exec(request["code"], variables)
        for lines in request["repetitions"]:
            exec(lines, variables)
            outputs.append([printed.pop(), eval(request["detail"], variables)])
    return outputs


if __name__ == "__main__":
    forbid("tuitbert")
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    json.dump(list(map(outputs_of, json.load(sys.stdin))), channel, default=lambda array: array.tolist())
    channel.flush()
    os._exit(0)
