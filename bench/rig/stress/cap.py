"""A control group below our own that caps a server's memory."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CAP = 256 << 20
MOUNT = Path("/sys/fs/cgroup")


@contextmanager
def memory_cap(is_wanted: bool) -> Iterator[Path | None]:
    """Gives None where that would take a change to a group that is not ours."""
    if not is_wanted:
        yield None
        return
    group, limit = place()
    try:
        try:
            group.mkdir()
            # It does not exist unless the parent hands the memory controller down.
            with (group / limit).open("r+") as file:
                file.write(str(CAP))
            is_made = True
        except OSError:
            is_made = False
        yield group if is_made else None
    finally:
        remove(group)


def place() -> tuple[Path, str]:
    """Our new group's folder, and the name of its limit (cgroups(7))."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {kind: path[1:] for _, kind, path in (line.split(":", 2) for line in lines)}
    name = f"manyshake-stress-{os.getpid()}"
    if "memory" in own:
        return MOUNT / "memory" / own["memory"] / name, "memory.limit_in_bytes"
    return MOUNT / own.get("", "") / name, "memory.max"


def remove(group: Path) -> None:
    """Its processes may take a moment to end."""
    deadline = time.monotonic() + 10
    while group.exists() and time.monotonic() < deadline:
        with suppress(OSError):
            group.rmdir()
        time.sleep(0.05)
    if group.exists():
        print(f"cannot remove {group}")
