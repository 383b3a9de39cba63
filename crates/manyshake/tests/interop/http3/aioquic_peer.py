"""Makes HTTP/3 requests to 127.0.0.1:PORT, and saves each body in a file named for its path."""

import asyncio
import sys
from pathlib import Path

from aioquic.asyncio import QuicConnectionProtocol, connect
from aioquic.h3.connection import H3Connection
from aioquic.h3.events import DataReceived
from aioquic.quic.configuration import QuicConfiguration


class Client(QuicConnectionProtocol):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.http = H3Connection(self._quic)
        self.events = asyncio.Queue()

    def quic_event_received(self, event):
        for http_event in self.http.handle_event(event):
            self.events.put_nowait(http_event)

    async def fetch(self, path, body=b"", fields=()):
        stream = self._quic.get_next_available_stream_id()
        start = [
            (b":method", b"POST" if body else b"GET"),
            (b":scheme", b"https"),
            (b":authority", b"localhost"),
            (b":path", path.encode()),
        ]
        self.http.send_headers(stream, [*start, *fields], end_stream=not body)
        if body:
            self.http.send_data(stream, body, end_stream=True)
        self.transmit()

        event, received = await self.events.get(), bytearray()
        print(path, dict(event.headers)[b":status"].decode())
        while not event.stream_ended:
            event = await self.events.get()
            assert isinstance(event, DataReceived), event
            received += event.data
        Path(path[1:]).write_bytes(received)


async def main(port):
    config = QuicConfiguration(alpn_protocols=["h3"], server_name="localhost")
    config.load_verify_locations("ca.pem")
    tickets = asyncio.Queue()
    options = {"configuration": config, "create_protocol": Client}

    async with connect(
        "127.0.0.1", port, session_ticket_handler=tickets.put_nowait, **options
    ) as client:
        await client.fetch("/large")
        await client.fetch("/echo", body=Path("upload").read_bytes())
        # The letters make it worth the encoder's while to use each byte's Huffman code.
        rare = [byte for byte in range(0x21, 0x100) if byte != 0x7F]
        fields = [(b"x-%d" % byte, b"a" * 20 + bytes([byte])) for byte in rare]
        await client.fetch("/fields", fields=[*fields, (b"cookie", b"a=1"), (b"cookie", b"b=2")])
        config.session_ticket = await tickets.get()

    async with connect("127.0.0.1", port, wait_connected=False, **options) as client:
        await client.fetch("/early")
        print("early data accepted:", client._quic.tls.early_data_accepted)


asyncio.run(main(int(sys.argv[1])))
