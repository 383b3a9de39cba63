"""Delay, loss and a rate limit within one network namespace, by bench/path."""

import fcntl
import os
import struct

from .processes import Process, shell
from .testbed import Testbed

NEAR, FAR = "198.18.0.1", "198.18.0.2"  # what listens at NEAR is reached over the path at FAR
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def add_path(bed: Testbed, flags: str) -> None:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"path", TUN_WITHOUT_HEADER))
    shell(f"ip address add {NEAR}/24 dev path", "ip link set path txqueuelen 20000 up")
    bed.enter_context(Process(bed.work / "path.log").spawn(["path", *flags.split()], stdin=device))
    os.close(device)
