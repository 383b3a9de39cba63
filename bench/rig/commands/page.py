"""Time a page of small images in Chromium: through manyshake, and straight from its backend.

Everything runs in a new network namespace, which nothing leaves. Each IP packet between the
browser and a server waits in a TUN device for half the round trip, so TCP and QUIC meet the same
delay, handshakes included. Nothing is lost, and the bandwidth is not limited.

Every load is a first visit by a new browser. Its time runs from the start of its first connection
to the load event. For HTTP/3 the browser is told beforehand that the site speaks it.

Needs user namespaces (or root), iproute2, chromium, nginx, openssl and bench/path.
"""

import base64
import hashlib
import json
import os
import random
import re
import struct
import subprocess
import tempfile
import zlib
from argparse import Namespace
from functools import partial
from pathlib import Path
from statistics import median

from ..clients import Figures
from ..isolation import isolated
from ..options import Add, binary_and_rounds, count
from ..path import FAR, add_path
from ..processes import Failure, Process
from ..proxies import NGINX, other_proxy
from ..rounds import Samples, play, ratio
from ..scenarios import PQ
from ..testbed import Testbed

SIDE = 24  # of an image, in pixels, which makes about 1.8 KB

BACKEND = ("nginx -e stderr -c {config}", NGINX.replace("user daemon", "user root") + """
  types { text/html html; image/png png; }
  server { listen 80; root {dir}/page; }
}""")
PROXY = "serve --listen {listen} --to http://{backend} --cert {pem}"
SCRIPT = """<link rel=icon href=data:,><script>
performance.setResourceTimingBufferSize(1e6);
onload = () => {
  const now = performance.now(), [page] = performance.getEntriesByType('navigation');
  const entries = [page, ...performance.getEntriesByType('resource')];
  document.title = JSON.stringify([
    now - page.connectStart,
    [...document.images].filter(image => image.naturalWidth).length,
    [...new Set(entries.map(entry => entry.nextHopProtocol))]]);
};
</script>"""
BROWSER = ("chromium --headless --disable-gpu --disable-dev-shm-usage --no-first-run"
           " --disable-background-networking --disable-component-update --disable-sync"
           " --no-proxy-server --no-sandbox --dump-dom")  # it is root in its namespace
# By the name that Chromium gives the protocol: the page's scheme, and a flag.
CONTESTANTS = {
    "http/1.1": ("http", "--disable-quic"),
    "h2": ("https", "--disable-quic"),
    "h3": ("https", "--origin-to-force-quic-on=far.test:443"),
}


def arguments(add: Add) -> None:
    binary_and_rounds(add, 5)
    add("--images", type=count, default=300)
    add("--round-trip", type=float, default=50, metavar="MS")


def main(args: Namespace) -> None:
    samples = isolated(partial(measure, args))
    print(f"{args.images} images over a round trip of {args.round_trip:g} ms, median (range)")
    for name, own in samples.items():
        times = own["value"]
        print(f"  {name:9}{median(times):6.0f} ms ({min(times):.0f} to {max(times):.0f})"
              f"   {ratio(samples, 'http/1.1', name):.2f} times as fast as http/1.1")


def measure(args: Namespace) -> Samples:
    cores, samples = ",".join(map(str, os.sched_getaffinity(0))), Samples()
    with Testbed(cores, cores) as bed:
        add_path(bed, f"--round-trip={args.round_trip}")
        write_page(bed.work / "page", args.images)
        bed.backend = "127.0.0.1:80"
        bed.start_backend(BACKEND)
        bed.start(other_proxy(str(args.binary), PROXY), PQ, "0.0.0.0", 443)
        for _ in range(args.rounds):
            play(lambda name, _: load(name, bed.work, args.images), CONTESTANTS, "page", samples)
    return samples


def image(seed: int) -> bytes:
    """A PNG of noise."""
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * SIDE) for _ in range(SIDE))
    header = struct.pack(">2I5B", SIDE, SIDE, 8, 2, 0, 0, 0)
    parts = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def write_page(folder: Path, images: int) -> None:
    folder.mkdir()
    for number in range(images):
        (folder / f"{number}.png").write_bytes(image(number))
    tags = "".join(f"<img src={number}.png>" for number in range(images))
    (folder / "index.html").write_text(f"<!doctype html>{SCRIPT}{tags}")


def load(protocol: str, work: Path, images: int) -> Figures:
    """One checked load of the page, in milliseconds."""
    scheme, flag = CONTESTANTS[protocol]
    public_key = subprocess.check_output(
        ["openssl", "pkey", "-pubout", "-outform", "der", "-in", work / "ecdsa.pem"])
    pin = base64.b64encode(hashlib.sha256(public_key).digest()).decode()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        argv = ["env", f"HOME={home}", *BROWSER.split(), flag, f"--user-data-dir={home}/profile",
                f"--ignore-certificate-errors-spki-list={pin}",
                f"--host-resolver-rules=MAP far.test {FAR}, MAP * ~NOTFOUND",
                f"{scheme}://far.test/"]
        with Process(Path(home, "chromium.log")).spawn(argv) as browser:
            text = browser.finish()
    if not (title := re.search(r"<title>(\[.*?)</title>", text)):
        raise Failure(f"{protocol}: the page did not load: {text[-1000:]}")
    took, *facts = json.loads(title[1])
    if facts != [images, [protocol]]:
        raise Failure(f"{protocol}: the images and protocols were {facts}")
    return {"value": took}
