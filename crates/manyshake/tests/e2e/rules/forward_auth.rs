//! `forward_auth`. The tests with oauth2-proxy cover a real service.

use super::*;
use crate::support::http::{HttpBackend, Protocol, RawHttp1};

/// Lets in whoever has the cookie `in`.
fn service(listener: Backend, protocol: Protocol) -> HttpBackend {
    HttpBackend::on(listener, protocol).answer(|request| match request.fields.get("cookie") {
        Some("in") => Message::response(202).field("remote-user", "ann"),
        _ => Message::response(401),
    })
}

fn signed_in(target: &str) -> Message {
    Message::get(target).field("cookie", "in")
}

/// A server in front of a service and a backend, both of which the test plays. `rule` has more keys.
fn played(global: &str, rule: &str, rest: &str) -> (Server, HttpBackend, HttpBackend) {
    let [service, backend] = [(); 2].map(|()| HttpBackend::new(Protocol::Http));
    let (url, to) = (service.url(), backend.url());
    let site =
        format!("to = '{to}'\nforward_auth = {{ url = '{url}/verify?a=1', {rule} }}\n{rest}");
    (Setup::site(global, &site).start(), service, backend)
}

/// Answers the next request, and returns it.
#[track_caller]
fn answer(backend: &HttpBackend, response: &Message) -> Message {
    let mut exchange = backend.accept();
    let request = exchange.whole_request();
    exchange.respond(response);
    request
}

#[test]
fn the_service_is_told_the_truth_and_the_backend_what_the_service_says() {
    let rule = "copy = ['Remote-User', 'Remote-Groups', 'X-Forwarded-User'], rename = { X-Mail = 'Remote-Email' }, \
        headers = { X-Original-URL = 'https://${request.host}${request.url}', X-Private = '' }";
    let rest = "request_headers.set = { X-Who = '${header.remote-user}' }";
    let (server, service, backend) = played("workers = 1", rule, rest);
    let forged = "X-Forwarded-Method X-Forwarded-Proto x_forwarded_host X-Forwarded-Uri X-Forwarded-For X-Real-IP \
        Forwarded X-Original-URL X-Original-Method Client-Cert Remote-User remote_user REMOTE.GROUPS Remote-Groups \
        X-Forwarded-User Remote-Email";
    let body = random_bytes(1, 300_000);
    let request = Message::request("PUT", "/a%20b?c").field("cookie", "in");
    let request = (forged.split(' ')).fold(request, |it, name| it.field(name, "forged"));
    let request = request.body(&body).trailer("remote_user", "forged");
    let has_forged = |message: &Message| format!("{message:?}").contains("forged");
    let granted = [
        ("Remote-User", "ann"),
        ("X-Forwarded-User", "an"),
        ("X-Mail", "a@b"),
        ("X-Other", "no"),
    ];
    let grant = (granted.iter()).fold(Message::ok("fine"), |it, (name, value)| {
        it.field(name, value)
    });
    let grant = grant.field("set-cookie", "a=1").field("set-cookie", "b=2");
    for version in Version::each() {
        std::thread::scope(|scope| {
            let front =
                scope.spawn(|| version.fetch(&server, &request.clone().field("x-private", "1")));
            let asked = answer(&service, &grant);
            assert_eq!(
                (&*asked.method, &*asked.target, &*asked.host),
                ("GET", "/verify?a=1", "localhost")
            );
            for (name, value) in [
                ("x-forwarded-method", "PUT"),
                ("x-forwarded-proto", "https"),
                ("x-forwarded-host", "localhost"),
                ("x-forwarded-uri", "/a%20b?c"),
                ("x-forwarded-for", "127.0.0.1"),
                ("x-real-ip", "127.0.0.1"),
                ("x-original-url", "https://localhost/a%20b?c"),
                ("cookie", "in"),
            ] {
                assert_eq!(asked.fields.get(name), Some(value), "{name}");
            }
            assert!(asked.body.is_empty() && !has_forged(&asked), "{asked:?}");
            assert_eq!(asked.fields.get("x-private"), None);

            let passed = answer(&backend, &Message::ok("in").field("set-cookie", "own=3"));
            let names = [
                "remote-user",
                "x-who",
                "x-forwarded-user",
                "remote-email",
                "x-mail",
                "x-other",
            ];
            let wanted = [
                Some("ann"),
                Some("ann"),
                Some("an"),
                Some("a@b"),
                None,
                None,
            ];
            assert_eq!(names.map(|name| passed.fields.get(name)), wanted);
            assert_same(&passed.body, &body);
            let mut guarded = passed.clone();
            guarded
                .fields
                .0
                .retain(|(name, _)| !name.to_lowercase().starts_with("x-original"));
            assert!(!has_forged(&guarded), "{passed:?}");
            let response = front.join().unwrap();
            assert_eq!(response.fields.all("set-cookie"), ["own=3", "a=1", "b=2"]);
        });
    }
    assert_eq!(service.connections(), 1);
}

