"""The backend and the proxies, with their configurations."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from .processes import Failure
from .scenarios import Scenario
from .site_features import (
    BACKEND_CHECKS,
    H2O_SITES,
    H2O_SSL,
    HAPROXY_SITES,
    MANYSHAKE_SITES,
    NGINX_SITES,
    PHP_FPM,
    Features,
)

Program = tuple[str, str]  # a command line and a configuration file, with {placeholders}


@dataclass(frozen=True)
class Proxy:
    binary: str
    arguments: str
    config: str = ""
    # For each feature that it has, the replacements in the arguments and the configuration.
    features: Features = field(default_factory=dict)
    quic: str = ""  # takes the place of {quic} in the configuration, for HTTP/3
    variables: str = ""  # of the environment
    is_peer: bool = False

    def takes_part(self, s: Scenario) -> bool:
        return s.feature is None or s.feature in self.features

    def program(self, s: Scenario) -> Program:
        arguments, variables = self.arguments, self.variables
        config = self.config.replace("{quic}", self.quic * (s.alpn == "h3"))
        changes = dict(self.features[s.feature]) if s.feature else {}
        if s.tickets != "off" or s.alpn == "h3":  # H2O serves QUIC only with tickets on
            variables += " OPENSSL_CONF=/dev/null"  # in place of the file that stops tickets
            changes |= self.features["tickets"]
        for old, new in changes.items():
            if old not in arguments + config and self.config:
                raise Failure(f"the configuration of {self.binary} has no {old!r}")
            arguments, config = arguments.replace(old, new), config.replace(old, new)
        return f"env {variables} {shlex.quote(self.binary)} {arguments}", config


NGINX_MAIN = """daemon off; user daemon; worker_processes 1; pid {dir}/{role}.pid; error_log stderr;
events { worker_connections 16000; }
"""
NGINX = NGINX_MAIN + """http {
  access_log off; keepalive_requests 1000000000; keepalive_timeout 600s;
  client_body_temp_path {dir}/spool; proxy_temp_path {dir}/spool;
  fastcgi_temp_path {dir}/spool; uwsgi_temp_path {dir}/spool; scgi_temp_path {dir}/spool;
"""
BACKEND = ("nginx -e stderr -c {config}", NGINX + """
  open_file_cache max=8; root {dir}/files;
  server { listen {backend} backlog=4096;
    location = /1048576 { sendfile on; } location = /300000 { sendfile on; } }
}""")
NGINX_TLS = """ssl_certificate {cert}; ssl_certificate_key {key};
    ssl_protocols TLSv1.3; ssl_ecdh_curve X25519MLKEM768:X25519; ssl_session_tickets off;"""
NGINX_PROXY = NGINX + """
  upstream app { server {backend}; keepalive 512; keepalive_requests 1000000000; }
  server {
    listen {listen} ssl deferred backlog=4096; http2 on;
    {quic}
    """ + NGINX_TLS + """
    proxy_http_version 1.1; proxy_set_header Connection "";
    ssl_buffer_size 64k; proxy_buffers 4 64k; proxy_max_temp_file_size 0;
    location / { proxy_pass http://app; }
  }
}"""
NGINX_STREAM = NGINX_MAIN + """stream {
  server {
    listen {listen} ssl deferred backlog=4096; ssl_alpn http/1.1;
    """ + NGINX_TLS + """
    proxy_buffer_size 256k; proxy_pass {backend};
  }
}"""
NGINX_QUIC = """listen {listen} quic rcvbuf=4m sndbuf=4m;
    quic_gso on; http3_stream_buffer_size 1m;"""
HAPROXY = """global
  nbthread 1
  maxconn 6000
  tune.bufsize 65536
  tune.ssl.cachesize 0
  tune.quic.fe.sec.retry-threshold 6000
  tune.quic.fe.tx.pacing off
  ssl-default-bind-curves X25519MLKEM768:X25519
  ssl-default-bind-options ssl-min-ver TLSv1.3 no-tls-tickets
defaults
  mode http
  timeout connect 10s
  timeout client 600s
  timeout server 600s
  http-reuse always
