//! WebSockets, and a 413 to an upload, on each version of HTTP.

use crate::chromium::Chromium;
use crate::program::{Program, run};
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use crate::{firefox, network};
use std::fs;
use std::sync::{Arc, OnceLock};

/// Waits until its requests come by the version in its query, and reports what happens then. The
/// image holds back the load event.
const PAGE: &str = r#"<body><script>
const report = [];
async function test() {
  while (await (await fetch('/via')).text() != `${location.search.slice(1)} manyshake`)
    await new Promise(wake => setTimeout(wake, 20));
  const socket = new WebSocket(`wss://${location.host}/ws`, 'chat'), text = 'abc'.repeat(200000);
  socket.onopen = () => socket.send(text);
  socket.onmessage = event => { report.push(socket.protocol, event.data == text); socket.send('close'); };
  const close = await new Promise(wake => socket.onclose = wake);
  report.push(close.code, close.reason);
  for (const path of ['/limited', '/refused', '/limited', '/refused']) {
    const upload = fetch(path, {method: 'POST', body: new Uint8Array(20e6)});
    report.push(await upload.then(async it => `${it.status} ${(await it.text()).length > 0}`).catch(String));
  }
}
test().finally(() => fetch('/done', {method: 'POST', body: report.join()}));
</script><img src=/until-done>"#;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/web");

struct Site {
    server: Server,
    report: Arc<OnceLock<String>>,
    _backends: (HttpBackend, Program, tempfile::TempDir),
}

impl Site {
    fn new(change: fn(Setup) -> Setup) -> Self {
        // Unlike ports, these sockets are in reach from every network namespace.
        let folder = tempfile::tempdir().unwrap();
        let line = format!("/usr/bin/python3 -u {FOLDER}/websocket_peer.py serve echo");
        let mut echo = Program::start(folder.path(), &line);
        echo.wait_until("it listens", |echo| echo.stdout().ends_with(b"\n"));
        let report = Arc::new(OnceLock::new());
        let (listener, heard) = (Backend::unix(&folder.path().join("web")), report.clone());
        let web = HttpBackend::on(listener, Protocol::Http).serve(move |mut exchange| {
            let response = match &*exchange.request.target.clone() {
                "/via" => Message::ok(exchange.request.fields.get("via").unwrap()),
                "/refused" => {
                    exchange.respond(&Message::response(413).body("no"));
                    return exchange.wait_until_abandoned();
                }
                "/until-done" => {
                    wait_until("the page is done", || heard.get().is_some());
                    Message::ok("")
                }
                "/done" => {
                    Message::ok(heard.get_or_init(|| exchange.whole_request().text().to_owned()))
                }
                _ => Message::ok(PAGE).field("content-type", "text/html"),
            };
            exchange.respond(&response);
        });
        let site = format!(
            "to = '{}'\nvia = true\n[[site.route]]\npath = '/limited'\nmax_body_bytes = '1MiB'\n\
             [[site.route]]\npath = '/ws'\nto = '{}'",
            web.url(),
            web.url().replace("/web", "/echo")
        );
        let log = "log.access = 'access.log'\nlog.format = '%U %s %H'";
        Self {
            server: change(Setup::site(log, &site)).start(),
            report,
            _backends: (web, echo, folder),
        }
    }

    fn url(&self, version: &str) -> String {
        format!(
            "https://localhost:{}/?{version}",
            self.server.address.port()
        )
    }

    /// The uploads and the WebSocket must have come by these versions.
    #[track_caller]
    fn assert_report(&self, uploads: &str, websocket: &str) {
        wait_until("the page is done", || self.report.get().is_some());
        let expected = format!("chat,true,4000,bye{}", ",413 true".repeat(4));
        assert_eq!(self.report.get(), Some(&expected));
        let log = || fs::read_to_string(self.server.path("access.log")).unwrap();
        wait_until("all is logged", || {
            log().contains("/done") && log().contains("/ws")
        });
        assert_contains(&log(), &format!("/ws 101 HTTP/{websocket}"));
        assert_eq!(
            log().matches(&format!("413 HTTP/{uploads}")).count(),
            4,
            "{}",
            log()
        );
    }
}

#[test]
fn chromium_has_a_websocket_and_sees_a_413_on_each_version() {
    // On QUIC it takes a private authority only for a host named here. The port is not ours.
    let quic = "--origin-to-force-quic-on=localhost:1 --enable-features=EnableWebsocketsOverHttp3";
    for (version, flags) in [
        ("1.1", "--disable-http2 --disable-quic"),
        ("2", "--disable-quic"),
        ("3", quic),
    ] {
        let site = Site::new(|setup| setup);
        Chromium::new(&site.server)
            .flags(flags)
            .dom(&site.url(version));
        site.assert_report(version, version);
    }
}

#[test]
fn firefox_has_a_websocket_and_sees_a_413_on_each_version() {
    let features = ["network.http.http3.enable", "network.http.http2.enabled"];
    // It has no WebSocket over HTTP/3, and uses TCP for one.
    for (version, websocket, off) in [("1.1", "1.1", 2), ("2", "2", 1), ("3", "", 0)] {
        let site = Site::new(|setup| network::apart(setup, &[]));
        let _browser = firefox::open_without(&site.server, &site.url(version), &features[..off]);
        site.assert_report(version, websocket);
    }
}

#[test]
fn aioquic_has_a_websocket_over_http3() {
    let Site {
        server, _backends, ..
    } = Site::new(|setup| setup);
    // `.ci/interop` installs it there.
    let python = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../target/aioquic/bin/python"
    );
    let line = format!(
        "{python} {FOLDER}/websocket_h3_peer.py {}",
        server.address.port()
    );
    let heard = run(&server, &line);
    let expected = [
        r"1 b'200' b'chat'",
        r"b'\x81\x05hello'",
        r"b'\x88\x05\x0f\xa0bye'",
    ];
    assert_eq!(heard.lines().collect::<Vec<_>>(), expected);
}
