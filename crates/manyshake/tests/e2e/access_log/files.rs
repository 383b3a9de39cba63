//! Where the lines go, and what happens when they cannot.

use super::*;
use std::fs;

#[test]
fn a_moved_file_is_made_anew_on_sigusr1() {
    let server = logging("%U", "", "").start();
    Version::Http1.fetch(&server, &Message::get("/before"));
    lines(&server, 1);
    fs::rename(server.path("access.log"), server.path("old.log")).unwrap();
    server.signal("USR1");
    wait_until("it is made anew", || server.path("access.log").exists());
    Version::Http1.fetch(&server, &Message::get("/after"));
    assert_eq!(lines(&server, 1), ["/after"]);
    assert_eq!(lines_of(&server, "old.log", 1), ["/before"]);
}

#[test]
fn a_reload_changes_the_file_and_the_format_unless_they_are_bad() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = logging("%U", "", &format!("to = '{}'", backend.url())).start();
    let config = fs::read_to_string(server.path("config.toml")).unwrap();
    let reload = |file: &str, result: &str| {
        let config = config.replace("access.log", file).replace("%U", "%s %U");
        fs::write(server.path("config.toml"), config).unwrap();
        server.signal("HUP");
        server.wait_for_metric(&format!("reloads_total result={result}"), 1);
    };
    reload("missing/new.log", "failure");
    let mut connection = Version::Http2.connect(&server);
    let (mut front, mut back) = (connection.send(&Message::get("/old")), backend.accept());
    reload("new.log", "success");
    let _new = connection.send(&Message::get("/new"));
    backend.accept().respond(&Message::ok(""));
    back.respond(&Message::ok(""));
    front.response();
    assert_eq!(lines(&server, 1), ["/old"]);
    assert_eq!(lines_of(&server, "new.log", 1), ["200 /new"]);
}

#[test]
fn a_hyphen_is_standard_output() {
    let server = logging("line %U", "", "")
        .args(["--access-log", "-"])
        .start();
    Version::Http1.fetch(&server, &Message::get("/a"));
    assert!(!server.path("access.log").exists() && !server.path("-").exists());
    server.signal("TERM");
    assert!(server.wait().succeeds().ends_with("\nline /a\n"));
}

#[test]
fn a_full_disk_loses_whole_lines_and_counts_them() {
    const REQUESTS: usize = 100;
    // No file may grow beyond 4,096 bytes.
    let server = logging("%U", "", "")
        .after("trap '' XFSZ && ulimit -f 8")
        .start();
    let (mut connection, path) = (Version::Http1.connect(&server), "/a".repeat(50));
    for _ in 0..REQUESTS {
        assert_eq!(connection.fetch(&Message::get(&path)).status, 200);
    }
    let room = 4096 / (path.len() + 1);
    server.wait_for_metric("access_log_dropped_lines_total", (REQUESTS - room) as u64);
    assert_eq!(lines(&server, room), vec![path; room]);
    wait_until("it has warned", || server.log().contains("being dropped"));
}

#[test]
fn a_blocked_pipe_holds_up_no_request_reload_or_exit() {
    let setup = logging(&"%{a}i".repeat(100), "", "");
    let server = setup.after("mkfifo access.log").start();
    let mut connection = Version::Http1.connect(&server);
    let request = Message::get("/").field("a", "a".repeat(10_000));
    for _ in 0..25 {
        assert_eq!(connection.fetch(&request).status, 200);
    }
    assert!(server.metric("access_log_dropped_lines_total") > 0);
    server.signal("USR1");
    server.signal("HUP");
    server.wait_for_metric("reloads_total result=success", 1);
    drop(connection);
    server.signal("TERM");
    server.wait().succeeds();
}

#[test]
fn check_creates_nothing_and_names_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("access.log");
    let setup = Setup::new().args(["--access-log", path.to_str().unwrap()]);
    assert_contains(&setup.run("check").succeeds(), path.to_str().unwrap());
    assert!(!path.exists());

    for (line, wanted) in [
        (
            "access = 'missing/a.log'",
            "cannot write the access log missing/a.log",
        ),
        ("access = '.'", "directory"),
        ("format = '%h %Z'", "`%Z`"),
        ("escape = 'jsno'", "did you mean `json`"),
    ] {
        let outcome = Setup::new().config(format!("[log]\n{line}")).run("check");
        outcome.fails(1, &["config.toml:2", wanted]);
    }
}
