"""The features of real sites, as replacements in each proxy's configuration, and their files."""

from collections.abc import Mapping

from .scenarios import Feature

Features = Mapping[Feature, Mapping[str, str]]

NGINX_PASS = "location / { proxy_pass http://app; }"
NGINX_SITES: Features = {
    "plain": {" ssl deferred": " deferred"},
    "rewrite": {NGINX_PASS: r"""location ~ ^/u/(?<id>[^/]+)$ {
      proxy_set_header Connection ""; proxy_set_header X-Id $id;
      proxy_set_header X-Real-IP $remote_addr;
      rewrite ^ /$id?id=$id break; proxy_pass http://app; }""",
                "events": "pcre_jit on; events"},
    "fastcgi": {"proxy_pass http://app;": """root {dir}/files; try_files $uri =404;
      fastcgi_keep_conn on; fastcgi_buffers 4 64k; fastcgi_buffer_size 64k;
      fastcgi_max_temp_file_size 0; include /etc/nginx/fastcgi.conf; fastcgi_pass app;""",
                "  upstream": "  open_file_cache max=1000;\n  upstream"},
    "auth": {NGINX_PASS: """location / {
      auth_request /auth; auth_request_set $user $upstream_http_remote_user;
      proxy_set_header Connection ""; proxy_set_header Remote-User $user; proxy_pass http://app; }
    location = /auth {
      internal; proxy_pass_request_body off; proxy_set_header Content-Length "";
      proxy_set_header Connection ""; proxy_set_header X-Forwarded-Method $request_method;
      proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Forwarded-Host $http_host;
      proxy_set_header X-Forwarded-Uri $request_uri; proxy_set_header X-Forwarded-For $remote_addr;
      proxy_pass http://app; }"""},
    "gzip": {"http2 on;": "http2 on; gzip on; gzip_vary on; gzip_types text/plain;"
             " proxy_buffer_size 64k;"},
}
HAPROXY_SITES: Features = {
    "plain": {" ssl crt {pem} defer-accept alpn h2,http/1.1": " defer-accept"},
    "rewrite": {"  server app": r"""  acl user path_reg ^/u/[^/]+$
  http-request set-header X-Id %[path,field(3,/)] if user
  http-request set-header X-Real-IP %[src]
  http-request replace-pathq ^/u/([^/]+)$ /\1?id=\1
  server app"""},
    "fastcgi": {"listen app": "fcgi-app php\n  docroot {dir}/files\nlisten app\n  use-fcgi-app php",
                "app {backend}": "app {backend} proto fcgi"},
    "gzip": {"  server app": "  compression algo gzip\n  compression type text/plain\n  server app"},
    "script": {"  nbthread": "  lua-load-per-thread {dir}/haproxy.lua\n  nbthread",
               "  server app": "  http-request lua.edge\n  server app"},
}
H2O_SSL = """  ssl:
    certificate-file: {cert}
    key-file: {key}
    key-exchange-tls1.3: [X25519MLKEM768, x25519]
    ocsp-update-interval: 0
    neverbleed: "OFF"
"""
H2O_SITES: Features = {
    "plain": {H2O_SSL: ""},
    "fastcgi": {'proxy.reverse.url: "http://{backend}/"': "file.dir: {dir}/files",
                "hosts:": "file.custom-handler:\n  extension: .php\n  fastcgi.timeout.keepalive: 600000"
                "\n  fastcgi.connect: {host: 127.0.0.1, port: {backend_port}, type: tcp}\nhosts:"},
    "gzip": {"hosts:": "compress: {gzip: 1}\nhosts:"},
}
MANYSHAKE_SITES: Features = {
    "plain": {'cert = "{cert}"\nkey = "{key}"': 'listen = "{listen}"\ntls = false',
              "--listen {listen} ": ""},
    "rewrite": {'to = "http://{backend}"': """to = "http://{backend}"
[[site.route]]
when.path = '^/u/(?<id>[^/]+)$'
rewrite = { to = "/${match.id}?id=${match.id}", keep_path = false }
request_headers.set = { X-Id = "${match.id}", X-Real-IP = "${client.address}" }"""},
    "fastcgi": {'to = "http:': 'root = "{dir}/files"\nto = "fastcgi:'},
    "auth": {"[[site]]": '[[site]]\nforward_auth = { url = "http://{backend}/auth",'
             ' copy = ["Remote-User"] }'},
    "gzip": {"[[site]]": "[[site]]\ncompress = true"},
    "script": {"[[site]]": '[[site]]\nscript = "{dir}/manyshake.lua"'},
    "observed": {"serve ": "serve --admin 127.0.0.1:0 --access-log {dir}/{role}.access ",
                 "[[site]]": 'log.format = "json"\n[[site]]'},
}

SCRIPTS = {
    "manyshake.lua": """function on_request(request)
  request.headers["x-seen"] = request.headers["user-agent"] or "nobody"
end
""",
    "haproxy.lua": """core.register_action("edge", { "http-req" }, function(txn)
  txn.http:req_set_header("x-seen", txn.f:req_fhdr("user-agent") or "nobody")
end)
""",
}
# Each proxy keeps its connections, and each connection keeps a child.
PHP_FPM = ("php-fpm8.2 --nodaemonize --no-php-ini --fpm-config {config}", """error_log = /dev/stderr
[app]
user = daemon
listen = {backend}
listen.backlog = 4096
pm = static
pm.max_children = 300
""")
# The backend answers only what the feature has made of a request.
BACKEND_CHECKS: Mapping[Feature, str] = {
    "rewrite": 'if ($http_x_id != $arg_id) { return 400; } if ($http_x_real_ip = "") { return 400; }',
    "auth": "location = /auth { add_header Remote-User someone; return 204; }"
            ' location / { if ($http_remote_user != "someone") { return 400; } }',
}
