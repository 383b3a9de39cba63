//! The HTTP proxy with curl, nghttp2's tools, WebSocket, gRPC and the system's resolver.

mod balancing;
mod browsers;
mod compression;
mod nginx;
mod trust;

use crate::program::{Program, run};
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::fs;

/// The backend sends back the body, and the `Via` that it saw. `upload` is a file to send.
fn start_echo(protocol: Protocol) -> (Server, HttpBackend) {
    let backend = HttpBackend::new(protocol).answer(|request| {
        Message::ok(&request.body).field("seen", request.fields.get("via").unwrap())
    });
    let site = format!(
        "to = '{}'\nvia = true\nserver_timing = true\nearly_hints = '</a.css>'",
        backend.url()
    );
    let setup = Setup::site("", &site).file("upload", random_bytes(1, 3 << 20));
    (setup.file("small", [7; 1000]).start(), backend)
}

fn url(server: &Server) -> String {
    format!("https://localhost:{}/", server.address.port())
}

#[test]
fn curl_uploads_and_downloads_in_every_version() {
    for protocol in Protocol::each_plain() {
        let (server, _backend) = start_echo(protocol);
        for (version, upload) in [
            ("1.0", "--data-binary @upload"),
            ("1.1", "--data-binary @upload"),
            ("1.1", "--upload-file - <upload"),
            ("2", "--data-binary @upload"),
            ("2", "--upload-file - <upload"),
        ] {
            let line = format!(
                "curl -4sS --cacert ca.pem --http{version} -D - -o echo {} {upload}",
                url(&server)
            );
            assert_contains(&run(&server, &line), &format!("seen: {version} manyshake"));
            let [echo, upload] =
                ["echo", "upload"].map(|name| fs::read(server.path(name)).unwrap());
            assert_same(&echo, &upload);
        }
    }
}

#[test]
fn curl_sees_an_answer_that_comes_before_its_upload_ends() {
    let site = "max_body_bytes = '1MiB'\nto = 'http://127.0.0.1:1'";
    let server = Setup::site("", site)
        .file("upload", vec![0; 4 << 20])
        .start();
    let curl = "curl -4sS --cacert ca.pem --http2 --data-binary @upload";
    for _ in 0..5 {
        assert_contains(&run(&server, &format!("{curl} {}", url(&server))), "413");
    }
}

#[test]
fn curl_signs_in_with_ntlm_on_one_of_two_backends() {
    const CHALLENGE: &str = "NTLM TlRMTVNTUAACAAAAAAAAAAAAAAABAgAAAQIDBAUGBwg=";
    let backends = ["a", "b"].map(|name| {
        HttpBackend::new(Protocol::Http).serve(move |mut exchange| {
            let request = exchange.whole_request();
            let place = format!("{name}{}", exchange.connection);
            let token = request.fields.get("authorization").unwrap_or_default();
            let response = match token.starts_with("NTLM TlRMTVNTUAAB") {
                true => Message::response(401).field("www-authenticate", CHALLENGE),
                false => Message::ok(""),
            };
            exchange.respond(&response.field("place", place));
        })
    });
    let site = format!("to = {:?}", backends.each_ref().map(HttpBackend::url));
    let server = Setup::site("", &site).start();
    for place in ["a0", "b0", "a1"] {
        let curl = "curl -4fsS --cacert ca.pem --http1.1 --ntlm -u alice:secret -d body -D -";
        let heads = run(&server, &format!("{curl} {}", url(&server)));
        assert_eq!(
            heads.matches(&format!("place: {place}")).count(),
            2,
            "{heads}"
        );
    }
}

#[test]
fn nghttp_gets_hints_a_body_through_small_windows_and_a_trailer() {
    let (server, _backend) = start_echo(Protocol::Http);
    let nghttp = format!("nghttp https://{}/ -w 12 -W 14 --padding 9", server.address);
    run(&server, &format!("{nghttp} -d upload >echo"));
    assert_same(
        &fs::read(server.path("echo")).unwrap(),
        &random_bytes(1, 3 << 20),
    );

    let frames = run(&server, &format!("{nghttp} -nv --continuation -d small"));
    assert_contains(&frames, ":status: 103");
    assert_eq!(
        frames.matches("server-timing: connect").count(),
        2,
        "{frames}"
    );
}