#[test]
fn copied_headers_are_removed_where_the_rule_is_off_too() {
    let routes = "[[site.route]]\npath = '/open'\nforward_auth = false";
    let (server, service, backend) =
        played(TRUSTING, "copy = ['Remote-User', 'Authorization']", routes);
    let ask = |target: &str| {
        let forged = "Remote-User: a\r\nremote_user: a\r\nAuthorization: Basic a\r\nX-Forwarded-For: 192.0.2.1";
        let lines = format!("{forged}\r\nX-Forwarded-Uri: /open\r\nX-Forwarded-Proto: http");
        RawHttp1::send(
            &server,
            format!("GET {target} HTTP/1.1\r\nHost: a\r\n{lines}\r\n\r\n"),
        )
    };
    let seen = || {
        let fields = answer(&backend, &Message::ok("")).fields;
        ["remote-user", "remote_user", "authorization"].map(|name| fields.all(name).concat())
    };
    let _front = ask("/open");
    assert_eq!(seen(), ["", "", ""]);

    let _front = ask("/");
    let asked = answer(&service, &Message::ok("")).fields;
    let names = [
        "authorization",
        "x-forwarded-for",
        "x-forwarded-proto",
        "x-forwarded-uri",
    ];
    assert_eq!(
        names.map(|name| asked.get(name).unwrap()),
        ["Basic a", "192.0.2.1", "http", "/"]
    );
    assert_eq!(seen(), ["", "", ""]);

    let _front = RawHttp1::send(
        &server,
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: Remote-User, Authorization\r\n\r\n",
    );
    answer(
        &service,
        &Message::ok("")
            .field("remote-user", "ann")
            .field("authorization", "Bearer b"),
    );
    assert_eq!(seen(), ["ann", "", "Bearer b"]);
}

#[test]
fn any_other_answer_goes_to_the_client() {
    let (server, service, backend) = played("", "", "early_hints = '</secret.css>'");
    for version in Version::each() {
        let mut client = version.connect(&server);
        for status in [302, 401, 403, 500] {
            let mut front = client.send(&Message::get("/"));
            answer(
                &service,
                &Message::response(status)
                    .field("location", "/in")
                    .body("no"),
            );
            let head = front.head();
            assert_eq!(
                (head.status, head.fields.get("location")),
                (status, Some("/in"))
            );
            assert_eq!(front.body().unwrap(), b"no");
        }
    }
    assert_eq!(backend.connections(), 0);
    assert_eq!(server.metric("rule_refusals_total rule=forward_auth"), 12);
}

