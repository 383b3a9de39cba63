"""With `serve`, a gRPC server that prints its port. With a port, its client."""

import queue
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def unary(request, context):
    if request == b"missing":
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")
    context.set_trailing_metadata([("count", "1")])
    return request


def stream(requests, context):
    for count, request in enumerate(requests):
        if request == b"abort":
            context.abort(grpc.StatusCode.ABORTED, f"after {count}")
        yield request


def check(request, context):
    """grpc.health.v1, whose messages each have one field: the service, and its status."""
    status = {b"": 1, b"good": 1, b"bad": 2}.get(request[2:])
    if status is None:
        context.abort(grpc.StatusCode.NOT_FOUND, "unknown service")
    return bytes([8, status])


def serve():
    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Stream": grpc.stream_stream_rpc_method_handler(stream),
    }
    handler = grpc.method_handlers_generic_handler("Echo", methods)
    health = grpc.method_handlers_generic_handler(
        "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check)}
    )
    server = grpc.server(ThreadPoolExecutor(4), [handler, health])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port)
    server.wait_for_termination()


def converse(channel, messages):
    """Sends each message only when the one before it has come back."""
    outbox = queue.Queue()
    replies = channel.stream_stream("/Echo/Stream")(iter(outbox.get, None))
    try:
        for message in messages:
            outbox.put(message)
            assert next(replies) == message
    finally:
        outbox.put(None)
    assert not list(replies)


def call(port):
    credentials = grpc.ssl_channel_credentials(Path("ca.pem").read_bytes())
    options = [("grpc.ssl_target_name_override", "localhost")]
    channel = grpc.secure_channel(f"127.0.0.1:{port}", credentials, options)
    large = random.Random(1).randbytes(2 << 20)
    ask = channel.unary_unary("/Echo/Unary")

    reply, details = ask.with_call(large)
    assert reply == large
    print("unary", dict(details.trailing_metadata())["count"])
    converse(channel, [b"a", large, b"b"])
    print("stream")
    for fail in [lambda: ask(b"missing"), lambda: converse(channel, [b"a", b"abort"])]:
        try:
            fail()
        except grpc.RpcError as error:
            print(error.code().name, error.details())


if sys.argv[1] == "serve":
    serve()
else:
    call(sys.argv[1])
