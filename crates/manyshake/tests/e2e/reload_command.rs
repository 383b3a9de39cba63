//! `manyshake reload`. Each call names its server, since those of other tests run beside it.

use crate::support::http::{Message, Version};
use crate::support::*;
use std::os::unix::fs::PermissionsExt;

fn reload(flag: &str, value: &str) -> Outcome {
    Setup::new().args([flag, value]).run("reload")
}

fn reload_by_file(server: &Server) -> Outcome {
    reload("--config", server.path("./config.toml").to_str().unwrap())
}

fn pid(server: &Server) -> String {
    server.proc_line("status", "Pid:").remove(0)
}

fn answer(server: &Server) -> String {
    Version::Http1
        .fetch(server, &Message::get("/"))
        .text()
        .into()
}

#[test]
fn it_exits_once_the_change_is_in_force_or_with_the_error() {
    let [server, other] = [(); 2].map(|()| Setup::site("", "reply = 'one'").start());
    server.edit("'one'", "'two'");
    assert_contains(&reload_by_file(&server).succeeds(), &pid(&server));
    assert_eq!(answer(&server), "two");
    assert_eq!(other.metric("reloads_total"), 0);

    server.edit("reply", "replyy");
    reload("--pid", &pid(&server))
        .fails(1, &["old configuration stays", "config.toml:7", "replyy"]);
    assert_eq!(answer(&server), "two");
    assert_eq!(server.metric("last_reload_successful"), 0);
    let failed_at = server.metric("last_reload_failure_timestamp_seconds");
    assert!(failed_at >= server.metric("start_time_seconds"));

    server.edit("replyy", "reply");
    server.edit("[[site]]", "user = 'nobody'\n[[site]]");
    let outcome = reload_by_file(&server);
    assert_contains(&outcome.stderr, "warning: `user` keeps its old value");
    outcome.succeeds();
    assert_eq!(server.metric("last_reload_successful"), 1);
    assert_eq!(
        server.metric("last_reload_failure_timestamp_seconds"),
        failed_at
    );
}

#[test]
fn it_finds_the_new_process_while_the_old_one_finishes() {
    let server = Setup::site("", "reply = 'one'").start();
    let _open = server.connect();
    let successor = Successor::of(&server, |name| server.signal(name));
    server.edit("'one'", "'two'");
    assert_contains(
        &reload_by_file(&server).succeeds(),
        &format!("process {} ", successor.0),
    );
    assert_eq!(answer(&server), "two");
    reload("--pid", &pid(&server)).fails(1, &["is not a server"]);
}

#[test]
fn another_user_is_refused() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let server = Setup::site("", "").start();
    let nobody = "setpriv --reuid nobody --regid nogroup --clear-groups";
    let setup = Setup::new().after(&format!(r#"cp "$0" . && exec {nobody} ./manyshake "$@""#));
    std::fs::set_permissions(setup.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let outcome = setup.args(["--pid", &pid(&server)]).run("reload");
    outcome.fails(1, &["only root and the user"]);
    assert_eq!(server.metric("reloads_total"), 0);
}

#[test]
fn it_says_when_no_server_has_the_file() {
    reload("--config", "none.toml").fails(1, &["no running server was started with none.toml"]);
}
