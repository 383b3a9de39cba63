"""One scenario's run: its inputs, its folder and its verdicts."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..isolation import FOLDER
from ..processes import MIB


@dataclass
class Run:
    binary: Path
    soak_seconds: int
    group: Path | None
    only: str  # what the name of a part must have
    has_missed: bool = False
    has_judged: bool = False

    def wants(self, part: str) -> bool:
        return self.only in part

    def judge(self, what: str, figure: object, target: str, is_met: bool) -> None:
        self.has_missed, self.has_judged = self.has_missed or not is_met, True
        print(f"{'ok  ' if is_met else 'MISS'}  {what}: {figure}  [{target}]", flush=True)

    def none_of(self, what: str, found: list[str]) -> None:
        self.judge(what, len(found), "none", not found)
        for line in found[:8]:
            say(f"  {line}")

    def show_logs(self) -> None:
        for log in sorted(FOLDER.glob("server*.log")):
            for line in log.read_text().splitlines()[-3:]:
                say(f"{log.name}: {line}")


def say(progress: str) -> None:
    print(f"      {progress}", flush=True)


def mib(count: float) -> str:
    return f"{count / MIB:.1f} MiB"


async def until(what: str, condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        await asyncio.sleep(0.005)
