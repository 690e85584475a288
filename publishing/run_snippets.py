"""A script that runs usage snippets where tuitbert cannot be imported. It reads and writes JSON on standard streams."""

import json
import os
import sys
from contextlib import chdir
from typing import Any


def block_imports(*modules: str) -> None:
    sys.modules.update(dict.fromkeys(modules, None))  # pyright: ignore


def run_snippet(request: dict[str, Any]) -> list[Any]:
    """Run a snippet, then repeat its last lines for each input. Return what each prints and the value of `detail`."""
    block_imports(*request["without"])
    printed, outputs = [], []
    variables = {"print": printed.append}
    with chdir(request["folder"]):
        exec(request["code"], variables)
        for lines in request["repetitions"]:
            exec(lines, variables)
            outputs.append([printed.pop(), eval(request["detail"], variables)])
    return outputs


if __name__ == "__main__":
    block_imports("tuitbert")
    # Whatever the libraries print goes to standard error, so that standard output holds only the results.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    json.dump(list(map(run_snippet, json.load(sys.stdin))), results, default=lambda array: array.tolist())
    results.flush()
    os._exit(0)
