"""Runs a function in network, process and mount namespaces of its own.

Its load then reaches nothing else, and its processes and files end with it.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from .processes import FAILURES, Failure, settle, shell

FOLDER = Path("/run")  # a tmpfs that only those namespaces see
T = TypeVar("T")


def isolated(function: Callable[[], T], seconds: float = 900) -> T:
    """The function and its result must be fit for pickle."""
    command = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--pid", "--mount-proc",
               "--kill-child", *["--map-root-user"] * (os.geteuid() != 0)]
    with tempfile.TemporaryFile() as result:
        command += [sys.executable, "-m", "rig.isolation", str(result.fileno())]
        if subprocess.run(command, input=pickle.dumps(function), pass_fds=[result.fileno()],
                          timeout=seconds, start_new_session=True, check=False).returncode:
            raise Failure("see the message above")
        result.seek(0)
        return cast(T, pickle.load(result))


def add_host(name: str) -> str:
    """Makes a further network namespace. Returns the command that runs another there."""
    enter = f"nsenter --net=/run/netns/{name}"
    shell(f"ip netns add {name}", f"{enter} ip link set lo up")
    return enter


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("this is only for the namespaces that `isolated` makes")
    shell(f"mount -t tmpfs bench {FOLDER}", "ip link set lo up")
    tempfile.tempdir = os.environ["RUNTIME_DIRECTORY"] = str(FOLDER)
    settle()
    try:
        with open(int(sys.argv[1]), "wb") as file:
            pickle.dump(pickle.load(sys.stdin.buffer)(), file)
    except FAILURES as failure:
        sys.exit(f"failed: {failure}")