#[test]
fn h2load_has_every_request_answered() {
    for protocol in Protocol::each_plain() {
        let (server, _backend) = start_echo(protocol);
        for mode in ["-m 50 -d small", "--h1 -d small", "--h1 -m 8"] {
            let report = run(
                &server,
                &format!("h2load -n 600 -c 4 {mode} https://{}/", server.address),
            );
            assert_contains(&report, "600 succeeded, 0 failed");
        }
    }
}

/// Runs `script` as the backend and then as the client, and returns what the client prints.
fn run_both_ends(scheme: &str, script: &str) -> String {
    let (_backend, port) = python_backend(script);
    let server = Setup::site("", &format!("to = '{scheme}://127.0.0.1:{port}'")).start();
    run(
        &server,
        &format!("{} {}", python(script), server.address.port()),
    )
}

/// Debian's Python, which its packages are for.
fn python(script: &str) -> String {
    let folder = env!("CARGO_MANIFEST_DIR");
    format!("/usr/bin/python3 -u {folder}/tests/interop/web/{script}")
}

/// With its port.
fn python_backend(script: &str) -> (Program, u16) {
    let mut backend = Program::start("/".as_ref(), &format!("{} serve", python(script)));
    backend.wait_until("it listens", |backend| backend.stdout().ends_with(b"\n"));
    let port = String::from_utf8(backend.stdout()).unwrap();
    (backend, port.trim().parse().unwrap())
}

#[test]
fn a_websocket_carries_messages_pings_and_its_close() {
    assert_eq!(
        run_both_ends("http", "websocket_peer.py"),
        "chat\necho\npong\n4000 bye\n"
    );
}

#[test]
fn grpc_carries_calls_streams_and_errors() {
    assert_eq!(
        run_both_ends("h2c", "grpc_peer.py"),
        "unary 1\nstream\nNOT_FOUND no such thing\nABORTED after 1\n"
    );
}

/// Has names looked up in the file `hosts`, by way of the file `nsswitch.conf`.
const PRIVATE_HOSTS: &str = r#"exec unshare -rm sh -c 'mount --bind hosts /etc/hosts &&
    mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$0" "$@"' "$0" "$@""#;

#[test]
fn a_backend_whose_name_does_not_resolve_is_down_until_it_does() {
    let (late, other) = (HttpBackend::saying("late"), HttpBackend::saying("other"));
    let url = late.url().replace("127.0.0.1", "app.test");
    let setup = || {
        let site = format!(
            "to = '{}'\n[[site.route]]\npath = '/late'\nto = '{url}'",
            other.url()
        );
        Setup::site("resolve_interval = '50ms'", &site)
            .file("hosts", "")
            .file("nsswitch.conf", "hosts: files\n")
            .after(PRIVATE_HOSTS)
    };
    let outcome = setup().run("check");
    assert_contains(
        &outcome.stderr,
        &format!("cannot resolve the backend {url}"),
    );
    outcome.succeeds();

    let server = setup().start();
    let mut client = Version::Http2.connect(&server);
    assert_eq!(server.metric("backend_up"), 1);
    assert_eq!(client.fetch(&Message::get("/")).text(), "other");
    assert_eq!(client.fetch(&Message::get("/late")).status, 502);
    server.edit("app.test", "new.test");
    server.reload();
    server.write("hosts", "127.0.0.1 new.test\n");
    server.wait_for_metric("backend_up", 2);
    assert_eq!(client.fetch(&Message::get("/late")).text(), "late");
}

#[test]
fn a_backends_name_is_followed_to_its_new_address() {
    let old = Backend::tcp();
    let port = old.address().port();
    let new = Backend::tcp_at(([127, 0, 0, 2], port).into());
    let _backends = [(old, "old"), (new, "new")].map(|(listener, text)| {
        HttpBackend::on(listener, Protocol::Http).answer(move |_| Message::ok(text))
    });
    let server = Setup::site(
        "resolve_interval = '50ms'",
        &format!("to = 'http://app.test:{port}'"),
    )
    .file("hosts", "127.0.0.1 app.test\n")
    .file("nsswitch.conf", "hosts: files\n")
    .after(PRIVATE_HOSTS)
    .start();
    let mut client = Version::Http2.connect(&server);
    assert_eq!(client.fetch(&Message::get("/")).text(), "old");

    // In place, so that the name is never missing and no other resolver is asked.
    let hosts = fs::File::options().write(true).open(server.path("hosts"));
    std::io::Write::write_all(&mut hosts.unwrap(), b"127.0.0.2").unwrap();
    wait_until("the new address is used", || {
        client.fetch(&Message::get("/")).text() == "new"
    });
}
