"""The backend and the proxies, with their configurations."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .processes import Failure
from .scenarios import Scenario

Program = tuple[str, str]  # a command line and a configuration file, with {placeholders}


@dataclass(frozen=True)
class Proxy:
    binary: str
    arguments: str
    config: str = ""
    # Replacements in the arguments and the configuration, for the scenarios with tickets.
    tickets: Mapping[str, str] = field(default_factory=dict)
    quic: str = ""  # takes the place of {quic} in the configuration, for HTTP/3
    variables: str = ""  # of the environment
    is_peer: bool = False

    def program(self, s: Scenario) -> Program:
        arguments, variables = self.arguments, self.variables
        config = self.config.replace("{quic}", self.quic * (s.alpn == "h3"))
        if s.tickets != "off" or s.alpn == "h3":  # H2O serves QUIC only with tickets on
            variables += " OPENSSL_CONF=/dev/null"  # in place of the file that stops tickets
            for off, on in self.tickets.items():
                arguments, config = arguments.replace(off, on), config.replace(off, on)
        return f"env {variables} {shlex.quote(self.binary)} {arguments}", config


NGINX = """daemon off; user daemon; worker_processes 1; pid {dir}/{role}.pid; error_log stderr;
events { worker_connections 16000; }
http {
  access_log off; keepalive_requests 1000000000; keepalive_timeout 600s;
  client_body_temp_path {dir}/spool; proxy_temp_path {dir}/spool;
  fastcgi_temp_path {dir}/spool; uwsgi_temp_path {dir}/spool; scgi_temp_path {dir}/spool;
"""
BACKEND = ("nginx -e stderr -c {config}", NGINX + """
  open_file_cache max=8; root {dir};
  server { listen {backend} backlog=4096; location = /1048576 { sendfile on; } }
}""")
NGINX_PROXY = NGINX + """
  upstream app { server {backend}; keepalive 512; keepalive_requests 1000000000; }
  server {
    listen {listen} ssl deferred backlog=4096; http2 on;
    {quic}
    ssl_certificate {cert}; ssl_certificate_key {key};
    ssl_protocols TLSv1.3; ssl_ecdh_curve X25519MLKEM768:X25519; ssl_session_tickets off;
    proxy_http_version 1.1; proxy_set_header Connection "";
    ssl_buffer_size 64k; proxy_buffers 4 64k; proxy_max_temp_file_size 0;
    location / { proxy_pass http://app; }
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
  ssl:
    certificate-file: {cert}
    key-file: {key}
    key-exchange-tls1.3: [X25519MLKEM768, x25519]
    ocsp-update-interval: 0
    neverbleed: "OFF"
{quic}
hosts:
  default: {paths: {/: {proxy.reverse.url: "http://{backend}/"}}}
"""
H2O_QUIC = 'listen: {<<: *tcp, type: quic, quic: {rcvbuf: 4194304, sndbuf: 4194304}}'

PEERS = {
    "nginx": Proxy("nginx", "-e stderr -c {config}", NGINX_PROXY, quic=NGINX_QUIC, is_peer=True,
                   tickets={"ssl_session_tickets off": "ssl_session_tickets on"}),
    "haproxy": Proxy("haproxy", "-db -f {config}", HAPROXY, quic=HAPROXY_QUIC, is_peer=True,
                     tickets={" no-tls-tickets": ""}),
    "h2o": Proxy("h2o", "-c {config}", H2O, quic=H2O_QUIC, is_peer=True,
                 tickets={'mode: "off"': "mode: ticket"}),
}


def peers_in(folder: Path) -> dict[str, Proxy]:
    """All of them, since a lead over the best of fewer would flatter."""
    if missing := [name for name in PEERS if not (folder / name).is_file()]:
        raise Failure(f"{folder} has no {' or '.join(missing)}. Build the peers as"
                      " docs/benchmarks.md says, and name their folder with --peers.")
    return {name: replace(peer, binary=str(folder.absolute() / name))
            for name, peer in PEERS.items()}


def manyshake(binary: Path, scheme: str = "http", flags: str = "", config: str = "",
              workers: int = 1) -> Proxy:
    arguments = (f"serve --workers {workers}"
                 " --no-tickets --listen {listen} --cert {cert} --key {key}"
                 f" --to {scheme}://{{backend}} {flags}" + " --config {config}" * bool(config))
    return other_proxy(str(binary), arguments, config)


def other_proxy(binary: str, arguments: str, config: str = "") -> Proxy:
    return Proxy(binary, arguments, config, tickets={" --no-tickets": ""})
