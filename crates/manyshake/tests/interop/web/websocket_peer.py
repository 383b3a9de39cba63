"""With `serve`, an echo server that prints its port. With a port, its client.

With `serve PATH`, the server listens on that Unix socket.
"""

import asyncio
import random
import ssl
import sys

import websockets

OPTIONS = {"subprotocols": ["chat"], "max_size": None, "ping_interval": None}


async def echo(socket):
    async for message in socket:
        if message == "close":
            await socket.close(4000, "bye")
        else:
            await socket.send(message)


async def serve():
    if path := sys.argv[2:]:
        async with websockets.unix_serve(echo, path[0], **OPTIONS):
            print(path[0])
            await asyncio.Future()
    async with websockets.serve(echo, "127.0.0.1", 0, **OPTIONS) as server:
        print(server.sockets[0].getsockname()[1])
        await asyncio.Future()


async def call(port):
    tls = ssl.create_default_context(cafile="ca.pem")
    url = f"wss://127.0.0.1:{port}/"
    async with websockets.connect(
        url, ssl=tls, server_hostname="localhost", open_timeout=None, **OPTIONS
    ) as socket:
        print(socket.subprotocol)
        for message in ["", "text", random.Random(1).randbytes(2 << 20)]:
            await socket.send(message)
            assert await socket.recv() == message
        print("echo")
        await (await socket.ping())
        print("pong")
        await socket.send("close")
        await socket.wait_closed()
        print(socket.close_code, socket.close_reason)


asyncio.run(serve() if sys.argv[1] == "serve" else call(sys.argv[1]))
