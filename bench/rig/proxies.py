"""The backend and the proxies, with their configurations."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .processes import Program
from .scenarios import GROUP, MEMORY, Scenario


@dataclass(frozen=True)
class Proxy:
    binary: str
    arguments: str
    config: str = ""
    alpn: tuple[str, ...] = ("http/1.1", "h2")
    post_quantum: bool = False
    # Replacements in the arguments and the configuration, for the scenarios with tickets.
    tickets: Mapping[str, str] = field(default_factory=dict)
    idle_h2: str = ""  # added to the configuration, to keep such connections open
    busy: str = ""  # added to the environment, except where memory is measured

    def takes_part(self, s: Scenario) -> bool:
        return s.alpn in self.alpn and (self.post_quantum or s.group == GROUP)

    def program(self, s: Scenario) -> Program:
        arguments, config = self.arguments, self.config
        variables = "" if s.unit == MEMORY else self.busy
        if s.tickets != "off":
            variables += " OPENSSL_CONF=/dev/null"  # in place of the file that stops tickets
            for off, on in self.tickets.items():
                arguments, config = arguments.replace(off, on), config.replace(off, on)
        if (s.unit, s.alpn) == (MEMORY, "h2"):
            config += self.idle_h2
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
    listen {listen} ssl http2 backlog=4096;
    ssl_certificate {cert}; ssl_certificate_key {key};
    ssl_protocols TLSv1.3; ssl_session_tickets off;
    proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_buffers 4 64k; proxy_max_temp_file_size 0;
    location / { proxy_pass http://app; }
  }
}"""
HAPROXY = """global
  nbthread 1
  maxconn 6000
  tune.bufsize 65536
  tune.ssl.cachesize 0
defaults
  mode http
  timeout connect 10s
  timeout client 600s
  timeout server 600s
  http-reuse always
listen app
  bind {listen} ssl crt {pem} ssl-min-ver TLSv1.3 no-tls-tickets alpn h2,http/1.1
  server app {backend}
"""
H2O = """num-threads: 1
max-connections: 8192
http1-request-timeout: 600
proxy.timeout.keepalive: 600000
ssl-session-resumption: {mode: "off"}
listen:
  host: 127.0.0.1
  port: {port}
  ssl: {certificate-file: {cert}, key-file: {key}, ocsp-update-interval: 0, neverbleed: "OFF"}
hosts:
  default: {paths: {/: {proxy.reverse.url: "http://{backend}/"}}}
"""
HITCH = """workers = 1
backlog = 4096
frontend = "[127.0.0.1]:{port}"
backend = "[127.0.0.1]:{backend_port}"
pem-file = "{pem}"
tls-protos = TLSv1.3
alpn-protos = "http/1.1"
ocsp-dir = ""
"""
CADDY = """{
  admin off
  auto_https off
  storage file_system {dir}/caddy
}
https://localhost:{port} {
  bind 127.0.0.1
  tls {cert} {key}
  reverse_proxy {backend} {
    transport http {
      keepalive_idle_conns_per_host 512
    }
  }
}
"""

# As Debian 12 has them.
PEERS = {
    "nginx": Proxy("nginx", "-e stderr -c {config}", NGINX_PROXY,
                   tickets={"ssl_session_tickets off": "ssl_session_tickets on"}),
    "haproxy": Proxy("haproxy", "-db -f {config}", HAPROXY, tickets={" no-tls-tickets": ""}),
    "h2o": Proxy("h2o", "-c {config}", H2O, tickets={'mode: "off"': "mode: ticket"},
                 idle_h2="http2-idle-timeout: 600\n"),
    # It relays bytes without parsing HTTP.
    "hitch": Proxy("hitch", "--config={config}" + " --user=nobody" * (os.geteuid() == 0), HITCH,
                   alpn=("http/1.1",)),
    # Only for HTTP/3, which the others lack. It gains speed by collecting garbage less often.
    "caddy": Proxy("caddy", "run --adapter caddyfile --config {config}", CADDY, alpn=("h3",),
                   busy="GOGC=800"),
}


def newer_peers(prefix: Path) -> dict[str, Proxy]:
    """Those of conda-forge, whose nginx has ML-KEM and no HTTP/3."""
    config = NGINX_PROXY.replace("http2 backlog=4096;", "backlog=4096; http2 on;")
    return {
        "newer nginx": replace(PEERS["nginx"], binary=str(prefix / "sbin/nginx"), config=config,
                               post_quantum=True),
        "newer caddy": replace(PEERS["caddy"], binary=str(prefix / "bin/caddy")),
    }


def manyshake(binary: Path, scheme: str = "http") -> Proxy:
    return full_featured(str(binary), "serve --workers 1 --no-tickets --listen {listen} --cert {cert}"
                                      f" --key {{key}} --to {scheme}://{{backend}}")


def full_featured(binary: str, arguments: str) -> Proxy:
    """A proxy that takes part in every scenario."""
    return Proxy(binary, arguments, alpn=("http/1.1", "h2", "h3"), post_quantum=True,
                 tickets={" --no-tickets": ""})
