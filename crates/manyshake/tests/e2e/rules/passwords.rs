//! `basic_auth`. The tests with `htpasswd` cover each kind of hash.

use super::*;
use crate::support::http::HttpBackend;

#[test]
fn only_a_users_own_password_gets_to_the_backend() {
    let backend = HttpBackend::saying("in");
    let site = format!(
        "to = '{}'\nbasic_auth = {{ file = 'users', realm = 'Staff only' }}\nearly_hints = '</secret.css>'",
        backend.url()
    );
    let users = user("ann", "a:b é") + &user("bob", "") + &user("ann", "later");
    let server = Setup::site("", &site).file("users", users).start();
    let raw = |value: &str| Message::get("/").field("authorization", value);
    let wrong = [
        Message::get("/"),
        get_as("ann:a:b", "/"),
        get_as("ann:later", "/"),
        get_as("Ann:a:b é", "/"),
        get_as("bob:a:b é", "/"),
        get_as("eve:a:b é", "/"),
        get_as("bob", "/"),
        get_as(&format!("bob:{}", "a".repeat(1000)), "/"),
        get_as("bob:", "/").field("authorization", "Basic YW5uOg=="),
        raw("Basic"),
        raw("Basic !!!!"),
        raw("Bearer Ym9iOg=="),
    ];
    let wrong = wrong.map(|request| (request, 401));
    assert_statuses(&server, &wrong);
    for version in Version::each() {
        let head = version.connect(&server).send(&Message::get("/")).head();
        let challenge = r#"Basic realm="Staff only", charset="UTF-8""#;
        assert_eq!(head.fields.get("www-authenticate"), Some(challenge));
    }
    assert_eq!(backend.connections(), 0);
    let refusals = server.metric("rule_refusals_total rule=basic_auth");
    assert_eq!(refusals, 13 * Version::each().count() as u64);

    assert_statuses(
        &server,
        &[
            (get_as("ann:a:b é", "/"), 200),
            (raw("bASIC  Ym9iOg=="), 200),
        ],
    );
    // Now that the right ones are remembered.
    assert_statuses(&server, &wrong);
}

#[test]
fn a_changed_file_takes_effect_and_a_bad_one_does_not() {
    let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
    let server = setup
        .file("users", user("ann", "old") + &user("bob", "b"))
        .start();
    let statuses = || {
        ["ann:old", "ann:new", "bob:b"]
            .map(|who| Version::Http1.fetch(&server, &get_as(who, "/")).status)
    };
    let replace = |text: String| {
        std::fs::write(server.path("next"), text).unwrap();
        std::fs::rename(server.path("next"), server.path("users")).unwrap();
    };
    assert_eq!(statuses(), [200, 401, 200]);
    replace(user("ann", "new") + "bob:hunter2");
    wait_until("the log names the line", || {
        server.log().contains("users:2:")
    });
    assert_eq!(statuses(), [200, 401, 200]);
    replace(user("ann", "new"));
    wait_until("the new file is in force", || statuses() == [401, 200, 401]);
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn a_full_queue_refuses_at_once_and_holds_up_nobody_else() {
    // No test waits for this hash to end.
    let users = format!("slow:$2y$17${}\n", ".".repeat(53)) + &user("ann", "a");
    let site =
        "reply = 'in'\nbasic_auth = 'users'\n[[site.route]]\npath = '/open'\nbasic_auth = false";
    let server = Setup::site("", site).file("users", users).start();
    let others = [(get_as("ann:a", "/"), 200), (Message::get("/open"), 200)];
    assert_statuses(&server, &others);

    let mut clients = [(); 2].map(|()| Version::Http2.connect(&server));
    let guess = |number: usize| clients[number % 2].send(&get_as("slow:guess", "/"));
    let _waiting: Vec<_> = (0..130).map(guess).collect();
    server.wait_for_metric("rule_refusals_total rule=basic_auth_busy", 2);
    for version in Version::each() {
        let response = version.fetch(&server, &get_as("slow:guess", "/"));
        assert_eq!(
            (response.status, response.fields.get("retry-after")),
            (503, Some("1"))
        );
    }
    assert_statuses(&server, &others);
}

#[test]
fn the_access_log_has_the_user_only_after_a_right_password() {
    let log = "log = { access = 'access.log', format = '%u %s' }";
    let setup = Setup::site(log, "reply = 'in'\nbasic_auth = 'users'");
    let server = setup.file("users", user("ann", "a")).start();
    assert_statuses(
        &server,
        &[(get_as("ann:b", "/"), 401), (get_as("ann:a", "/"), 200)],
    );
    let read = || std::fs::read_to_string(server.path("access.log")).unwrap();
    let wanted = "- 401\nann 200\n".repeat(Version::each().count());
    wait_until("every line is written", || read().len() >= wanted.len());
    assert_eq!(read(), wanted);
}