listen app
  bind {listen} ssl crt {pem} defer-accept alpn h2,http/1.1
  server app {backend}
{quic}
"""
HAPROXY_QUIC = """  bind quic4@{listen} ssl crt {pem} alpn h3
global
  tune.rcvbuf.frontend 4194304"""
H2O = """num-threads: 1
max-connections: 8192
http1-request-timeout: 600
http1-request-io-timeout: 600
http2-idle-timeout: 600
proxy.timeout.keepalive: 600000
ssl-session-resumption: {mode: "off"}
listen: &tcp
  host: {host}
  port: {port}
""" + H2O_SSL + """{quic}
hosts:
  default: {paths: {/: {proxy.reverse.url: "http://{backend}/"}}}
"""
H2O_QUIC = 'listen: {<<: *tcp, type: quic, quic: {rcvbuf: 4194304, sndbuf: 4194304}}'

MANYSHAKE = """
[[site]]
cert = "{cert}"
key = "{key}"
to = "http://{backend}"
"""

NGINX_TCP = {NGINX_PROXY.replace("{quic}", ""): NGINX_STREAM}
NGINX_FEATURES: Features = {
    **NGINX_SITES,
    "tcp": NGINX_TCP, "relay": NGINX_TCP,
    "tickets": {"ssl_session_tickets off": "ssl_session_tickets on"},
    "files": {"proxy_pass http://app;":
              "root {dir}/files; open_file_cache max=1000; output_buffers 2 128k;"},
    "https": {"proxy_pass http:": "proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca};"
              " proxy_ssl_name localhost; proxy_buffer_size 64k; proxy_pass https:"},
    "h2c": {"proxy_http_version 1.1": "proxy_http_version 2"},
    "grpc": {"proxy_pass http:": "client_max_body_size 0; grpc_buffer_size 64k; grpc_pass grpc:"},
    "websocket": {'Connection ""': "Connection upgrade; proxy_set_header Upgrade $http_upgrade;"
                  " proxy_buffer_size 64k"},
    "upload": {"http2 on;": "http2 on; client_max_body_size 0; proxy_request_buffering off;"
               " client_body_buffer_size 256k; http2_body_preread_size 1m;"},
    "tls12": {"TLSv1.3": "TLSv1.2"},
    "client-cert": {"http2 on;": "http2 on; ssl_verify_client on; ssl_client_certificate {ca};"},
    "log": {"access_log off": "access_log {dir}/{role}.access combined buffer=64k"},
}
HAPROXY_H2C = {"app {backend}": "app {backend} proto h2"}
HAPROXY_TCP = {"mode http": "mode tcp", "http-reuse always": ""}
HAPROXY_FEATURES: Features = {
    **HAPROXY_SITES,
    "tickets": {" no-tls-tickets": ""},
    "https": {"app {backend}": "app {backend} ssl ca-file {ca} verifyhost localhost no-sni-auto"},
    "h2c": HAPROXY_H2C, "grpc": HAPROXY_H2C, "websocket": {}, "websocket-h2": {}, "upload": {},
    "tcp": HAPROXY_TCP, "relay": HAPROXY_TCP,
    "tls12": {"TLSv1.3": "TLSv1.2"},
    "client-cert": {"crt {pem}": "crt {pem} verify required ca-file {ca}"},
    "log": {"listen app": "listen app\n  log stdout format raw local0\n  option httplog"},
}
H2O_H2C = {"hosts:": 'proxy.http2.ratio: 100\nproxy.http2.force-cleartext: "ON"\nhosts:'}
H2O_FEATURES: Features = {
    **H2O_SITES,
    "tickets": {'mode: "off"': "mode: ticket"},
    "files": {'proxy.reverse.url: "http://{backend}/"': "file.dir: {dir}/files"},
    "https": {"http://{backend}": "https://localhost:{backend_port}",
              "hosts:": "proxy.ssl.cafile: {ca}\nhosts:"},
    "h2c": H2O_H2C, "grpc": H2O_H2C, "upload": {}, "tls12": {},
    "websocket": {"hosts:": 'proxy.tunnel: "ON"\nhosts:'},
    "client-cert": {"    ocsp": "    client-ca-file: {ca}\n    ocsp"},
    "ech": {"    ocsp": "    ech: [{key-file: {dir}/ech.pem, config-id: 1, public-name: localhost,"
            " cipher-suite: [HKDF-SHA256/AES-128-GCM]}]\n    ocsp"},
    "log": {"hosts:": "access-log: {dir}/{role}.access\nhosts:"},
}
MANYSHAKE_FEATURES: Features = {
    **MANYSHAKE_SITES,
    "tickets": {" --no-tickets": ""},
    "files": {'to = "http://{backend}"': 'root = "{dir}/files"'},
    "https": {'to = "http:': 'backend_ca = "{ca}"\nbackend_name = "localhost"\nto = "https:'},
    "h2c": {'"http:': '"h2c:'}, "grpc": {'"http:': '"h2c:'}, "tcp": {'"http:': '"tcp:'},
    # Such a site agrees on no protocol unless it is told to.
    "relay": {'to = "http:': 'alpn = "http/1.1"\nto = "tcp:'},
    "websocket": {}, "websocket-h2": {}, "upload": {}, "tls12": {},
    "client-cert": {"[[site]]": '[[site]]\nclient_ca = "{ca}"'},
    "ech": {"serve ": "serve --ech-key {dir}/ech.pem "},
    "log": {"serve ": "serve --access-log {dir}/{role}.access "},
}

PEERS = {
    "nginx": Proxy("nginx", "-e stderr -c {config}", NGINX_PROXY, NGINX_FEATURES, NGINX_QUIC,
                   is_peer=True),
    "haproxy": Proxy("haproxy", "-db -f {config}", HAPROXY, HAPROXY_FEATURES, HAPROXY_QUIC,
                     is_peer=True),
    "h2o": Proxy("h2o", "-c {config}", H2O, H2O_FEATURES, H2O_QUIC, is_peer=True),
}
FLOOR = "floor"
PACKAGES = ["curl", "nghttp2-client", "nginx", "openssl", "php-fpm", "util-linux"]  # of backends and clients


def backend(s: Scenario) -> Program:
    """nginx, unless the row needs what only bench/origin does."""
    if s.feature == "https":
        return BACKEND[0], BACKEND[1].replace(
            "backlog=4096;", "ssl backlog=4096; ssl_certificate {ca}; ssl_certificate_key {ca_key};"
            " ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;")
    if s.feature == "fastcgi":
        return PHP_FPM
    if s.feature and s.feature in BACKEND_CHECKS:
        check = BACKEND_CHECKS[s.feature]
        return BACKEND[0], BACKEND[1].replace("backlog=4096;", f"backlog=4096; {check}")
    if s.echo or s.feature in ("h2c", "upload"):
        return origin({"h2c": "h2c", "grpc": "h2c", "tcp": "tcp"}.get(s.feature or "", "http"))
    return BACKEND


def origin(protocol: str) -> Program:
    return f"origin {protocol} {{backend}} {{dir}}/files", ""


def floor(s: Scenario) -> Proxy:
    """It naps where manyshake does."""
    if s.feature == "files":
        return Proxy(FLOOR, f"file {{listen}} {{dir}}/files {s.size}", features={"files": {}})
    nap = " --nap 250" if s.connections >= 32 else " --nap 100" * (s.upload > 0)
    flags = " --streams" * (s.streams > 1) + nap
    return Proxy(FLOOR, "relay {listen} {backend}" + flags, features={"upload": {}})


def peers_in(folder: Path) -> dict[str, Proxy]:
    """All of them, since a lead over the best of fewer would flatter."""
    if missing := [name for name in PEERS if not (folder / name).is_file()]:
        raise Failure(f"{folder} has no {' or '.join(missing)}. Build the peers as"
                      " docs/benchmarks.md says, and name their folder with --peers.")
    return {name: replace(peer, binary=str(folder.absolute() / name))
            for name, peer in PEERS.items()}


def manyshake(binary: Path, flags: str = "", config: str = "", workers: int = 1) -> Proxy:
    arguments = f"serve --workers {workers} --no-tickets --listen {{listen}} --config {{config}} "
    return Proxy(str(binary), arguments + flags, config + MANYSHAKE, MANYSHAKE_FEATURES)


def without_feature(proxy: Proxy, s: Scenario) -> Proxy:
    """To show what the row's feature costs."""
    return replace(proxy, features={**proxy.features, **({s.feature: {}} if s.feature else {})})


def other_proxy(binary: str, arguments: str) -> Proxy:
    return Proxy(binary, arguments, features={"tickets": {" --no-tickets": ""}})
