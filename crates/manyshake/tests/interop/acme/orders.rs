//! Orders that go as they should.

use super::front::{problem, response};
use super::*;
use crate::program::run;
use serde_json::json;
use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[test]
fn tls_alpn_gets_past_any_policy_and_a_restart_orders_nothing() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = backend.local_addr().unwrap();
    let sites = format!(
        "[[site]]\nnames = ['a.test', 'b.test']\nto = '{to}'\n\
         [[site]]\nnames = 'guarded.test'\nclient_ca = 'ca.pem'\n"
    );
    let setup = || world.setup("refuse_unknown_names = true", &sites);
    let server = setup().after("umask 0").start();
    let names = ["a.test", "b.test", "guarded.test"];
    let first = names.map(|name| world.wait_for_first(&server, name));
    assert!(server.metric("acme_challenges_total challenge=tls-alpn-01") >= 3);
    assert_eq!(server.metric("acme_orders_total"), 3);
    assert_eq!(server.metric("acme_failures_total"), 0);
    backend.set_nonblocking(true).unwrap();
    assert!(backend.accept().is_err());
    let store = world.store();
    let not_private = r"! \( -type d -perm 700 \) ! \( -type f -perm 600 \)";
    assert_eq!(run(&server, &format!("find {store:?} {not_private}")), "");

    drop(server);
    // Names take their turns in order, so the others have had theirs when the last one is served.
    let sites = sites.clone() + &site("last.test");
    let server = world.setup("", &sites).start();
    assert_eq!(
        names.map(|name| world.served(&server, name).unwrap()),
        first
    );
    world.wait_for_first(&server, "last.test");
    assert_eq!(world.front.seen(NEW_ORDER).len(), 4);
    assert_eq!(world.front.seen(NEW_ACCOUNT).len(), 1);
}

#[test]
fn http_is_tried_when_tls_alpn_fails_and_is_then_kept_to() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    // Not where Pebble looks for TLS, and with a provider that needs RSA keys.
    let global = world.listen_http() + "\nproviders.scalar.ecdsa-p256 = false";
    let setup = || Setup::new().config(world.config(&global, &site("a.test")));
    let server = setup().start();
    let first = world.wait_for_first(&server, "a.test");
    assert_contains(&server.log(), "tls-alpn-01 failed: the authority says");
    assert_eq!(server.metric("acme_failures_total"), 1);
    assert!(server.metric("acme_challenges_total challenge=http-01") >= 1);

    // Once it is over, the challenge's path is like any other.
    let mut socket = dial((pebble.ip, HTTP_PORT).into());
    let request = b"GET /.well-known/acme-challenge/x HTTP/1.0\r\nHost: a.test\r\n\r\n";
    socket.write_all(request).unwrap();
    assert!(has_bytes(&read_to_end(socket).0, b" 301 "));

    drop(server);
    world.make_due("a.test");
    let server = setup().start();
    world.wait_for_next(&server, "a.test", &first);
    assert_eq!(server.metric("acme_failures_total"), 0);
}

#[test]
fn a_plain_site_answers_the_challenge_whatever_its_rules() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let plain = format!(
        "[[site]]\nlisten = '{}:{HTTP_PORT}'\ntls = false\ndeny = 'all'",
        pebble.ip
    );
    let sites = format!("challenges = 'http-01'\n{}\n{plain}", site("a.test"));
    let server = Setup::new().config(world.config("", &sites)).start();
    world.wait_for_first(&server, "a.test");
}

#[test]
fn a_short_lived_certificate_is_renewed_by_itself() {
    let pebble = Pebble::with("", json!({"certificateValidityPeriod": 20}));
    let world = World::new(&pebble);
    let server = world.setup("", &site("a.test")).start();
    let first = world.wait_for_first(&server, "a.test");
    poll("it is renewed", || {
        world.served(&server, "a.test").filter(|new| *new != first)
    });
    let orders = world.front.seen(NEW_ORDER);
    let pause = orders[1].time.duration_since(orders[0].time).unwrap();
    assert!(pause > Duration::from_secs(5), "{pause:?}");
}

