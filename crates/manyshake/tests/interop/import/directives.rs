//! Configurations that between them use each directive.

use super::request::{PASSWORD, Probe};
use super::{Pair, assert_reached, connect};
use crate::support::*;

#[test]
fn backends_get_the_same_targets_and_headers() {
    let http = r#"
        proxy_set_header X-One http; add_header X-Level http;
        upstream pool { least_conn; server unix:{dir}/a.sock weight=2 max_conns=9; server unix:{dir}/b.sock backup; keepalive 4; }
        map $arg_v $version { default none; 1 one; ~^(\d)$ "digit-$1"; }
        map $http_x_token $token { "" anonymous; default $http_x_token; }
        server {
            listen {front};
            location / { proxy_pass http://a; }
            location /strip/ { proxy_pass http://b/; proxy_set_header X-Two $token; }
            location /text { proxy_pass http://b/new; add_header X-Own own always; add_header X-Own more; }
            location = /one { proxy_pass http://b/exact; }
            location /tcp/ { proxy_pass http://{tcp}/; proxy_hide_header X-Backend; expires 1h; }
            location /host/ { proxy_pass http://pool; proxy_set_header Host $host; proxy_set_header X-One ""; proxy_hide_header X-Backend; }
            location ~ ^/u/(?<name>[a-z]+)/(.+)$ { proxy_pass http://b/user/$2?name=$name; }
            location /map { proxy_pass http://unix:{dir}/b.sock:/mapped; proxy_set_header X-Two $version; }
            location /break/ { rewrite ^/break/(.*)$ /broken/$1?from=x break; proxy_pass http://b/ignored/; }
            location /grpc/ { grpc_pass unix:{dir}/h2.sock; grpc_set_header X-Two $request_method; grpc_set_header Host h2; }
            location /cut/ { rewrite ^/cut(/.*)$ $1 break; proxy_pass http://b; }
            location /cookie { proxy_pass http://{tcp}; proxy_cookie_flags id secure; proxy_read_timeout 90s; }
            location /raw/ { set $backend http://b; proxy_pass $backend$request_uri; proxy_buffering off; proxy_request_buffering off; }
        }"#;
    let pair = Pair::new(http, &[]);
    let words = [
        "strip", "text", "texts", "one", "tcp", "host", "u", "map", "break", "grpc", "raw", "cut",
        "a",
    ];
    let answers = pair.compare("site.test", &words, 1200, 1);
    let marks = [
        "200 a",
        "200 b GET /news",
        "200 b GET /exact?v=1",
        "200 tcp",
        "200 b GET /user/",
        "200 b GET /mapped",
        "200 b GET /broken/",
        "200 h2",
        "301",
    ];
    assert_reached(&answers, &marks);
    assert_eq!(pair.same(&Probe::get("/tcp/moved")).status, 302);
    let cookies = ["set-cookie: id=1; Secure", "set-cookie: other=2"];
    assert_eq!(pair.same(&Probe::get("/cookie")).headers[..2], cookies);
    for (body_bytes, status) in [(1 << 20, 200), ((1 << 20) + 1, 413)] {
        assert_eq!(
            pair.same(&Probe {
                method: "POST",
                body_bytes,
                ..Probe::get("/")
            })
            .status,
            status
        );
    }
}

#[test]
fn returns_rewrites_and_ifs_give_the_same_answers() {
    let http = r#"
        map $http_user_agent $is_bot { default 0; ~*badbot 1; }
        map $uri $moved { /gone /elsewhere; }
        server { listen {front}; server_name other.test .wild.test; return 200 "text:other $host"; }
        server {
            listen {front} default_server; server_name site.test www.site.test;
            if ($host ~ ^www\.(.+)$) { return 301 https://$1$request_uri; }
            if ($request_method !~ ^(GET|HEAD|POST|OPTIONS)$) { return 405; }
            if ($moved) { return 308 $moved; }
            rewrite ^/old/(.*)$ /new/$1 last;
            rewrite ^/away/(.*) https://away.test/$1? permanent;
            location / { proxy_pass http://a; }
            location /new/ { proxy_pass http://b; }
            location /new/shut/ { deny all; }
            location ~ \.bak$ { return 404; }
            location /temp { rewrite ^/temp(.*)$ /t$1?x=1 redirect; }
            location /bot { if ($is_bot) { return 403; } proxy_pass http://b; }
            location /cors { if ($request_method = OPTIONS) { add_header X-Cors yes; return 204; } add_header X-Cors plain; proxy_pass http://b; }
            location /get { if ($request_method = GET) { return 200 text:get; } return 202 "text:$request_method"; }
            location /pick { if ($arg_v = 1) { proxy_pass http://b; } if ($scheme = https) { return 500; } proxy_pass http://a; }
            location /teapot { error_page 418 = @pot; return 418; }
            location @pot { rewrite ^ /pot break; proxy_pass http://b; }
            location /in { rewrite ^/in/(.*)$ /inside/$1 last; return 410; }
            location /inside/ { internal; proxy_pass http://b; }
        }"#;
    let pair = Pair::new(http, &[]);
    let words = [
        "old", "new", "shut", "away", "gone", "x.bak", "temp", "bot", "cors", "get", "pick",
        "teapot", "in", "inside",
    ];
    let answers = pair.compare("site.test", &words, 1500, 2);
    let marks = [
        "200 a",
        "200 b GET /new/",
        "200 b GET /pot",
        "200 b GET /inside/",
        "200 text:get",
        "202",
        "204",
        "301",
        "302",
        "308",
        "403",
        "404",
        "405",
        "410",
    ];
    assert_reached(&answers, &marks);
    for (host, status) in [
        ("www.site.test", 301),
        ("WWW.site.test:81", 301),
        ("other.test", 200),
        ("a.wild.test", 200),
        ("unknown.test", 200),
    ] {
        assert_eq!(
            pair.same(&Probe {
                host: host.into(),
                ..Probe::get("/x?y")
            })
            .status,
            status,
            "{host}"
        );
    }
}

#[test]
fn files_are_found_in_the_same_places() {
    let http = r#"
        server {
            listen {front}; root {dir}/www; index home.html index.html;
            error_page 404 /missing.html;
            location /alias/ { alias {dir}/other/; expires 7d; }
            location /bare { alias {dir}/other; }
            location /root/ { root {dir}/other; add_header X-Root yes; }
            location ~ ^/img/(.+\.png)$ { alias {dir}/other/$1; }
            location = /single { alias {dir}/other/x.png; }
            location /spa/ { try_files $uri $uri/ /spa/index.html; }
            location /page/ { try_files $uri $uri.html =404; }
            location /app/ { limit_except GET { deny all; } try_files $uri @app; }
            location /void/ { try_files /dev/null @app; }
            location @app { proxy_pass http://a; }
            location /old/ { limit_except GET { deny all; } if (!-e $request_filename) { rewrite ^ /spa/index.html last; } }
            location /cut/ { rewrite ^/cut(/.*)$ /page$1 break; }
            location /zip/ { gzip on; gzip_http_version 1.0; gzip_min_length 1; gzip_types *; return 200 text:short; }
        }"#;
    let files = [
        "www/index.html",
        "www/missing.html",
        "www/a/home.html",
        "www/a/index.html",
        "www/x.png",
        "www/spa/index.html",
        "www/spa/x.png",
        "www/page/a.html",
        "www/page/x.png",
        "www/app/x.png",
        "www/old/x.png",
        "www/old/index.html",
        "other/x.png",
        "other/a/index.html",
        "other/root/x.png",
    ];
    let pair = Pair::new(http, &files);
    let words = [
        "alias", "bare", "root", "img", "single", "spa", "page", "app", "void", "old", "cut", "a",
        "a", "x.png", "x.png", "x.png",
    ];
    let answers = pair.compare("site.test", &words, 2500, 3);
    let marks = [
        "200 file:www/a/home",
        "200 file:other/x",
        "200 file:other/root/x",
        "200 file:www/spa/index",
        "200 file:www/page/a",
        "200 a",
        "301",
        "404 file:www/missing",
    ];
    assert_reached(&answers, &marks);
    for target in [
        "/app/x.png",
        "/old/x.png",
        "/cut/x.png",
        "/img/x.png",
        "/bare/a/",
        "/alias/a/",
        "/single",
    ] {
        assert_eq!(pair.same(&Probe::get(target)).status, 200, "{target}");
    }
}

#[test]
fn the_same_types_are_compressed() {
    let http = "types { text/css css; image/svg+xml svg; } gzip on; gzip_http_version 1.0; gzip_types text/css;
        server { listen {front}; root {dir}/www; location /off/ { gzip off; } }";
    let pair = Pair::new(http, &["www/a"]);
    for (name, is_compressed) in [("a.css", true), ("a.svg", false), ("off/a.css", false)] {
        super::write(
            pair.folder.path(),
            &format!("www/{name}"),
            &"text ".repeat(200),
        );
        let answer = pair.same(&Probe {
            headers: vec!["Accept-Encoding: gzip"],
            ..Probe::get(&format!("/{name}"))
        });
        assert_eq!(
            answer.headers == ["content-encoding: gzip"],
            is_compressed,
            "{name}"
        );
    }
}

#[test]
fn the_same_clients_are_let_in() {
    let http = r#"
        set_real_ip_from 127.0.0.6/31; real_ip_header X-Forwarded-For; real_ip_recursive on;
        server {
            listen {front};
            auth_basic Staff; auth_basic_user_file users;
            location / { proxy_pass http://a; }
            location /open/ { auth_basic off; proxy_pass http://a; }
            location /lan/ { auth_basic off; deny 127.0.0.2; allow 127.0.0.0/30; allow 10.0.0.0/8; deny all; proxy_pass http://b; }
            location /any/ { satisfy any; deny all; proxy_pass http://b; }
            location /early { deny all; return 200 text:before-the-rules; }
            location /write/ { auth_basic off; limit_except GET { auth_basic Write; } proxy_pass http://b; }
            location /sso/ {
                auth_basic off; auth_request /verify; auth_request_set $user $upstream_http_remote_user;
                proxy_set_header Remote-User $user; proxy_pass http://b;
            }
            location /portal/ { auth_basic off; auth_request /verify; error_page 401 = @login; proxy_pass http://b; }
            location @login { return 302 https://login.test/; }
            location = /verify { internal; proxy_pass http://unix:{dir}/auth.sock; proxy_pass_request_body off; proxy_set_header Content-Length ""; }
        }"#;
    let pair = Pair::new(http, &[]);
    let answers = pair.compare(
        "site.test",
        &[
            "open", "lan", "any", "early", "write", "sso", "portal", "verify", "a",
        ],
        1200,
        4,
    );
    assert_reached(
        &answers,
        &[
            "200 a GET /a",
            "200 b GET /lan",
            "200 b GET /any",
            "200 text",
            "200 b GET /sso",
            "302",
            "401",
            "403",
            "404",
        ],
    );
    let answer = pair.same(&Probe {
        headers: vec!["X-Token: bob", "Remote-User: forged"],
        ..Probe::get("/sso/")
    });
    assert!(answer.body.ends_with("user=bob"), "{answer:?}");
}

#[test]
fn satisfy_any_asks_everybody_for_the_password_and_says_so() {
    let http = "server { listen {front}; location / { satisfy any; allow 127.0.0.5; deny all;
        auth_basic x; auth_basic_user_file users; proxy_pass http://a; } }";
    let pair = Pair::new(http, &[]);
    assert_eq!(pair.same(&Probe::get("/")).status, 401);
    assert_eq!(
        pair.same(&Probe {
            headers: vec![PASSWORD],
            ..Probe::get("/")
        })
        .status,
        200
    );
    assert_eq!(
        pair.ask(&Probe {
            source: 5,
            ..Probe::get("/")
        })
        .map(|it| it.status),
        [200, 401]
    );
    assert_contains(&pair.notes, "ours.conf:2: `satisfy any`");
}

#[test]
fn a_rate_limit_has_the_same_burst() {
    let http = "limit_req_zone $binary_remote_addr zone=slow:1m rate=1r/m; limit_req_status 429;
        server { listen {front}; location / { proxy_pass http://a; } location /login { limit_req zone=slow burst=2 nodelay; proxy_pass http://a; } }";
    let pair = Pair::new(http, &[]);
    let statuses = ["/login", "/logins", "/", "/login/x", "/login", "/"]
        .map(|it| pair.same(&Probe::get(it)).status);
    assert_eq!(statuses, [200, 200, 200, 200, 429, 200]);
}

#[test]
fn what_is_not_translated_is_closed_and_the_rest_is_served() {
    let config = r#"http { {quiet} limit_conn_zone $binary_remote_addr zone=z:1m; geo $inside { default 0; }
        server {
            listen {front};
            location / { proxy_pass http://{tcp}; }
            location /limited/ { limit_conn z 1; proxy_pass http://{tcp}; location /limited/deep/ { proxy_pass http://{tcp}; } }
            location /geo { if ($inside = 0) { return 403; } proxy_pass http://{tcp}; }
            location ~ ^/twice/(a)\1 { return 403; }
        } }"#;
    let pair = Pair::whole(config, &[], 1);
    for target in ["/limited/", "/limited/deep/x", "/geo", "/twice/aa"] {
        assert_eq!(pair.ask(&Probe::get(target))[1].status, 403, "{target}");
    }
    assert_eq!(pair.same(&Probe::get("/other")).status, 200);
    for line in 5..=7 {
        assert_contains(&pair.toml, &format!("ours.conf:{line}: "));
        assert!(pair.notes.lines().any(|it| it.starts_with("closed: ") && it.contains(&format!("ours.conf:{line}: "))));
    }
}

#[test]
fn tls_has_the_same_versions_and_asks_for_the_same_certificates() {
    let site = "ssl_certificate site.pem; ssl_certificate_key site.pem; ssl_protocols TLSv1.3;
        location / { proxy_pass http://a; proxy_set_header X-One $scheme; }";
    let tls12 = Tls::version(&rustls::version::TLS12);
    let pair = Pair::new(&format!("server {{ listen {{front}} ssl; {site} }}"), &[]);
    for address in [pair.theirs, pair.ours.address] {
        assert_contains(
            &Probe::get("/")
                .exchange(Tls::new().over(connect(address, 1)).handshake().unwrap())
                .body,
            "one=https",
        );
        assert!(tls12.over(connect(address, 1)).handshake().is_err());
    }
    let verify = "ssl_verify_client on; ssl_client_certificate ca.pem;";
    let pair = Pair::new(
        &format!("server {{ listen {{front}} ssl; {verify} {site} }}"),
        &[],
    );
    assert_eq!(
        Probe::get("/")
            .exchange(
                Tls::new()
                    .over(connect(pair.theirs, 1))
                    .handshake()
                    .unwrap()
            )
            .status,
        400
    );
    let refused = Tls::new().over(connect(pair.ours.address, 1)).handshake();
    assert!(refused.and_then(|mut client| client.receive()).is_err());
}

#[test]
fn streams_go_to_the_same_backends() {
    let backends = ["one", "two", "rest"].map(|name| {
        Backend::tcp().serve(move |mut socket| {
            read_record(&socket);
            std::io::Write::write_all(&mut socket, name.as_bytes())
        })
    });
    let [one, two, rest] = backends.each_ref().map(Backend::url);
    let module = "load_module /usr/lib/nginx/modules/ngx_stream_module.so;";
    let by_name = format!(
        "map $ssl_preread_server_name $to {{ hostnames; one.test {one}; *.two.test two; default {rest}; }}
         upstream two {{ server {two}; }} server {{ listen {{front}}; ssl_preread on; proxy_pass $to; deny 127.0.0.5; }}"
    );
    let plain = format!(
        "server {{ listen {{front}}; proxy_pass {one}; proxy_timeout 1m; allow 127.0.0.1; deny all; }}"
    );
    for (stream, expected) in [
        (by_name, ["one", "two", "rest", ""]),
        (plain, ["one", "one", "one", ""]),
    ] {
        let pair = Pair::whole(&format!("{module} stream {{ {stream} }}"), &[], 0);
        for address in [pair.theirs, pair.ours.address] {
            let answers = [
                ("one.test", 1),
                ("a.two.test", 1),
                ("other.test", 1),
                ("one.test", 5),
            ]
            .map(|(name, source)| {
                let mut client = Tls::new().name(name).over(connect(address, source));
                let _ = client.tls.write_tls(&mut client.socket);
                let answer = String::from_utf8_lossy(&read_to_end(&client.socket).0).into_owned();
                // A refusal may be an alert.
                answer.replace(|c: char| !c.is_ascii_lowercase(), "")
            });
            assert_eq!(answers, expected, "{address}");
        }
    }
}
