"""Starts programs on given cores, reads what they use, and stops them."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Self

KIB, MIB = 1 << 10, 1 << 20
ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release"
TIMEOUT = 60  # seconds, for any one step
Cores = int | str  # one core, or a list as taskset takes it


class Failure(Exception):
    """A measurement that cannot be trusted."""


FAILURES = (Failure, HTTPException, OSError, subprocess.SubprocessError)


class Process:
    """A command in a new process group, which a `with` block ends. It stays in this session, as
    the scheduler's priorities count only within one."""

    def __init__(self, log: Path) -> None:
        self.name, self.path, self.pid = log.stem, log, 0

    def spawn(self, argv: Sequence[str | Path], cores: Cores | None = None,
              stdin: int = subprocess.PIPE) -> Self:
        pin = [] if cores is None else ["taskset", "-c", str(cores)]
        with self.path.open("ab") as out:
            self.child = subprocess.Popen([*pin, *argv], process_group=0, stdin=stdin, stdout=out,
                                          stderr=out)
        self.pid = self.child.pid
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.child.returncode is not None:
            return  # its ID may be another's by now
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.child.pid, number)
                self.child.wait(1)

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            if self.is_gone or time.monotonic() > deadline:
                raise Failure(f"{self.name} did not {what}:\n{self.log()[-1000:]}")
            time.sleep(0.01)

    def finish(self, *expectations: str, line: bytes = b"") -> str:
        """Send `line`, and wait for the end. Returns the output, which has `expectations`."""
        self.child.communicate(line, TIMEOUT)
        report = self.log()
        if self.child.returncode:
            raise Failure(f"{self.name} failed:\n{report}")
        for expected in expectations:
            if expected not in report:
                raise Failure(f"no {expected!r} in the output of {self.name}:\n{report}")
        return report

    def log(self) -> str:
        return self.path.read_text() if self.path.exists() else ""

    @property
    def is_gone(self) -> bool:
        return exit_status(self.pid) is not None

    def tree(self) -> dict[int, list[str]]:
        """It and its descendants, each with the fields of its stat file after the name."""
        stats = {}
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                stats[int(path.name)] = (path / "stat").read_text().rpartition(")")[2].split()
        if self.pid not in stats:
            raise ProcessLookupError(f"{self.name} has ended")
        tree = [self.pid]
        for parent in tree:
            tree += [pid for pid, fields in stats.items() if int(fields[1]) == parent]
        return {pid: stats[pid] for pid in tree}

    def cpu_seconds(self) -> float:
        """From the clocks of clock_getcpuclockid(3), since /proc counts only 10 ms ticks."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.tree())

    def system_seconds(self) -> float:
        return sum(int(stat[12]) for stat in self.tree().values()) / os.sysconf("SC_CLK_TCK")

    def memory(self, field: str = "RssAnon") -> int:
        """Resident, without the binary's own pages. `VmRSS` has them, and so has `VmHWM`, its peak."""
        texts = (Path(f"/proc/{pid}/status").read_text() for pid in self.tree())
        if not (sizes := re.findall(rf"{field}:\s*(\d+)", "".join(texts))):
            raise ProcessLookupError(f"{self.name} has ended")
        return sum(map(int, sizes)) * KIB


def exit_status(pid: int) -> int | None:
    """Negative for a signal. A namespace's first process is the parent of orphans too."""
    try:
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return ended and ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)


def settle() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for number in (signal.SIGTERM, signal.SIGHUP):  # clean up as for Ctrl-C
        signal.signal(number, signal.default_int_handler)


def shell(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True, stdout=sys.stderr)


def output(*argv: str | Path) -> str:
    return subprocess.check_output(argv, stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT)


def install(*packages: str) -> None:
    """Those of Debian that are missing."""
    subprocess.run([ROOT / ".ci/install", *packages], check=True, stdout=sys.stderr)


def build(*packages: str) -> None:
    """One at a time, so that the clients' features do not change the server's libraries."""
    for package in packages:
        cargo = ["cargo", "build", "--release", "--locked", "--target-dir=target", "-p", package]
        subprocess.run(cargo, cwd=ROOT, check=True)
