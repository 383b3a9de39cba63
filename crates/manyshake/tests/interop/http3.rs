//! HTTP/3 with aioquic, ngtcp2's `gtlsclient`, Chromium and Firefox. The backend's `Via` shows the
//! version.

mod slow_link;

use crate::chromium::Chromium;
use crate::program::run;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use crate::{firefox, network};
use std::fs;
use std::sync::{Arc, Mutex};

const LEN: usize = 1_500_000;

/// Waits until its requests come by HTTP/3. Then it reports a SHA-256 of each body, and what the
/// browser says brought it. The image holds back the load event.
const PAGE: &str = r#"<body><script>
async function show(path, options) {
  const response = await fetch(path, options), body = await response.arrayBuffer();
  const digest = new Uint8Array(await crypto.subtle.digest('SHA-256', body));
  const timing = () => performance.getEntriesByName(response.url)[0];
  while (!timing()) await new Promise(wake => setTimeout(wake, 10));
  document.body.append(`${path} ${timing().nextHopProtocol} ${digest.join()};`);
  return body;
}
async function switched() {
  for (let tries = 0; tries < 2000; tries++) {
    if (await (await fetch('/via')).text() == '3 manyshake') return;
    await new Promise(wake => setTimeout(wake, 20));
  }
}
switched().then(() => show('/large')).then(body => show('/echo', {method: 'POST', body}))
  .finally(() => fetch('/done', {method: 'POST', body: document.body.innerText}));
</script><img src=/until-done>"#;

struct Site {
    server: Server,
    /// Every request.
    seen: Arc<Mutex<Vec<Message>>>,
    _backend: HttpBackend,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        Self::with(|setup| setup)
    }

    fn with(change: fn(Setup) -> Setup) -> Self {
        // Unlike a port, it is in reach from every network namespace.
        let folder = tempfile::tempdir().unwrap();
        let listener = Backend::unix(&folder.path().join("backend"));
        let seen = Arc::new(Mutex::new(Vec::<Message>::new()));
        let log = seen.clone();
        let _backend = HttpBackend::on(listener, Protocol::Http).answer(move |request| {
            log.lock().unwrap().push(request.clone());
            match &*request.target {
                "/" => Message::ok(PAGE).field("content-type", "text/html"),
                "/large" => Message::ok(random_bytes(1, LEN)),
                "/via" => Message::ok(request.fields.get("via").unwrap()),
                "/until-done" => {
                    wait_until("the page is done", || is_done(&log));
                    Message::ok("")
                }
                _ => Message::ok(&request.body),
            }
        });
        let site = format!(
            "to = '{}'\nvia = true\n[[site.route]]\npath = '/hinted'\nto = '{0}'\nearly_hints = '</a.css>'\nserver_timing = true",
            _backend.url()
        );
        let setup = Setup::site("early_data = true", &site).file("upload", random_bytes(2, LEN));
        Self {
            server: change(setup).start(),
            seen,
            _backend,
            _folder: folder,
        }
    }

    /// The requests for `target` since the last call, of which there must be `count`.
    #[track_caller]
    fn take(&self, target: &str, count: usize) -> Vec<Message> {
        let requests: Vec<_> = self
            .seen
            .lock()
            .unwrap()
            .extract_if(.., |it| it.target == target)
            .collect();
        assert_eq!(requests.len(), count);
        assert!(
            requests
                .iter()
                .all(|it| it.fields.get("via") == Some("3 manyshake"))
        );
        requests
    }

    #[track_caller]
    fn assert_file(&self, name: &str, seed: u64) {
        assert_same(
            &fs::read(self.server.path(name)).unwrap(),
            &random_bytes(seed, LEN),
        );
        fs::remove_file(self.server.path(name)).unwrap();
    }

    fn url(&self) -> String {
        format!("https://localhost:{}/", self.server.address.port())
    }

    /// Waits for the report of [`PAGE`].
    #[track_caller]
    fn assert_page_came_whole(&self) {
        wait_until("the page is done", || is_done(&self.seen));
        let seen = self.seen.lock().unwrap().clone();
        let report = seen.iter().find(|it| it.target == "/done").unwrap();
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &random_bytes(1, LEN));
        let digest: Vec<_> = digest.as_ref().iter().map(u8::to_string).collect();
        for path in ["/large", "/echo"] {
            assert_contains(report.text(), &format!("{path} h3 {};", digest.join(",")));
            self.take(path, 1);
        }
    }

    /// Returns its log.
    fn gtlsclient(&self, flags: &str, path: &str) -> String {
        let port = self.server.address.port();
        let line = format!(
            "gtlsclient --exit-on-all-streams-close --no-quic-dump --no-http-dump --download=. \
             --handshake-timeout=60s {flags} 127.0.0.1 {port} https://localhost:{port}{path} 2>&1"
        );
        run(&self.server, &line)
    }
}