#[test]
fn the_authority_can_ask_for_an_early_renewal() {
    let pebble = Pebble::with("", json!({"certificateValidityPeriod": 390}));
    let world = World::new(&pebble);
    let (front, address) = (world.front.clone(), world.front.address);
    world.front.answer(move |request| {
        let asked = front.seen("/ari/").len();
        let replaces = &request.payload["replaces"];
        let with = |field: String| request.forward().replacen('{', &format!("{{{field},"), 1);
        match &*request.path {
            "/dir" => with(format!(r#""renewalInfo": "https://{address}/ari""#)),
            NEW_ORDER if replaces.is_null() => request.forward(),
            NEW_ORDER if asked == 1 => with(format!(r#""replaces": {replaces}"#)),
            NEW_ORDER => problem(409, "", "alreadyReplaced"),
            path if path.starts_with("/ari/") => {
                let year = if asked <= 2 { 2001 } else { 2999 };
                let [start, end] = [1, 2].map(|day| format!("{year}-01-0{day}T00:00:00Z"));
                let window = json!({"suggestedWindow": {"start": start, "end": end}});
                response(200, "Retry-After: 21600\r\n", window)
            }
            _ => request.forward(),
        }
    });
    let server = world.setup("", &site("a.test")).start();
    world.wait_for_first(&server, "a.test");
    let asked = poll("the third certificate is asked about", || {
        assert!(world.served(&server, "a.test").is_some());
        Some(world.front.seen("/ari/")).filter(|asked| asked.len() == 3)
    });
    let id = |number: usize| json!(asked[number].path.strip_prefix("/ari/"));
    let orders = world.front.seen(NEW_ORDER);
    let replaced = Vec::from_iter(orders.iter().map(|it| it.payload["replaces"].clone()));
    assert_eq!(replaced, [Value::Null, id(0), id(1), Value::Null]);
    assert_eq!(server.metric("acme_failures_total"), 0);
}

#[test]
fn reloads_change_the_names_and_leave_an_order_alone() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let gate = Arc::new(Mutex::new(()));
    let (closed, passage) = (gate.lock().unwrap(), gate.clone());
    world.front.answer(move |request| {
        if request.path.starts_with("/chalZ/") {
            drop(passage.lock());
        }
        request.forward()
    });
    let sites = site("a.test") + &site("gone.test");
    let server = world.setup("", &sites).start();
    wait_until("the order is under way", || {
        !world.front.seen("/chalZ/").is_empty()
    });
    assert_eq!(world.served(&server, "a.test"), None);
    let sites = format!(
        "contact = 'new@a.test'\n{}{}",
        site("a.test"),
        site("b.test")
    );
    fs::write(server.path("config.toml"), world.config("", &sites)).unwrap();
    for count in 1..=5 {
        server.signal("HUP");
        wait_until("it has reloaded", || {
            server.log().matches("reloaded").count() >= count
        });
    }

    // A second process on the same store must wait its turn, and then find nothing to do.
    let second = Setup::new().config(world.config("log.level = 'debug'", &sites));
    let second = second.start();
    second.wait_for_log("another process has the store");
    drop(closed);
    let first = world.wait_for_first(&server, "a.test");
    assert_eq!(world.wait_for_first(&second, "a.test"), first);
    drop(second);
    world.wait_for_first(&server, "b.test");
    let orders = world.front.seen(NEW_ORDER);
    let count = |name| {
        orders
            .iter()
            .filter(|it| it.payload["identifiers"][0]["value"] == name)
            .count()
    };
    assert_eq!([count("a.test"), count("gone.test")], [1, 0]);
    let update = &world.front.seen("/my-account/")[0];
    assert_eq!(update.payload["contact"], json!(["mailto:new@a.test"]));
}

#[test]
fn an_external_account_is_bound_by_a_user_without_rights() {
    const KEY: &str = "YSBrZXkgZm9yIHRoaXMgdGVzdCBhbG9uZSwgPj4-Pz8_";
    let settings = json!({
        "externalAccountBindingRequired": true,
        "externalAccountMACKeys": {"customer": KEY},
    });
    let pebble = Pebble::with("", settings);
    let world = World::new(&pebble);
    let server = world.setup("", &site("a.test")).start();
    server.wait_for_log("externalAccountRequired");
    // As root, the store that this run has left must change hands.
    let own = run(&server, "id -un");
    let user = own.trim().replace("root", "nobody");
    drop(server);

    let acme = format!("eab_id = 'customer'\neab_key = '{KEY}'\ncontact = 'me@a.test'\n");
    let (global, acme) = (format!("user = '{user}'"), acme + &site("a.test"));
    let server = world.setup(&global, &acme).start();
    world.wait_for_first(&server, "a.test");
    let store = world.store();
    assert_eq!(run(&server, &format!("find {store:?} ! -user {user}")), "");
    assert!(!server.log().contains(KEY));
}