#[test]
fn sign_in_turns_a_401_into_a_redirect() {
    let url = "sign_in = '/oauth2/start?rd=${request.url}'";
    for (rule, location) in [
        (url, "/oauth2/start?rd=/a?b=1&c=%2520"),
        ("sign_in = true", "https://sso/"),
    ] {
        let (server, service, _backend) = played("", rule, "");
        for version in Version::each() {
            let ask = |status| {
                let mut front = version.connect(&server).send(&Message::get("/a?b=1&c=%20"));
                let refusal = Message::response(status).field("location", "https://sso/");
                answer(&service, &refusal.field("set-cookie", "a="));
                front.response()
            };
            let Message { status, fields, .. } = ask(401);
            assert_eq!((status, fields.get("set-cookie")), (302, Some("a=")));
            let given = fields.get("location").unwrap();
            assert!(!given.contains('&'), "{given}");
            let decoded = manyshake_http::path::decode(given.as_bytes());
            assert_eq!(decoded, location.replace("%2520", "%20").as_bytes());
            assert_eq!(ask(403).status, 403);
        }
    }
}

#[test]
fn a_service_that_fails_lets_nobody_in() {
    let dead = Backend::dead();
    let routes = format!(
        "[[site.route]]\npath = '/dead'\nforward_auth = 'http://{}'",
        dead.url()
    );
    let (server, service, backend) = played("", "timeout = '300ms'", &routes);
    assert_statuses(&server, &[(Message::get("/dead"), 502)]);
    let ask = || {
        (
            Version::Http2.connect(&server).send(&Message::get("/")),
            service.accept(),
        )
    };

    let (mut front, _silent) = ask();
    assert_eq!(front.response().status, 504);

    let (mut front, mut cut) = ask();
    cut.start_response(&Message::response(200));
    drop(cut);
    assert_eq!(front.response().status, 502);

    let (mut front, mut endless) = ask();
    endless.start_response(&Message::response(200));
    endless.send_until_abandoned();
    assert!(matches!(front.response().status, 502 | 504));
    assert_eq!(backend.connections(), 0);
}

#[test]
fn it_is_inherited_lifted_and_not_got_round() {
    let (service, backend) = (
        service(Backend::tcp(), Protocol::Http),
        HttpBackend::saying("in"),
    );
    let site = format!(
        "names = 'localhost'\nto = '{}'\n[[site.route]]\npath = '/admin'\nforward_auth = '{}'\n\
        [[site.route]]\npath = '/admin/files'\nreply = 'in'\n[[site.route]]\npath = '/admin/ping'\nforward_auth = false",
        backend.url(),
        service.url()
    );
    let check = Setup::site("", &site).run("check").succeeds();
    assert_contains(&check, "forward_auth of /admin");
    assert_statuses(
        &Setup::site("", &site).start(),
        &[
            (Message::get("/"), 200),
            (Message::get("/admin"), 401),
            (signed_in("/admin"), 200),
            (Message::get("/admin/files/a"), 401),
            (Message::get("/admin/ping"), 200),
            (Message::get("/ADMIN/"), 401),
            (Message::get("/%61dmin/"), 401),
            (Message::get("/x/..;/admin/"), 400),
            (Message::get("/admin/ping/..;/users"), 400),
            // The service may let `/admin/public/` in, and so would be asked about the wrong path.
            (signed_in("/admin/public/%2e%2e/users"), 400),
            (signed_in("/admin").host("public.test"), 421),
        ],
    );
}

#[test]
fn a_service_may_have_tls_a_unix_socket_or_a_twin() {
    let setup = Setup::new();
    let (unix, dead) = (
        service(Backend::unix(&setup.path("auth.sock")), Protocol::Http),
        Backend::dead(),
    );
    let (tls, h2c) = (
        service(Backend::tcp(), Protocol::HttpsH2),
        service(Backend::tcp(), Protocol::H2c),
    );
    let rules = [
        format!("'{}:/verify'", unix.url()),
        format!(
            "{{ url = '{}/a', ca = 'ca.pem', server_name = 'backend.test' }}",
            tls.url()
        ),
        format!("{{ url = ['http://{}/a', '{}/a'] }}", dead.url(), h2c.url()),
    ];
    for rule in rules {
        let server = Setup::site("", &format!("reply = 'in'\nforward_auth = {rule}")).start();
        assert_statuses(&server, &[(Message::get("/"), 401), (signed_in("/"), 200)]);
    }
}