fn is_done(seen: &Mutex<Vec<Message>>) -> bool {
    seen.lock().unwrap().iter().any(|it| it.target == "/done")
}

#[test]
fn aioquic_downloads_uploads_and_sends_early_data() {
    let (site, root) = (Site::new(), env!("CARGO_MANIFEST_DIR"));
    // `.ci/interop` installs it there.
    let python = format!("{root}/../../target/aioquic/bin/python");
    let port = site.server.address.port();
    let report = run(
        &site.server,
        &format!("{python} {root}/tests/interop/http3/aioquic_peer.py {port}"),
    );
    assert_eq!(
        report,
        "/large 200\n/echo 200\n/fields 200\n/early 200\nearly data accepted: True\n"
    );
    site.assert_file("large", 1);
    site.assert_file("echo", 2);
    site.take("/early", 1);
    let fields = &site.take("/fields", 1)[0].fields;
    assert_eq!(fields.get("cookie"), Some("a=1; b=2"));
    for byte in (b'!'..=0xff).filter(|&byte| byte != 0x7f) {
        assert_eq!(
            fields.bytes(&format!("x-{byte}")),
            [[&[b'a'; 20][..], &[byte]].concat()]
        );
    }
}

#[test]
fn gtlsclient_gets_the_same_bytes_through_loss_and_small_windows() {
    let site = Site::new();
    for flags in [
        "",
        "--tx-loss=0.05 --rx-loss=0.05",
        "--max-data=20K --max-stream-data-bidi-local=5K",
    ] {
        site.gtlsclient(&format!("-q {flags}"), "/large");
        site.assert_file("large", 1);
        site.gtlsclient(&format!("-q {flags} -m POST -d upload"), "/echo");
        site.assert_file("echo", 2);
    }
    site.take("/large", 3);
}

#[test]
fn gtlsclient_is_told_when_it_must_keep_its_address() {
    let with_setting: fn(Setup) -> Setup = |setup| {
        let own = fs::read_to_string(setup.path("config.toml")).unwrap();
        setup.file("config.toml", format!("http3_migration = false\n{own}"))
    };
    for (site, value) in [(Site::new(), 0), (Site::with(with_setting), 1)] {
        let line = format!("remote transport_parameters disable_active_migration={value}");
        assert_contains(&site.gtlsclient("", "/via"), &line);
    }
}

#[test]
fn gtlsclient_gets_hints_and_trailers_on_more_streams_than_fit_at_once() {
    let site = Site::new();
    let log = site.gtlsclient("-n 150", "/hinted");
    for (part, count) in [
        ("[:status: 103]", 150),
        ("[:status: 200]", 150),
        ("[server-timing: connect", 300),
    ] {
        assert_eq!(log.matches(part).count(), count, "{part}");
    }
    site.take("/hinted", 150);
}

#[test]
fn chromium_follows_alt_svc_and_then_downloads_and_uploads() {
    let site = Site::new();
    // On QUIC it takes a private authority only for a host named here. The port is not ours.
    let browser = Chromium::new(&site.server).flags("--origin-to-force-quic-on=localhost:1");
    browser.dom(&site.url());
    site.assert_page_came_whole();
}

#[test]
fn firefox_follows_alt_svc_and_then_downloads_and_uploads() {
    let site = Site::with(|setup| network::apart(setup, &[]));
    let _browser = firefox::open(&site.server, &site.url());
    site.assert_page_came_whole();
}
