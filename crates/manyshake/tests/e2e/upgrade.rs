//! SIGUSR2: a new binary takes the sockets over.

use crate::support::http::{HttpBackend, Message, RawHttp1, Version};
use crate::support::*;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Runs the program through a link that the test can replace.
const THROUGH_A_LINK: &str = r#"ln -s "$0" program && exec ./program "$@""#;

#[test]
fn no_client_is_turned_away_and_open_connections_go_on() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).config("timeouts.shutdown = '1ms'");
    let server = setup.args(["--workers", "2"]).start();
    let (mut open, is_over) = (server.connect(), AtomicBool::new(false));
    let _successors = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                server.connect().assert_echoes(b"at any moment");
            }
        });
        let second = Successor::of(&server, |name| server.signal(name));
        let held = server.connect();
        let third = Successor::of(&server, |name| second.signal(name));
        is_over.store(true, SeqCst);
        (held, second, third)
    });
    open.assert_echoes(b"still with the first");
    server.connect().assert_echoes(b"with the third");
    assert_contains(&server.admin_get("/healthz"), "200 OK");
    open.close_notify();
    assert_eq!(read_to_end(open).1, End::Clean);
    server.wait().succeeds();
}

#[test]
fn the_new_process_is_no_child_of_the_old_one() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    let mut keeps_it_alive = server.connect();
    let successor = Successor::of(&server, |name| server.signal(name));
    let parent = |id: &String| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let mut lines = status.lines();
        lines.find_map(|line| Some(line.strip_prefix("PPid:\t")?.into()))
    };
    let ancestors = std::iter::successors(Some(successor.0.to_string()), parent);
    let ancestors: Vec<_> = ancestors.collect();
    assert!(ancestors.len() > 1);
    assert!(!ancestors.contains(&server.proc_line("status", "Pid:")[0]));
    keeps_it_alive.assert_echoes(b"still with the first");
}

#[test]
fn a_scraper_is_sent_on_to_the_new_process() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    let (_keeps_it_alive, scraper) = (server.connect(), RawHttp1::new(dial(server.admin)));
    let is_kept = || {
        scraper.write("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n");
        scraper.response().fields.get("connection").is_none()
    };
    assert!(is_kept());
    let _successor = Successor::of(&server, |name| server.signal(name));
    assert!(!is_kept());
}

#[test]
fn the_new_process_reads_the_file_anew_and_may_have_other_workers() {
    for (old, new) in [(3, 2), (1, 3)] {
        let backends = ["old", "new"].map(HttpBackend::saying);
        let [old_workers, new_workers] = [old, new].map(|count| format!("workers = {count}"));
        let setup = Setup::site(&old_workers, &format!("to = '{}'", backends[0].url()));
        let run =
            r#"exec "$0" serve --config config.toml --listen 127.0.0.1:0 --admin 127.0.0.1:0"#;
        let server = setup.after(run).start();
        server.edit(backends[0].url(), backends[1].url());
        server.edit(&old_workers, &new_workers);
        let _successor = Successor::of(&server, |name| server.signal(name));
        let page = server.admin_get("/metrics");
        assert_eq!(page.matches("manyshake_connections_total{").count(), new);
        let fetch = |version: Version| version.fetch(&server, &Message::get("/"));
        // Enough to reach each of the old sockets.
        (0..20).for_each(|_| assert_eq!(fetch(Version::Http1).text(), "new"));
        Version::each().for_each(|version| assert_eq!(fetch(version).text(), "new"));
    }
}

#[test]
fn if_the_new_process_fails_the_old_one_carries_on() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).config("# global");
    let server = setup.after(THROUGH_A_LINK).start();
    let program = server.path("program");
    let real = fs::read_link(&program).unwrap();
    let assert_fails = |count, complaint| {
        server.signal("USR2");
        server.wait_for_metric("upgrade_failures_total", count);
        server.wait_for_log(complaint);
        server.connect().assert_echoes(b"carrying on");
    };
    fs::remove_file(&program).unwrap();
    assert_fails(1, "cannot run ./program");
    symlink(real, &program).unwrap();
    server.edit("# global", "tickts = 1");
    assert_fails(2, "unknown setting `tickts`");
    server.wait_for_line(&["the new process ended with exit status: 1", "`tickts`"]);
    assert_eq!(server.metric("last_upgrade_successful"), 0);

    // It has no chance to say why.
    let aside = server.path("aside");
    fs::rename(&program, &aside).unwrap();
    symlink("/bin/sh", &program).unwrap();
    server.write("serve", "kill -KILL $$");
    assert_fails(3, "the new process ended with signal: 9 (SIGKILL)");
    fs::rename(aside, &program).unwrap();

    server.edit("tickts = 1", "");
    let _successor = Successor::of(&server, |name| server.signal(name));
    server.connect().assert_echoes(b"at the last try");
}

/// A server whose certificate comes through a pipe, so that a new process waits for the test.
fn with_slow_successor() -> Server {
    let config = Setup::new()
        .key(Key::P256)
        .config("[[site]]\ncert = 'pipe'");
    let fill = "mkfifo pipe && (cat localhost.pem > pipe &)";
    config.after(fill).start()
}

/// Starts an upgrade. The result lets the new process go on.
fn begin_upgrade(server: &Server) -> impl FnOnce() {
    server.signal("USR2");
    let mut pipe = File::create(server.path("pipe")).unwrap();
    let pem = fs::read(server.path("localhost.pem")).unwrap();
    move || pipe.write_all(&pem).unwrap()
}

#[test]
fn a_reload_that_is_asked_for_meanwhile_is_done_by_the_new_process() {
    let server = with_slow_successor();
    let _successor = Successor::of(&server, |_| {
        let go_on = begin_upgrade(&server);
        server.edit("cert =", "reply = 'edited'\ncert =");
        server.signal("HUP");
        go_on();
    });
    server.wait_for_metric("reloads_total cause=signal result=success", 1);
    let response = Version::Http1.fetch(&server, &Message::get("/"));
    assert_eq!(response.text(), "edited");
}

#[test]
fn a_stop_that_is_asked_for_as_the_new_process_gets_ready_ends_both() {
    let server = with_slow_successor();
    let go_on = begin_upgrade(&server);
    let client = server.while_frozen(|| {
        go_on();
        // Only the new process can answer, and it has then told the old one that it serves.
        assert_contains(&server.admin_get("/healthz"), "200 OK");
        server.signal("TERM");
        RawHttp1::send(&server, "GET / HTTP/1.1\r\n")
    });
    // Whichever of the two the old one notices first, it says one thing, and the new one stops.
    wait_until("both have spoken", || {
        let count = |text| server.log().matches(text).count();
        count("shutting down") + count("has taken over") == 2
    });
    client.write("Host: localhost\r\n\r\n");
    assert_eq!(client.response().status, 200);
    server.wait().succeeds();
}
