//! A slow client holds no backend: small bodies are gathered, and `buffer = true` spools any.

use super::{Proxy, each_pair};
use crate::files::start_without;
use crate::support::http::{Cut, HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::fs;

const BUFFER: &str = "buffer = true";
/// More than the socket buffers and windows on the way can hold.
const LARGE: usize = 24 << 20;

/// Whether the next request that the backend gets is one that is sent now.
#[track_caller]
fn assert_backend_is_free(version: Version, proxy: &Proxy) {
    let (request, _) = proxy.pass(version, &Message::get("/other"), &Message::ok(""));
    assert_eq!(request.target, "/other");
}

/// The server's open files in `spool`.
fn spool_files(server: &Server) -> usize {
    let links = fs::read_dir(server.proc_path("fd")).unwrap().flatten();
    let paths = links.flat_map(|link| fs::read_link(link.path()));
    paths
        .filter(|path| path.parent().is_some_and(|it| it.ends_with("spool")))
        .count()
}

/// `start` starts the server, whose `buffer_folder` is `spool`.
fn spooling(global: &str, start: impl FnOnce(Setup) -> Server) -> Proxy {
    let backend = HttpBackend::new(Protocol::Http);
    let site = format!("to = '{}'\n{BUFFER}", backend.url());
    let setup = Setup::site(&format!("buffer_folder = 'spool'\n{global}"), &site);
    fs::create_dir(setup.path("spool")).unwrap();
    Proxy {
        server: start(setup),
        backend,
    }
}

#[test]
fn a_small_body_is_gathered_before_a_backend_is_taken() {
    let body = random_bytes(1, 64 << 10);
    each_pair("", "", |version, proxy| {
        let head = Message::post("/slow").field("content-length", body.len().to_string());
        let mut front = version.connect(&proxy.server).start(&head);
        for part in body[..60_000].chunks(20_000) {
            front.send(part);
            assert_backend_is_free(version, proxy);
        }
        front.send(&body[60_000..]);
        front.finish();
        let mut back = proxy.backend.accept();
        assert_same(&back.whole_request().body, &body);
        back.respond(&Message::ok("thanks"));
        assert_eq!(front.response().text(), "thanks");
    });
}

#[test]
fn a_body_that_stalls_or_is_cut_short_reaches_no_backend() {
    for (setting, len) in [("", "5"), (BUFFER, "100000")] {
        let proxy = Proxy::with(Protocol::Http, "timeouts.request_body = '300ms'", setting);
        for version in Version::each() {
            let head = Message::post("/").field("content-length", len);
            let [mut stalled, mut cut] =
                [(); 2].map(|()| version.connect(&proxy.server).start(&head));
            cut.send("part");
            drop(cut);
            stalled.send("part");
            assert_eq!(stalled.response().status, 408);
        }
        assert_eq!(proxy.backend.connections(), 0);
    }
}

#[test]
fn a_spooled_request_goes_on_whole_and_with_a_length() {
    let (proxy, body) = (spooling("", Setup::start), random_bytes(2, 1 << 20));
    for version in Version::each() {
        let head = Message::post("/slow").field("expect", "100-continue");
        let mut front = version.connect(&proxy.server).start(&head);
        assert_eq!(front.head().status, 100);
        front.send(&body);
        wait_until("it is in a file", || spool_files(&proxy.server) == 1);
        assert_eq!(fs::read_dir(proxy.server.path("spool")).unwrap().count(), 0);
        assert_backend_is_free(version, &proxy);
        front.finish();
        let mut back = proxy.backend.accept();
        let request = back.whole_request();
        assert_same(&request.body, &body);
        let fields = ["content-length", "expect"].map(|name| request.fields.get(name));
        assert_eq!(fields, [Some("1048576"), None]);
        back.respond(&Message::ok("thanks"));
        assert_eq!(front.response().text(), "thanks");
        wait_until("the file is closed", || spool_files(&proxy.server) == 0);
    }
}

#[test]
fn a_backend_is_done_before_its_slow_client_has_read_anything() {
    let (proxy, body) = (spooling("", Setup::start), random_bytes(3, LARGE));
    for version in Version::each() {
        let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
        back.respond(&Message::ok(&body));
        drop(back);
        assert_eq!(spool_files(&proxy.server), 1);
        assert_same(&front.response().body, &body);
        wait_until("the file is closed", || spool_files(&proxy.server) == 0);
    }
}

#[test]
fn events_and_trailers_pass_and_a_cut_never_looks_whole() {
    each_pair("", BUFFER, |version, proxy| {
        let mut front = version.connect(&proxy.server).start(&Message::post("/"));
        front.finish();
        let mut back = proxy.backend.accept();
        back.start_response(&Message::response(200));
        assert_eq!(front.head().status, 200);
        for event in ["one", "two"] {
            back.send(event);
            front.assert_receives(event);
        }
        drop(back);
        assert_eq!(front.piece(), Err(Cut));

        let request = Message::post("/").body("question").trailer("x-sum", "1");
        let response = Message::ok("answer").trailer("x-sum", "2");
        let (request, response) = proxy.pass(version, &request, &response);
        let sums = [&request, &response].map(|it| it.trailers.get("x-sum"));
        assert_eq!(sums, [Some("1"), Some("2")]);
    });
}

#[test]
fn a_tunnel_is_not_spooled() {
    let proxy = Proxy::with(Protocol::Http, "", BUFFER);
    let head = "POST / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n";
    let raw = RawHttp1::send(
        &proxy.server,
        format!("{head}Content-Length: 2\r\n\r\n{{}}"),
    );
    let mut back = proxy.backend.accept();
    back.assert_receives("{}");
    let switch = Message::response(101).field("connection", "upgrade");
    back.respond(&switch.field("upgrade", "tcp"));
    let mut front = raw.exchange();
    assert_eq!(front.head().status, 101);
    raw.write("input");
    back.assert_receives("input");
    back.send("output");
    front.assert_receives("output");
}

#[test]
fn a_full_disk_refuses_a_request_and_only_slows_a_response() {
    let full = |setup| start_without(setup, &[libc::SYS_pwrite64], libc::ENOSPC);
    let (proxy, body) = (spooling("", full), random_bytes(4, LARGE));
    for version in Version::each() {
        let upload = Message::post("/").body(&body[..1 << 20]);
        assert_eq!(version.fetch(&proxy.server, &upload).status, 507);
        let (mut front, mut back) = proxy.ask(version, &Message::get("/"));
        let warnings = || proxy.server.log().matches("cannot keep a response").count();
        let (before, response) = (warnings(), Message::ok(&body));
        std::thread::scope(|scope| {
            scope.spawn(|| back.respond(&response));
            wait_until("the disk is found full", || warnings() > before);
            assert_same(&front.response().body, &body);
        });
    }
    (proxy.server).wait_for_line(&["cannot keep a request", "spool", "No space left"]);
}

#[test]
fn a_backend_can_ask_that_its_response_is_not_spooled() {
    let full = |setup| start_without(setup, &[libc::SYS_pwrite64], libc::ENOSPC);
    let (proxy, body) = (spooling("", full), random_bytes(4, LARGE));
    for (wish, is_spooled) in [("no", false), ("yes", true)] {
        let (mut front, mut back) = proxy.ask(Version::Http2, &Message::get("/"));
        let response = Message::ok(&body).field("x-accel-buffering", wish);
        std::thread::scope(|scope| {
            scope.spawn(|| back.respond(&response));
            if is_spooled {
                proxy.server.wait_for_log("cannot keep a response");
            }
            assert_same(&front.response().body, &body);
        });
        assert_eq!(
            proxy.server.log().contains("cannot keep a response"),
            is_spooled
        );
    }
}

#[test]
fn all_files_together_stay_under_their_limit() {
    let proxy = spooling("limits.buffer_files = '2MiB'", Setup::start);
    let upload = |len| Message::post("/").body(vec![7; len]);
    let status = |len| Version::Http1.fetch(&proxy.server, &upload(len)).status;
    assert_eq!(status(3 << 20), 413);

    let mut first = Version::Http1
        .connect(&proxy.server)
        .start(&Message::post("/"));
    first.send(vec![7; 1 << 20]);
    let on_disk = || {
        let links = fs::read_dir(proxy.server.proc_path("fd"))
            .unwrap()
            .flatten();
        let files = links.flat_map(|link| fs::metadata(link.path()));
        files.map(|file| file.len()).max()
    };
    wait_until("most of it is in a file", || on_disk() > Some(768 << 10));
    assert_eq!(status(2 << 20), 507);
    (proxy.server).wait_for_line(&["`limits.buffer_files` leaves no room"]);

    drop(first);
    wait_until("the files are closed", || spool_files(&proxy.server) == 0);
    let (request, _) = proxy.pass(Version::Http1, &upload(2 << 20), &Message::ok(""));
    assert_eq!(request.body.len(), 2 << 20);
}

#[test]
fn a_spooled_body_is_held_to_max_body_bytes() {
    let proxy = Proxy::with(Protocol::Http, "", "buffer = true\nmax_body_bytes = 10");
    for version in Version::each() {
        let mut front = version.connect(&proxy.server).start(&Message::post("/"));
        front.send("eleven byte");
        assert_eq!(front.response().status, 413);
    }
    assert_eq!(proxy.backend.connections(), 0);
}

#[test]
fn a_setting_that_cannot_work_is_an_error() {
    for (global, site, error) in [
        (
            "buffer_folder = 'gone'",
            "to = 'http://127.0.0.1:1'",
            "set `buffer_folder`",
        ),
        ("", "to = '127.0.0.1:1'", "`buffer` is for HTTP"),
        ("", "[[site.route]]\nreply = 204", "this route has no `to`"),
    ] {
        Setup::site(global, &format!("{site}\n{BUFFER}"))
            .run("check")
            .fails(1, &[error]);
    }
}
