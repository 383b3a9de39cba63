//! A backend that is down stays so until it answers a probe.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::time::UNIX_EPOCH;

#[test]
fn a_dead_backend_is_down_and_gets_no_request_until_it_answers() {
    let (dead, backup) = (Backend::dead(), HttpBackend::saying("backup"));
    let url = format!("http://{}", dead.url());
    let to = format!(
        "to = ['{url}', {{ url = '{}', backup = true }}]",
        backup.url()
    );
    let server = Setup::site("", &to).start();
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (mut client, start) = (Version::Http1.connect(&server), now());
    let mut post = || client.fetch(&Message::post("/")).text().to_owned();
    assert_eq!(post(), "backup");
    server.wait_for_line(&[&url, "is down: cannot connect", "refused"]);
    let query = format!("backend_down_since_timestamp_seconds backend={url} cause=backend_refused");
    let since = server.metric(&query);
    assert!((start..=now()).contains(&since));

    // Its port opens, but it drops what it gets. Probes come only once its time aside is over.
    let (main, mut hosts) = (HttpBackend::on(dead.listen(), Protocol::Http), Vec::new());
    for _ in 0..3 {
        let probe = main.accept().request;
        assert_eq!(
            probe.fields.get("user-agent"),
            Some("manyshake health check")
        );
        hosts.push(probe.host);
        assert_eq!(server.metric(&format!("backend_up backend={url}")), 0);
        assert_eq!(post(), "backup");
    }
    assert!(
        hosts.contains(&"localhost".into()) && hosts.contains(&url[7..].into()),
        "{hosts:?}"
    );
    server.reload();
    assert_eq!(server.metric(&query), since);
    assert_eq!(
        server.metric(&format!("backend_requests_total backend={url}")),
        1
    );

    let _main = main.answer(|_| Message::response(404).body("main"));
    server.wait_for_line(&[&url, "is up again"]);
    assert_eq!(server.metric("backend_up"), 2);
    assert!(
        !server
            .admin_get("/metrics")
            .contains("cause=\"backend_refused")
    );
    assert_eq!(post(), "main");
}

#[test]
fn the_probe_of_a_silent_backend_asks_for_what_its_health_check_names() {
    let (main, backup) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let (first, second) = (main.url(), backup.url());
    let check = "health_check = { path = '/alive', host = 'app.test', interval = '1h' }";
    let to = format!("to = ['{first}', {{ url = '{second}', backup = true }}]\n{check}");
    let server = Setup::site("", &to).start();
    main.accept().respond(&Message::ok(""));
    let mut client = Version::Http1.connect(&server);
    let (_front, _held) = (client.send(&Message::post("/work")), main.accept());
    let probe = main.accept().request;
    assert_eq!([probe.host, probe.target], ["app.test", "/alive"]);
}

#[test]
fn a_backend_that_drops_requests_for_its_root_is_used_again() {
    let (dead, backup) = (Backend::dead(), HttpBackend::saying("backup"));
    let url = format!("http://{}", dead.url());
    let to = format!(
        "to = ['{url}', {{ url = '{}', backup = true }}]",
        backup.url()
    );
    let server = Setup::site("", &to).start();
    let fetch = || Version::Http1.fetch(&server, &Message::get("/api"));
    assert_eq!(fetch().text(), "backup");
    let _main = HttpBackend::on(dead.listen(), Protocol::Http).serve(|mut exchange| {
        if exchange.request.target != "/" {
            exchange.respond(&Message::ok("main"));
        }
    });
    server.wait_for_line(&[&url, "is up again"]);
    assert_eq!(fetch().text(), "main");
}
