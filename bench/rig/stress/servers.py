"""The server and its backends, and what the kernel says about them."""

import asyncio
import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ..isolation import FOLDER
from ..processes import Process
from . import keys
from .job import POOL
from .run import Run, until
from .tls import TCP_SITE, WEB_SITE

ADMIN_PORT = 9090
LISTEN = f'listen = "127.0.0.1:443"\nadmin = "127.0.0.1:{ADMIN_PORT}"\n'


class Service(Process):
    def __init__(self, name: str) -> None:
        super().__init__(FOLDER / f"{name}.log")

    async def launch(self, command: Sequence[str | Path], greeting: str) -> None:
        before = self.count(greeting)
        self.spawn(command)
        await until(f"{self.name} to start", lambda: self.count(greeting) > before or self.is_gone)
        if self.is_gone:
            raise RuntimeError(f"{self.name} did not start")

    def count(self, text: str) -> int:
        return self.log().count(text)

    def send(self, number: int) -> None:
        os.kill(self.pid, number)

    async def kill(self) -> None:
        self.send(signal.SIGKILL)
        await until(f"{self.name} to end", lambda: self.is_gone)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


class Backend(Service):
    def __init__(self, number: int = 0, address: str = "127.0.0.1", workers: int = 1 << 20,
                 name: str = "") -> None:
        super().__init__(name or f"backend{number}")
        self.place = [address, str(8000 + number), str(7000 + number), str(workers)]
        self.http, self.tcp = f"http://{address}:{8000 + number}", f"{address}:{7000 + number}"

    async def start(self) -> "Backend":
        command = [sys.executable, "-m", "rig.stress.origin", self.name, *self.place]
        await self.launch(command, "ready\n")
        return self

    def faults(self) -> list[str]:
        return [line for line in self.log().splitlines() if line != "ready"]


class Server(Service):
    def __init__(self, run: Run, name: str = "server", address: str = "127.0.0.1") -> None:
        super().__init__(name)
        self.binary, self.address, self.config = run.binary, address, FOLDER / f"{name}.toml"

    async def start(self, config: str, *wrapper: str, flags: Sequence[str] = ()) -> "Server":
        self.config.write_text(config)
        command = [*wrapper, str(self.binary), "serve", "--config", str(self.config), *flags]
        await self.launch(command, "try: curl")
        return self

    async def reload(self, config: str | None = None) -> None:
        if config:
            self.config.write_text(config)
        await self.signal_for(signal.SIGHUP, "the configuration is reloaded")

    async def upgrade(self) -> int:
        """Returns the old process."""
        old = self.pid
        await self.signal_for(signal.SIGUSR2, "has taken over")
        self.pid = int(re.findall(r"process (\d+) has taken over", self.log())[-1])
        return old

    async def signal_for(self, number: int, text: str) -> None:
        before = self.count(text)
        self.send(number)
        await until(f"`{text}` in the log", lambda: self.count(text) > before)

    async def admin(self, path: str) -> str:
        async with asyncio.timeout(10):
            reader, writer = await asyncio.open_connection(self.address, ADMIN_PORT)
            try:
                writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
                return (await reader.read()).decode()
            finally:
                writer.close()

    async def metric(self, name: str, label: str = "") -> float:
        """The sum of the series that have `label`. It is an error if there is none."""
        lines = (await self.admin("/metrics")).splitlines()
        series = [line for line in lines if re.match(rf"manyshake_{name}[ {{]", line)]
        values = [float(line.split()[-1]) for line in series if label in line]
        if not values:
            raise LookupError(f"there is no metric {name} {label}")
        return sum(values)

    async def at_rest(self) -> tuple[int, int]:
        """Descriptors and memory, once the clients have gone and the pools have emptied."""
        deadline = time.monotonic() + 30
        while await self.metric("open_connections") and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        await asyncio.sleep(13)  # the pools empty, and after ten quiet seconds free memory goes back
        return self.descriptors(), self.memory()

    def panics(self) -> list[str]:
        return [line for line in self.log().splitlines() if "panic" in line]


def sites(backends: Sequence[Backend], web: str = "") -> str:
    """A TCP site and a web site with files, which gets the further settings `web`."""
    if not (FOLDER / "files").exists():
        (FOLDER / "files").mkdir()
        (FOLDER / "files/pool").write_bytes(POOL)
        keys.issue(FOLDER / "tcp.pem", TCP_SITE)
        keys.issue(FOLDER / "web.pem", WEB_SITE)
    return f"""
[[site]]
cert = "tcp.pem"
to = {[backend.tcp for backend in backends]}
[[site]]
cert = "web.pem"
to = {[backend.http for backend in backends]}
{web}
[[site.route]]
path = "/files/"
root = "files"
"""
