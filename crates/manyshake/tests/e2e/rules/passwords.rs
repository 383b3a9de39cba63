//! `basic_auth`. The tests with `htpasswd` cover each kind of hash.

use super::*;
use crate::support::http::HttpBackend;
use std::io::Write;
use std::net::TcpStream;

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
    let guess = |number: usize| clients[number % 2].send(&get_as(&format!("slow:{number}"), "/"));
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
fn a_crowd_with_one_password_shares_one_hash_and_pays_only_if_it_is_wrong() {
    let users = format!("ann:{}\n", bcrypt::hash("right", 7).unwrap());
    let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
    let server = setup.file("users", users).args(["--workers", "2"]).start();
    let statuses = |who| {
        let mut clients = [(); 6].map(|()| Version::Http2.connect(&server));
        for client in &mut clients {
            assert_eq!(client.fetch(&Message::get("/")).status, 401);
        }
        let send = |number: usize| clients[number % 6].send(&get_as(who, "/"));
        let mut sent: Vec<_> = server.while_frozen(|| (0..420).map(send).collect());
        let statuses = sent.iter_mut().map(|exchange| exchange.response().status);
        std::collections::BTreeSet::from_iter(statuses)
    };
    // That is more than may wait for a hash, and more than may be guessed.
    assert_eq!(statuses("ann:right"), [200].into());
    assert_eq!(statuses("ann:wrong"), [401, 429].into());
}

#[test]
fn a_crowd_on_several_workers_waits_for_exactly_one_hash() {
    // No test waits for this hash to end.
    let users = format!("slow:$2y$17${}\n", ".".repeat(53));
    let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
    let server = setup.file("users", users).args(["--workers", "2"]).start();
    let mut clients = [(); 6].map(|()| Version::Http2.connect(&server));
    let mut waiting = Vec::new();
    // The queue has 128 places: one for the crowd, and the rest for passwords that differ.
    let crowd = vec!["slow:same".to_owned(); 200];
    let others = (0..127).map(|number| format!("slow:{number}")).collect();
    for (passwords, refused) in [(crowd, 0), (others, 0), (vec!["slow:last".into()], 1)] {
        for (number, who) in passwords.iter().enumerate() {
            waiting.push(clients[number % 6].send(&get_as(who, "/")));
        }
        for client in &mut clients {
            assert_eq!(client.fetch(&Message::get("/")).status, 401);
        }
        server.wait_for_metric("rule_refusals_total rule=basic_auth_busy", refused);
    }
    assert_eq!(waiting.last_mut().unwrap().response().status, 503);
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

#[test]
fn a_client_that_has_used_up_its_guesses_cannot_tell_a_right_one() {
    let site = "reply = 'in'\nbasic_auth = 'users'";
    let setup = Setup::site("trusted_proxies = '127.0.0.1'", site);
    let server = setup.file("users", user("ann", "right")).start();
    let mut connection = Version::Http1.connect(&server);
    let mut status = |who, address| {
        let request = get_as(who, "/").field("x-forwarded-for", address);
        connection.fetch(&request).status
    };
    assert_eq!(status("ann:right", "192.0.2.1"), 200);
    wait_until("even the right one is refused", || {
        (0..20).for_each(|_| assert_ne!(status("ann:wrong", "192.0.2.2"), 200));
        status("ann:right", "192.0.2.2") == 429
    });
    assert_eq!(status("ann:right", "192.0.2.1"), 200);
}

#[test]
fn a_guess_counts_even_if_its_request_is_cancelled_at_once() {
    let setup = Setup::site("", "reply = 'in'\nbasic_auth = 'users'");
    let server = setup.file("users", user("ann", "right")).start();
    let right = get_as("ann:right", "/");
    assert_eq!(Version::Http1.fetch(&server, &right).status, 200);
    let head = |more: &str| format!("HEAD / HTTP/1.1\r\nHost: localhost\r\n{more}\r\n");
    let guess = head(&format!(
        "Authorization: Basic {}\r\n",
        base64(b"ann:wrong")
    ));
    let connect = |_| {
        let socket = TcpStream::connect(server.address).unwrap();
        let mut client = Tls::new().over(socket).handshake().unwrap();
        client.write_all(head("").as_bytes()).unwrap();
        assert_eq!(read_exactly(&mut client, 12), b"HTTP/1.1 401");
        client
    };
    let clients: Vec<_> = (0..260).map(connect).collect();
    server.while_frozen(|| {
        for mut client in clients {
            client.write_all(guess.as_bytes()).unwrap();
            client.flush().unwrap();
            reset(client.socket);
        }
    });
    wait_until("the guesses are used up", || {
        server.metric("rule_refusals_total rule=rate_limit") > 0
    });
}

#[test]
fn another_sites_connection_does_not_lead_to_a_guarded_one() {
    let backend = HttpBackend::saying("in");
    let to = format!("to = '{}'", backend.url());
    let sites = format!("{to}\nbasic_auth = 'users'\n[[site]]\ncert = 'open.pem'\n{to}");
    let setup = Setup::site("", &sites).file("users", user("ann", "right"));
    let server = setup.cert("open.pem", Key::P256, &["open.test"]).start();
    let tls = Tls::new().name("open.test");
    for (host, status) in [
        ("open.test", 200),
        ("localhost.", 421),
        ("localhost..", 400),
        ("other", 421),
    ] {
        for version in Version::each() {
            let mut connection = version.connect_as(&tls, server.address);
            assert_eq!(
                connection.fetch(&Message::get("/").host(host)).status,
                status,
                "{host}"
            );
        }
    }
}
