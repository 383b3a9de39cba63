//! What the access log's lines say.

mod files;

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use serde_json::{Value, json};
use std::io::Write;

/// With the log in `access.log`.
fn logging(format: &str, global: &str, site: &str) -> Setup {
    let log = format!("log.access = 'access.log'\nlog.format = '{format}'");
    Setup::site(&format!("{log}\n{global}"), site)
}

/// Waits until `file` has `count` lines, and no more.
#[track_caller]
fn lines_of(server: &Server, file: &str, count: usize) -> Vec<String> {
    let read = || std::fs::read_to_string(server.path(file)).unwrap_or_default();
    wait_until(&format!("{file} has {count} lines"), || {
        read().matches('\n').count() >= count
    });
    let lines: Vec<_> = read().lines().map(String::from).collect();
    assert_eq!(lines.len(), count, "{lines:#?}");
    lines
}

#[track_caller]
pub fn lines(server: &Server, count: usize) -> Vec<String> {
    lines_of(server, "access.log", count)
}

#[test]
fn the_flag_writes_the_combined_format_in_local_time() {
    let backend = HttpBackend::saying("hello");
    let setup = Setup::site("", &format!("to = '{}'", backend.url()));
    let server = setup
        .args(["--access-log", "access.log"])
        .after("export TZ=XYZ-5:30")
        .start();
    let request = Message::get("/a?b").field("user-agent", b"say \"\\\xff\t!");
    Version::each().for_each(|version| drop(version.fetch(&server, &request)));
    Version::Http1.fetch(
        &server,
        &Message::request("HEAD", "/").field("referer", "r"),
    );

    let ends = [
        r#""GET /a?b HTTP/1.1" 200 5 "-" "say \x22\x5c\xff\x09!""#,
        r#""GET /a?b HTTP/2.0" 200 5 "-" "say \x22\x5c\xff\x09!""#,
        r#""GET /a?b HTTP/3.0" 200 5 "-" "say \x22\x5c\xff\x09!""#,
        r#""HEAD / HTTP/1.1" 200 - "r" "-""#,
    ];
    for (line, end) in lines(&server, 4).iter().zip(ends) {
        let (start, rest) = line.split_once(" +0530] ").unwrap();
        let is_dated = start.len() == "127.0.0.1 - - [25/Dec/2026:19:30:00".len();
        assert!(is_dated && start.starts_with("127.0.0.1 - - ["), "{line}");
        assert_eq!(rest, end);
    }
}

#[test]
fn a_line_tells_of_the_request_as_it_came_and_the_response_as_it_left() {
    let format = "%A %p %{remote}p %v %V|%m %U %q %H %s %<s %I %O|%{host}i %{content-length}i %{x-a}i|\
        %{x-b}o %{content-length}o|%{ssl.protocol-version}x %{ssl.cipher}x %{ssl.cipher-bits}x \
        %{ssl.session-reused}x %{ssl.server-name}x|%{ssl.session-id}x";
    let backend = HttpBackend::saying("hello");
    let rules =
        "request_headers.set = { x-a = 'ours', host = 'inner' }\nresponse_headers.set.x-b = 'b'";
    let server = logging(format, "", &format!("to = '{}'\n{rules}", backend.url())).start();
    let tls = Tls::suite(rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_256_GCM_SHA384);
    let request = Message::post("/p?q").host("Other.test:1").body("abc");
    let request = request.field("x-a", "1").field("x-a", "2");

    let mut ids = Vec::new();
    for resumed in 0..2 {
        let socket = dial(server.address);
        let (port, remote) = (server.address.port(), socket.local_addr().unwrap().port());
        Version::Http1.over(&tls, socket).fetch(&request);
        let line = lines(&server, resumed + 1).pop().unwrap();
        let (rest, id) = line.rsplit_once('|').unwrap();
        let wanted = format!(
            "127.0.0.1 {port} {remote} localhost Other.test|POST /p ?q HTTP/1.1 200 200 3 5|\
             Other.test:1 3 1, 2|b 5|TLSv1.3 TLS_AES_256_GCM_SHA384 256 {resumed} localhost"
        );
        assert_eq!(rest, wanted);
        ids.push(id.to_owned());
    }
    assert!(ids[0].len() == 24 && ids[0] != ids[1], "{ids:?}");
}

