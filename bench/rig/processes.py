"""Starts programs on given cores, reads what they use, and stops them."""

import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release"
Cores = int | str  # one core, or a list as taskset takes it
Program = tuple[str, str]  # a command line and a configuration file, with {placeholders}
Process = subprocess.Popen[bytes]


class Failure(Exception):
    """A measurement that cannot be trusted."""


FAILURES = (Failure, HTTPException, OSError, subprocess.SubprocessError)


def settle(core: int | None = None) -> None:
    """Get this process ready to run benchmarks, on the core of the load."""
    os.environ["PATH"] = f"{os.environ['PATH']}:/usr/sbin:{RELEASE}"
    if core is not None:
        os.sched_setaffinity(0, {core})
    resource.setrlimit(resource.RLIMIT_NOFILE, (16384, 16384))
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up as for Ctrl-C
        signal.signal(number, signal.default_int_handler)


@contextmanager
def serve(program: Program, port: int, core: Cores,
          values: dict[str, str], host: str = HOST) -> Iterator[int]:
    """Fill in a program's placeholders, start it, and yield its pid once it listens."""
    config = Path(values["dir"], values["role"] + ".conf")
    values = values | {"config": str(config)}

    def fill(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), text)

    config.write_text(fill(program[1]))
    log = config.with_suffix(".log")
    with spawn([fill(word) for word in shlex.split(program[0])], core, log) as process:
        deadline = time.monotonic() + 15
        while True:
            with suppress(ConnectionRefusedError), socket.create_connection((host, port), 5):
                break
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{values['role']} did not start: {log.read_text()[-1000:]}")
            time.sleep(0.02)
        yield process.pid


@contextmanager
def spawn(argv: list[str], core: Cores, log: Path,
          stdin: int = subprocess.DEVNULL) -> Iterator[Process]:
    """Run a command in a new process group on one core; kill only that group. It stays in this
    session, as the scheduler's priorities count only within one."""
    with log.open("wb") as out:
        process = subprocess.Popen(
            ["taskset", "-c", str(core), *argv], process_group=0,
            stdin=stdin, stdout=out, stderr=out,
            env=os.environ | {"OPENSSL_CONF": str(log.with_name("openssl.cnf"))})
    try:
        yield process
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(1)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def idle_seconds(core: int) -> float:
    """Since the machine started."""
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    idle, waiting = next(fields for fields in lines if fields[0] == f"cpu{core}")[4:6]
    return (int(idle) + int(waiting)) / os.sysconf("SC_CLK_TCK")


def process_tree(root: int) -> dict[int, list[str]]:
    """A process and its descendants, each with the fields of its stat file after the name."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            stats[int(path.name)] = (path / "stat").read_text().rpartition(")")[2].split()
    if root not in stats:
        raise Failure(f"process {root} has ended")
    tree = [root]
    for parent in tree:
        tree += [pid for pid, fields in stats.items() if int(fields[1]) == parent]
    return {pid: stats[pid] for pid in tree}


def usage(root: int) -> tuple[float, float, int]:
    """CPU seconds, system seconds and resident bytes of a process and its descendants."""
    tree = process_tree(root)

    def total(*columns: int) -> int:  # columns as numbered in proc(5)
        return sum(int(fields[column - 3]) for fields in tree.values() for column in columns)

    # A process's CPU clock counts nanoseconds, where its stat file counts 10 ms ticks.
    cpu = sum(time.clock_gettime(~pid << 3 | 2) for pid in tree)
    return cpu, total(15) / os.sysconf("SC_CLK_TCK"), total(24) * resource.getpagesize()