#[test]
fn an_upgrade_and_a_body_that_waits_for_a_100_get_through() {
    let (server, service, backend) = played("", "", "");
    let upgrade = Message::get("/")
        .field("connection", "upgrade")
        .field("upgrade", "echo");
    let mut front = Version::Http1.connect(&server).send(&upgrade);
    let asked = answer(&service, &Message::ok("").field("set-cookie", "a=1"));
    assert_eq!(asked.fields.get("upgrade"), None);
    let mut back = backend.accept();
    back.start_response(
        &Message::response(101)
            .field("connection", "upgrade")
            .field("upgrade", "echo"),
    );
    let head = front.head();
    assert_eq!(
        (head.status, head.fields.get("set-cookie")),
        (101, Some("a=1"))
    );

    let upload = Message::post("/")
        .field("expect", "100-continue")
        .field("content-length", "2");
    for version in Version::each() {
        let mut front = version.connect(&server).start(&upload);
        assert_eq!(
            answer(&service, &Message::response(403))
                .fields
                .get("expect"),
            None
        );
        assert_eq!(front.head().status, 403);

        let mut front = version.connect(&server).start(&upload);
        answer(&service, &Message::ok(""));
        let mut back = backend.accept();
        back.respond(&Message::response(100));
        assert_eq!(front.head().status, 100);
        front.send("hi");
        front.finish();
        back.assert_receives("hi");
    }
}

#[test]
fn a_bad_rule_says_what_to_write() {
    for (rule, hint) in [
        ("'127.0.0.1:9091'", "http://127.0.0.1:9091/verify"),
        ("'tcp://127.0.0.1:9091'", "http://127.0.0.1:9091/verify"),
        ("'http://a/b c'", "%XX"),
        ("'http://a/?rd=$request_uri'", "no variables"),
        ("{ copy = 'A' }", "needs a `url`"),
        ("{ url = ['http://a/1', 'http://b/2'] }", "same path"),
        ("{ url = 'http://a', ca = 'ca.pem' }", "https://"),
        (
            "{ url = 'http://a', copy = 'Content-Length' }",
            "cannot copy",
        ),
        ("{ url = 'http://a', copy = 'Remote-*' }", "cannot copy"),
        ("{ url = 'http://a', sign_in = 'login' }", "https://"),
        (
            "{ url = 'http://a', headers = { A = '$remote_addr' } }",
            "${client.address}",
        ),
    ] {
        let outcome = Setup::site("", &format!("forward_auth = {rule}")).run("check");
        outcome.fails(1, &["config.toml:", hint]);
    }
}

#[test]
fn it_holds_on_a_when_route_and_after_a_rewrite() {
    let (service, backend) = (
        service(Backend::tcp(), Protocol::Http),
        HttpBackend::saying("in"),
    );
    let site = format!(
        "to = '{0}'\n[[site.route]]\npath = '/admin'\nforward_auth = {{ url = '{1}', copy = 'Remote-User' }}\n\
        [[site.route]]\nwhen.method = 'DELETE'\nforward_auth = '{1}'\n\
        [[site.route]]\nwhen.header.Remote-User = true\nreply = 418\n\
        [[site.route]]\npath = '/old/'\nrewrite = '/'",
        backend.url(),
        service.url()
    );
    assert_statuses(
        &Setup::site("", &site).start(),
        &[
            (Message::request("DELETE", "/old/a"), 401),
            (Message::get("/old/a"), 200),
            (Message::get("/old/admin/a"), 401),
            (signed_in("/old/admin/a"), 200),
            (Message::get("/").field("remote-user", "root"), 200),
        ],
    );
}