#[test]
fn the_phases_of_a_request_add_up() {
    let format = "%{request-header-time}x %{request-body-time}x %{process-time}x %{response-time}x \
        %{request-total-time}x %{duration}x %D %{connect-time}x";
    let backend = HttpBackend::new(Protocol::Http);
    let server = logging(format, "", &format!("to = '{}'", backend.url())).start();
    // The first answer shows that the start of the second head has been read.
    let raw = RawHttp1::send(
        &server,
        "GET / HTTP/1.1\r\nHost: a\r\n\r\nPOST / HTTP/1.1\r\n",
    );
    let mut first = backend.accept();
    first.whole_request();
    first.respond(&Message::ok(""));
    drop(first);
    raw.response();
    lines(&server, 1);
    raw.write("Host: a\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut back = backend.accept();
    raw.write("1\r\n!\r\n0\r\n\r\n");
    back.whole_request();
    back.respond(&Message::ok("hello"));

    let line = lines(&server, 2).pop().unwrap();
    let micros: Vec<u64> = line
        .split(' ')
        .map(|time| time.replace('.', "").parse().unwrap())
        .collect();
    assert!(!micros.contains(&0), "{line}");
    assert_eq!(micros[0] + micros[1], micros[4], "{line}");
    assert_eq!([micros[..4].iter().sum::<u64>(); 2], micros[5..7], "{line}");
}

#[test]
fn the_json_format_is_json_whatever_the_client_sends() {
    let server = logging("json", "", "").start();
    let agent = b"\"}\\\t\xff\xc3\xa9";
    let response = Version::Http1.fetch(&server, &Message::get("/\"").field("user-agent", agent));
    let mut line: Value = serde_json::from_str(&lines(&server, 1)[0]).unwrap();
    assert!(line["time"].take().is_string() && line["seconds"].take().is_f64());
    assert!(line["request_id"].take().is_string());
    let wanted = json!({
        "time": null, "client": "127.0.0.1", "user": null, "host": "localhost", "method": "GET",
        "path": "/\"", "query": "", "protocol": "HTTP/1.1", "status": 200, "received": 0,
        "sent": response.body.len(), "seconds": null, "referer": null, "agent": "\"}\\\tÿé",
        "tls": "TLSv1.3", "site": "localhost", "route": "/", "backend": null, "error": null,
        "request_id": null,
    });
    assert_eq!(line, wanted);
}

#[test]
fn requests_that_we_refuse_or_redirect_are_logged_and_counted() {
    let global = "listen_http = '127.0.0.1:0'\nmax_header_bytes = 2048";
    let server = logging("%s %r", global, "[[site]]\nnames = 'other.test'").start();
    let large = format!("GET /large HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(3000));
    for request in [
        "\x01 \"\r\n\r\n",
        "GET /host HTTP/1.1\r\nHost: a,b\r\n\r\n",
        &large,
    ] {
        RawHttp1::send(&server, request).response();
    }
    Version::Http2.fetch(&server, &Message::get("/host").host("a,b"));
    Version::Http2.fetch(&server, &Message::get("/other").host("other.test"));
    let stdout = server.stdout();
    let plain = stdout
        .lines()
        .find_map(|line| line.strip_prefix("redirecting on "));
    for address in [plain.unwrap().parse().unwrap(), server.address] {
        let raw = RawHttp1::new(dial(address));
        raw.write("GET /plain HTTP/1.1\r\nHost: a\r\n\r\n");
        raw.response();
    }

    let wanted = [
        r"400 \x01 \x22",
        "400 GET /host HTTP/1.1",
        "431 GET /large HTTP/1.1",
        "400 GET /host HTTP/2.0",
        "421 GET /other HTTP/2.0",
        "301 GET /plain HTTP/1.1",
        "400 -",
    ];
    assert_eq!(lines(&server, wanted.len()), wanted);
    assert_eq!(server.metric("requests_total status=4xx"), 5);
}

#[test]
fn a_request_is_logged_though_its_client_leaves_or_the_server_stops() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = logging("%U %s %B", "", &format!("to = '{}'", backend.url())).start();
    let front = Version::Http2.connect(&server).send(&Message::get("/left"));
    let _unanswered = backend.accept();
    drop(front);
    assert_eq!(lines(&server, 1), ["/left 499 0"]);

    let mut front = Version::Http1.connect(&server).send(&Message::get("/cut"));
    let mut back = backend.accept();
    back.start_response(&Message::response(200));
    back.send("part");
    front.head();
    front.assert_receives("part");
    let log = std::fs::File::open(server.path("access.log")).unwrap();
    server.signal("INT");
    server.wait().succeeds();
    assert_eq!(
        std::io::read_to_string(log).unwrap(),
        "/left 499 0\n/cut 200 4\n"
    );
}

#[test]
fn a_tcp_site_logs_each_connection_with_its_bytes() {
    let backend = Backend::tcp().serve(|mut socket| {
        read_exactly(&mut socket, 3);
        socket.write_all(b"hello")
    });
    for (backend, end) in [
        (&backend, r#"200 5 "-" "-" 3"#),
        (&Backend::dead(), r#"502 - "-" "-" 0"#),
    ] {
        let server = Setup::proxy(backend)
            .args(["--access-log", "access.log"])
            .start();
        let mut client = server.connect();
        let _ = client.write_all(b"abc");
        let sent = read_to_end(client).0.len();
        let line = lines(&server, 1).remove(0);
        assert!(
            line.ends_with(&format!(r#"] "TCP localhost" {end}"#)),
            "{line}"
        );
        assert_eq!(server.metric("sent_bytes_total"), sent as u64);
    }
}

#[test]
fn the_user_is_named_only_after_a_right_password() {
    let setup = logging("%u %s", "", "basic_auth = 'users'");
    let server = setup
        .file("users", "ann:{SHA}0nofEXcSAJSXFLGvmfBIpBb11vQ=")
        .start();
    // ann:right and ann:wrong.
    for value in ["Basic YW5uOnJpZ2h0", "Basic YW5uOndyb25n"] {
        Version::Http1.fetch(&server, &Message::get("/").field("authorization", value));
    }
    assert_eq!(lines(&server, 2), ["ann 200", "- 401"]);
}

#[test]
fn the_client_is_the_one_behind_our_proxies() {
    let global = "accept_proxy_from = '127.0.0.1'\ntrusted_proxies = '192.0.2.0/24'";
    let server = logging("%h %{remote}p %A %p", global, "").start();
    for source in ["198.51.100.7", "192.0.2.7"] {
        let mut socket = dial(server.address);
        let header = format!("PROXY TCP4 {source} 203.0.113.1 5000 443\r\n");
        socket.write_all(header.as_bytes()).unwrap();
        let request =
            Message::get("/").field("x-forwarded-for", "10.0.0.1, 2001:db8::1, 192.0.2.8");
        Version::Http1.over(&Tls::new(), socket).fetch(&request);
    }
    let wanted =
        ["198.51.100.7", "2001:db8::1"].map(|client| format!("{client} 5000 203.0.113.1 443"));
    assert_eq!(lines(&server, 2), wanted);
}

#[test]
fn a_response_that_is_cut_short_is_not_logged_as_a_whole_one() {
    let backend = HttpBackend::new(Protocol::Http);
    let (format, to) = (
        "%s %B %{request-completion}x",
        format!("to = '{}'", backend.url()),
    );
    let server = logging(format, "", &to).start();
    let mut wanted = Vec::new();
    for version in Version::each() {
        for line in ["200 4 OK", "502 4 -", "200 4 -"] {
            let mut connection = version.connect(&server);
            let (mut front, mut back) = (connection.send(&Message::get("/")), backend.accept());
            back.start_response(&Message::response(200));
            back.send("part");
            front.head();
            front.assert_receives("part");
            match line {
                "200 4 OK" => {
                    back.finish();
                    assert_eq!(front.piece(), Ok(None));
                }
                "502 4 -" => {
                    drop(back);
                    assert!(front.piece().is_err());
                }
                _ => {
                    drop((front, connection));
                    back.wait_until_abandoned();
                }
            }
            wanted.push(line);
        }
    }
    let mut logged = lines(&server, wanted.len());
    logged.sort();
    wanted.sort();
    assert_eq!(logged, wanted);
}

#[test]
fn a_tcp_connection_that_its_backend_resets_is_not_logged_as_a_whole_one() {
    let backend = Backend::tcp();
    let to = format!("to = '{}'", backend.url());
    let server = logging("%s %{request-completion}x", "", &to).start();
    let (mut client, peer) = (server.connect(), backend.accept());
    client.close_notify();
    assert_eq!(read_to_end(peer).1, End::Clean);
    assert_eq!(read_to_end(client).1, End::Clean);
    assert_eq!(lines(&server, 1), ["200 OK"]);

    let (mut client, peer) = (server.connect(), backend.accept());
    client.write_all(b"ab").unwrap();
    // To close with a byte unread is to reset.
    read_exactly(&peer, 1);
    drop(peer);
    assert_ne!(read_to_end(client).1, End::Clean);
    assert_eq!(lines(&server, 2)[1], "502 -");
}
