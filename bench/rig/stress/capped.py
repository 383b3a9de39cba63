"""A server whose memory is capped."""

from .cap import CAP
from .job import Job
from .load import fetch
from .run import Run, mib, say
from .servers import LISTEN, Server

# The defaults under the cap.
MEMORY, CONNECTIONS, REQUESTS, HANDSHAKES, SIGNATURES = CAP // 2, 4096, 1024, 512, 256
HTTP = ["HTTP/1.1", "HTTP/2", "HTTP/3"]


def describe_cap(run: Run) -> None:
    if run.group:
        say(f"the server is in a control group with {mib(CAP)}")
    else:
        say(f"no control group can be made here, so peak resident memory is held to {mib(CAP)}")


async def start(run: Run, config: str) -> Server:
    """Its limits are the defaults under the cap."""
    limits: dict[str, int] = {}
    enter: list[str] = []
    if run.group:
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(run.group)]
    else:
        limits = {"memory": MEMORY, "connections": CONNECTIONS, "requests": REQUESTS}
    settings = f'{LISTEN}listen_http = "127.0.0.1:80"\nworkers = 2\n'
    settings += "".join(f"limits.{name} = {count}\n" for name, count in limits.items())
    return await Server(run).start(settings + config, *enter)


def is_within_cap(server: Server) -> bool:
    try:
        return server.memory("VmHWM") <= CAP
    except ProcessLookupError:
        return False


async def still_serves(server: Server) -> bool:
    try:
        answers = [await fetch(protocol, Job()) for protocol in ["TCP", *HTTP]]
    except OSError as error:
        say(f"a new client got {error!r}")
        return False
    return all(answer.is_good for answer in answers) and is_within_cap(server)
