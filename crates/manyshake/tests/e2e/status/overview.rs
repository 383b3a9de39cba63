//! What the status page is told, and what `manyshake status` leads with.

use super::status;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use serde_json::Value;
use std::time::{Duration, Instant, SystemTime};

fn overview(server: &Server, query: &str) -> Value {
    let response = server.admin_get(&format!("/overview.json?{query}"));
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}

fn problems(server: &Server) -> Vec<Value> {
    overview(server, "")["problems"].as_array().unwrap().clone()
}

/// Waits for a problem that has all of `parts`. Only slowness has no one time.
#[track_caller]
pub fn wait_for_problem(server: &Server, parts: &[&str]) {
    let has_all = |it: &Value| parts.iter().all(|part| it.to_string().contains(part));
    wait_until(&format!("a problem has {parts:?}"), || {
        (problems(server).iter()).any(|it| has_all(it) && it["time"].is_u64())
    });
}

#[test]
fn latencies_are_within_15_percent_and_the_history_was_kept_unasked() {
    for delay in [114, 1100].map(Duration::from_millis) {
        let backend = HttpBackend::new(Protocol::Http).answer(move |_| {
            std::thread::sleep(delay);
            Message::ok("")
        });
        let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
        let (mut client, start) = (Version::Http2.connect(&server), Instant::now());
        let exchanges = Vec::from_iter((0..5).map(|_| client.send(&Message::get("/"))));
        exchanges.into_iter().for_each(|mut it| drop(it.response()));
        // A busy machine adds to the delay, and the client sees that too.
        let bounds = delay.as_secs_f64() * 0.85..start.elapsed().as_secs_f64() * 1.15;
        server.wait_for_metric("requests_total", 5);
        let shown = overview(&server, "");
        for times in [
            &shown["totals"],
            &shown["sites"]["rows"][0],
            &shown["routes"][0],
        ] {
            for name in ["median", "p99"] {
                assert!(bounds.contains(&times[name].as_f64().unwrap()), "{times}");
            }
        }
        assert_eq!(shown["totals"]["http2"], 5.0);
        assert_eq!(shown["routes"][0]["is_slow"], delay.as_secs() > 0);
        wait_until("the history has them", || {
            let history = overview(&server, "")["history"].take();
            let mut medians = history
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["median"].as_f64());
            medians.any(|median| median.is_some_and(|it| bounds.contains(&it)))
        });
    }
}

#[test]
fn certificates_that_clients_will_refuse_are_named() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let now = SystemTime::now();
    let (mut setup, mut config) = (Setup::new(), String::new());
    for (name, valid) in [
        ("old.test", now - 9 * DAY..now - DAY),
        ("early.test", now + DAY..now + 90 * DAY),
        ("due.test", now - 80 * DAY..now + 10 * DAY),
        ("brief.test", now - DAY..now + 5 * DAY),
    ] {
        setup = setup.file(name, Key::P256.dated_pem(name, valid));
        config += &format!("[[site]]\ncert = '{name}'\n");
    }
    let server = setup
        .config(config + "[[site]]\nnames = 'none.test'")
        .start();
    wait_for_problem(&server, &["error", "old.test has expired"]);
    wait_for_problem(&server, &["error", "early.test is not yet valid"]);
    wait_for_problem(&server, &["warning", "due.test expires soon"]);
    wait_for_problem(&server, &["warning", "none.test is made up"]);
    assert_eq!(problems(&server).len(), 4);
}

#[test]
fn a_failing_order_is_named_until_its_name_is_gone() {
    let authority = Backend::dead();
    let acme = format!(
        "[acme]\ndirectory = 'https://{}/'\ndirectory_ca = 'ca.pem'\nagree_to_terms = true\nstore = 'store'",
        authority.address()
    );
    let server = Setup::site(&acme, "[[site]]\nnames = 'a.test'").start();
    wait_for_problem(
        &server,
        &["no new certificate for a.test", "next attempt at"],
    );
    server.edit("[[site]]\nnames = 'a.test'", "");
    server.reload();
    assert_eq!(problems(&server), [(); 0].map(|()| Value::Null));
}

#[test]
fn a_failed_reload_or_upgrade_leads_the_status_until_it_is_mended() {
    let server = Setup::site("tickets = true", "").start();
    let second_part = || {
        let text = status(server.admin, &[]).succeeds();
        text.split("\n\n").nth(1).unwrap().to_owned()
    };
    assert_eq!(second_part(), "No problem is known.");
    server.edit("tickets", "tickts");
    assert!(!server.try_reload());
    assert_contains(&second_part(), "WARNING  The reload failed");
    assert_contains(&second_part(), "unknown setting `tickts`");
    server.signal("USR2");
    wait_for_problem(&server, &["The upgrade failed", "unknown setting `tickts`"]);
    server.edit("tickts", "tickets");
    server.reload();
    assert!(!second_part().contains("The reload failed"));
}

#[test]
fn a_server_that_refuses_every_request_says_so() {
    let server = Setup::site("", "deny = 'all'").start();
    Version::Http1.fetch(&server, &Message::get("/"));
    wait_for_problem(
        &server,
        &[
            "error",
            "1 of 1 request",
            "address_denied",
            "client 127.0.0.1",
        ],
    );
}