#[test]
fn a_request_is_asked_about_once_though_a_backend_redirects_it() {
    let routes = "[[site.route]]\npath = '/inner'\ninternal = true";
    let (server, service, backend) = played("", "copy = 'Remote-User'", routes);
    let mut front = Version::Http2.connect(&server).send(&Message::get("/"));
    answer(
        &service,
        &Message::ok("")
            .field("remote-user", "ann")
            .field("set-cookie", "a=1"),
    );
    answer(
        &backend,
        &Message::ok("").field("x-accel-redirect", "/inner"),
    );
    assert_eq!(
        answer(&backend, &Message::ok("")).fields.get("remote-user"),
        Some("ann")
    );
    assert_eq!(front.response().fields.all("set-cookie"), ["a=1"]);
}

#[test]
fn a_websocket_on_http2_is_asked_about_as_a_get() {
    let (server, service, backend) = played("", "", "");
    let request = Message::request("CONNECT", "/chat").field(":protocol", "websocket");
    let _front = Version::Http2.connect(&server).start(&request);
    assert_eq!(
        answer(&service, &Message::ok(""))
            .fields
            .get("x-forwarded-method"),
        Some("GET")
    );
    assert_eq!(
        backend.accept().request.fields.get("upgrade"),
        Some("websocket")
    );
}

#[test]
fn a_grpc_deadline_is_not_taken_for_the_services_yes() {
    let silent = HttpBackend::new(Protocol::H2c);
    let site = format!(
        "reply = 'in'\nforward_auth = {{ url = '{}', timeout = '300ms' }}",
        silent.url()
    );
    let server = Setup::site("", &site).start();
    for deadline in ["1n", "1H"] {
        let call = Message::post("/a.B/C").field("content-type", "application/grpc");
        let response = Version::Http2.fetch(&server, &call.field("grpc-timeout", deadline));
        assert_eq!(response.status, 504, "{deadline}");
    }
}

#[test]
fn only_a_final_2xx_is_a_yes() {
    let (server, service, backend) = played("", "copy = 'Remote-User'", "");
    let hint = Message::response(103).field("remote-user", "root");
    let switch = Message::response(101).field("connection", "upgrade");
    for version in Version::each() {
        let mut front = version.connect(&server).send(&Message::get("/"));
        let mut asked = service.accept();
        asked.respond(&hint);
        asked.respond(&Message::response(403));
        assert_eq!(front.head().status, 403);
        drop(asked);

        let mut front = version.connect(&server).send(&Message::get("/"));
        let mut asked = service.accept();
        asked.respond(&switch.clone().field("upgrade", "echo"));
        assert_eq!(front.head().status, 502);
    }
    assert_eq!(backend.connections(), 0);
}

#[test]
fn on_plain_http_the_service_is_told_so() {
    let [service, backend] = [(); 2].map(|()| HttpBackend::new(Protocol::Http));
    let config = format!(
        "[[site]]\nlisten = '127.0.0.1:0'\ntls = false\nto = '{}'\n\
        forward_auth = {{ url = '{}', copy = 'Remote-User' }}",
        backend.url(),
        service.url()
    );
    let server = Setup::new().config(config).start();
    let raw = RawHttp1::new(dial(server.addresses[server.addresses.len() - 1]));
    raw.write(
        "GET / HTTP/1.1\r\nHost: a.test\r\nX-Forwarded-Proto: https\r\nRemote_User: root\r\n\r\n",
    );
    let asked = answer(&service, &Message::ok("").field("remote-user", "ann"));
    assert_eq!(asked.fields.all("x-forwarded-proto"), ["http"]);
    let seen = answer(&backend, &Message::ok("")).fields;
    assert_eq!(
        (seen.get("remote-user"), seen.get("remote_user")),
        (Some("ann"), None)
    );
}
