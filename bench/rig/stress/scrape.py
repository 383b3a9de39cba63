"""A scrape of the metrics of many sites, and what it does to the requests meanwhile."""

import asyncio
import subprocess
import time
from statistics import median

from ..isolation import FOLDER
from .run import Run
from .servers import ADMIN_PORT, Server

SITES, SCRAPES = 10_000, 9
MOST_SECONDS, LONGEST_WAIT = 0.2, 0.02


async def main(run: Run) -> None:
    backend = await asyncio.start_server(answer, "0.0.0.0", 8000)
    for layout, backends in (("one backend", 1), ("a backend each", SITES)):
        sites = "".join(
            f'[[site]]\nnames = "site{number}.test"\nlisten = "127.0.0.1:80"\ntls = false\n'
            f'to = "http://127.1.{number % backends // 250}.{number % backends % 250 + 1}:8000"\n'
            for number in range(SITES))
        server = await Server(run).start(f'admin = "127.0.0.1:{ADMIN_PORT}"\nworkers = 1\n{sites}')
        await measure(run, layout)
        await server.kill()
    backend.close()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    writer.close()


async def measure(run: Run, layout: str) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", 80)

    async def request(number: int) -> float:
        start = time.monotonic()
        writer.write(f"GET / HTTP/1.1\r\nHost: site{number}.test\r\n\r\n".encode())
        if not (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204"):
            raise RuntimeError(f"a request got {head!r}")
        return time.monotonic() - start

    for number in range(SITES):
        await request(number)
    page, times, waits = FOLDER / "metrics", [], []
    for _ in range(SCRAPES):
        scrape = asyncio.create_task(asyncio.to_thread(subprocess.check_output, [
            "curl", "--silent", "--fail", "--noproxy", "*", "--output", str(page),
            "--write-out", "%{time_total}", f"http://127.0.0.1:{ADMIN_PORT}/metrics"]))
        while not scrape.done():
            waits.append(await request(0))
            await asyncio.sleep(0.002)
        times.append(float(scrape.result()))
    writer.close()
    lines = page.read_text().splitlines()
    counted = sum(line.startswith("manyshake_site_requests_total{") and '"2xx"' in line
                  for line in lines)
    run.judge(f"{layout}: sites with requests", counted, str(SITES), counted == SITES)
    run.judge(f"{layout}: a scrape of {len(lines):,} lines", f"{median(times) * 1000:.0f} ms",
              f"under {MOST_SECONDS * 1000:.0f} ms", median(times) < MOST_SECONDS)
    run.judge(f"{layout}: the slowest of {len(waits)} requests meanwhile",
              f"{max(waits) * 1000:.1f} ms", f"under {LONGEST_WAIT * 1000:.0f} ms",
              max(waits) < LONGEST_WAIT)
