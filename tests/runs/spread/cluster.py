"""A private Slurm of one node, on this machine's loopback address."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.runs.spread.helpers import wait_for

ARRAY_SIZE = 3

_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
MaxArraySize={array_size}
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@contextmanager
def private_cluster():
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=path)]:
        pytest.skip(f"needs {', '.join(missing)}; on Debian, run: apt-get install slurm-wlm munge")
    host = socket.gethostname()
    # The daemons listen on the address of the machine's name.
    if not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        pytest.skip(f"{host} is not a loopback address, so the cluster would not be private")
    with TemporaryDirectory(prefix="slurm-") as folder, pytest.MonkeyPatch.context() as patch, ExitStack() as daemons:
        facts = {"host": host.partition(".")[0], "user": getpass.getuser(), "ports": _free_ports()}
        Path(folder, "slurm.conf").write_text(_CONFIG.format(folder=folder, array_size=ARRAY_SIZE, **facts))
        Path(folder, "key").write_bytes(os.urandom(128))
        Path(folder, "key").chmod(0o600)
        patch.setenv("PATH", path)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")

        def start(*command):
            daemon = daemons.enter_context(subprocess.Popen(command))
            daemons.callback(daemon.terminate)

        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{option}={folder}/{name}" for option, name in files.items()))
        wait_for(Path(folder, "munge").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: ask("sinfo", "-h", "-o", "%T") == ["idle"], 60)
        try:
            yield
        finally:
            ask("scancel", "--me")
            wait_for(lambda: not ask("squeue", "-h"), 60)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]
