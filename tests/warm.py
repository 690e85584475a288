"""Starting `python -m tuitbert…` without the ten seconds that importing torch and transformers takes.

One interpreter does the imports and then forks for each command, and a command forks for each of its workers. They
are real processes, with their own pipes, signals and exit statuses. Run as a script, this is that interpreter.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import cache

MODULE = [sys.executable, "-P", "-m"]
PRELUDE = "TEST_PRELUDE"  # code that each fork runs first, with which a test makes a device fail
PR_SET_CHILD_SUBREAPER = 36
# What the libraries would import only once they are used. DeepSpeed's Muon brings in all of torch's compiler.
LATE_IMPORTS = (
    *("deepspeed.runtime.zero.muon.muon_optimizer", "deepspeed.runtime.zero.stage3", "deepspeed.moe.ep_experts"),
    *("transformers.models.bert.modeling_bert", "transformers.models.modernbert.modeling_modernbert"),
    *("datasets", "torch.utils.tensorboard", "tuitbert.finetune.classify.methods.encoder"),
)


class Process(subprocess.Popen):
    """All of Popen but its exec. `fork` takes a request and the three standard streams, and returns a child's id."""

    def __init__(self, fork, *arguments, **options):
        self.fork = fork
        super().__init__(*arguments, **options)

    def _execute_child(self, command, _program, _before, _close, _keep, folder, environment, *rest):
        pipes = rest[3:9]
        streams = [own if pipes[at] < 0 else pipes[at] for own, at in enumerate((0, 3, 5))]
        request = [list(map(str, command[len(MODULE) :])), str(folder or "."), dict(environment or os.environ)]
        self.pid, self._child_created = self.fork(request, streams), True
        self._close_pipe_fds(*pipes)


@cache
def interpreter(python_path=None):
    """The `fork` of a warm interpreter, which ends with this process."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # so that the commands, once orphaned, are our own children
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    environment = os.environ | ({"PYTHONPATH": python_path} if python_path else {})
    with theirs:
        subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=environment)

    def fork(request, streams):
        socket.send_fds(ours, [json.dumps(request).encode()], streams)
        return int(ours.recv(32))

    return fork


def import_everything():
    from tuitbert.core.stage import WORKER_ENVIRONMENT
    from tuitbert.pipeline.kinds import KINDS

    os.environ.update(WORKER_ENVIRONMENT, DS_ACCELERATOR="cpu")
    for module in (*LATE_IMPORTS, "tuitbert.pipeline.cli", *(f"tuitbert.{kind.module}" for kind in KINDS.values())):
        importlib.import_module(module)
    # Its first call compiles a thousand patterns.
    importlib.import_module("transformers.conversion_mapping").get_checkpoint_conversion_mapping("bert")
    dict(sys.modules["tuitbert.pipeline.cli"].Commands())


def serve():
    from tuitbert.pipeline.run import launch

    gc.disable()  # collecting would take a fifth of the imports' time
    import_everything()
    gc.freeze()
    gc.enable()
    launch.Popen = lambda *arguments, **options: Process(fork_here, *arguments, **options)
    channel = socket.socket(fileno=os.dup(0))
    while (message := socket.recv_fds(channel, 1 << 20, 3))[0]:
        reading, writing = os.pipe()
        if not (middle := os.fork()):
            os.write(writing, b"%d" % fork_here(json.loads(message[0]), message[1]))
            os._exit(0)
        os.waitpid(middle, 0)
        channel.send(os.read(reading, 32))
        for descriptor in (reading, writing, *message[1]):
            os.close(descriptor)


def fork_here(request, streams):
    if child := os.fork():
        return child
    status = 1
    try:
        sys.argv, folder, environment = request
        for own, given in enumerate(streams):
            os.dup2(given, own)
        os.closerange(3, 1024)
        sys.stdin, sys.stdout, sys.stderr = (os.fdopen(at, mode, closefd=False) for at, mode in enumerate("rww"))
        sys.stderr.reconfigure(line_buffering=True, errors="backslashreplace")
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.modules.pop(sys.argv[0] if "." in sys.argv[0] else None, None)
        if PRELUDE in environment:
            exec(environment[PRELUDE], {})
        if sys.argv[0].endswith(".py"):
            runpy.run_path(sys.argv[0], run_name="__main__")
        else:
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    import_everything() if "--import-only" in sys.argv else serve()
