"""Opens a WebSocket over HTTP/3 (RFC 9220) to 127.0.0.1:PORT, and prints what it hears."""

import asyncio
import sys

from aioquic.asyncio import QuicConnectionProtocol, connect
from aioquic.h3.connection import H3Connection
from aioquic.quic.configuration import QuicConfiguration


class Client(QuicConnectionProtocol):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.http = H3Connection(self._quic)
        self.events = asyncio.Queue()

    def quic_event_received(self, event):
        for http_event in self.http.handle_event(event):
            self.events.put_nowait(http_event)

    async def say(self, text):
        """Sends a short text frame, whose mask is zero, and returns the frame that answers it."""
        self.http.send_data(0, bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text, False)
        self.transmit()
        frame = b""
        while len(frame) < 2 or len(frame) < 2 + frame[1]:
            frame += (await self.events.get()).data
        return frame


async def main(port):
    config = QuicConfiguration(alpn_protocols=["h3"], server_name="localhost")
    config.load_verify_locations("ca.pem")
    async with connect("127.0.0.1", port, configuration=config, create_protocol=Client) as client:
        fields = {
            ":method": "CONNECT",
            ":protocol": "websocket",
            ":scheme": "https",
            ":authority": "localhost",
            ":path": "/ws",
            "sec-websocket-version": "13",
            "sec-websocket-protocol": "chat",
        }
        client.http.send_headers(0, [(k.encode(), v.encode()) for k, v in fields.items()])
        client.transmit()
        head = dict((await client.events.get()).headers)
        print(client.http.received_settings[0x8], head[b":status"], head[b"sec-websocket-protocol"])
        print(await client.say(b"hello"))
        print(await client.say(b"close"))
        client.http.send_data(0, b"", end_stream=True)
        client.transmit()
        while not (await client.events.get()).stream_ended:
            pass


asyncio.run(main(int(sys.argv[1])))
