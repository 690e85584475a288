"""A real two-node Slurm on this machine, in a network namespace of its own. Needs root."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import wait_until

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip", "shellcheck")
CONFIGURATION = """\
ClusterName=tuitbert
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,sched_min_interval=0,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=16000 Gres=gpu:2
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=17001
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=17002
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def what_is_missing():
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    return ", ".join(missing + ["root"] * (os.geteuid() != 0))


class Cluster:
    def __init__(self, folder, holder):
        self.prefix = [
            "nsenter",
            f"--net=/proc/{holder.pid}/ns/net",
            "env",
            f"SLURM_CONF={folder}/slurm.conf",
        ]

    def __call__(self, *command, check=True):
        return subprocess.run([*self.prefix, *map(str, command)], capture_output=True, text=True, check=check).stdout

    def clear(self):
        self("scancel", "--user=root")
        wait_until(lambda: not self("squeue", "--noheader"))


@contextmanager
def running_cluster():
    # Not pytest's folder: a socket's path has to be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, (Path(name) / "daemons.log").open("w") as log:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=socket.gethostname().split(".")[0]))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for number in range(2):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, Path(os.devnull).stat().st_rdev)

        # The namespace lives as long as `cat`. Slurm cannot resolve anything with only 127.0.0.1 in it.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"
        processes = [
            subprocess.Popen(["unshare", "--net", "sh", "-c", network], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        ]
        try:
            assert processes[0].stdout.readline() == b"ready\n"
            cluster = Cluster(folder, processes[0])

            def start(*command):
                processes.append(subprocess.Popen([*cluster.prefix, *command], stdout=log, stderr=log))

            files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
            start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
            wait_until((folder / "munge.socket").exists)
            start("slurmctld", "-D", "-c")
            start("slurmd", "-D", "-N", "one")
            start("slurmd", "-D", "-N", "two")
            try:
                wait_until(
                    lambda: cluster("sinfo", "-h", "-p", "main", "-o", "%D %t", check=False) == "2 idle\n", 30, 0.2
                )
            except AssertionError as error:
                error.add_note((folder / "daemons.log").read_text()[-3000:])
                raise
            yield cluster
        finally:
            for process in reversed(processes):
                process.terminate()
                process.wait()
