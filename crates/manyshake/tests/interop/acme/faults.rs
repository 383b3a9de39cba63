//! An authority that fails, and a store that is damaged.

use super::front::{Request, problem, response};
use super::*;

#[test]
fn an_outage_only_delays_a_renewal() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let start = || world.setup("", &site("a.test")).start();
    let first = world.wait_for_first(&start(), "a.test");

    world.make_due("a.test");
    world
        .front
        .answer(|request| match request.path.starts_with(FINALIZE) {
            true => String::new(),
            false => request.forward(),
        });
    let server = start();
    server.wait_for_metric("acme_failures_total", 1);
    assert_eq!(world.served(&server, "a.test").unwrap(), first);
    world.front.answer(Request::forward);
    world.wait_for_next(&server, "a.test", &first);
    assert_contains(&server.log(), "going on with the order");
    assert_eq!(world.front.seen(NEW_ORDER).len(), 2);
}

#[test]
fn retry_after_holds_over_reloads_and_restarts() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let sites = site("limited.test") + &site("a.test");
    let front = world.front.clone();
    world.front.answer(move |request| {
        if front.seen("/").len() == 1 {
            response(503, "Retry-After: 5\r\n", "<html>")
        } else if request.payload["identifiers"][0]["value"] == "limited.test" {
            problem(429, "Retry-After: 99999999999999999999\r\n", "rateLimited")
        } else {
            request.forward()
        }
    });
    let server = world.setup("", &sites).start();
    server.wait_for_log("the answer is 503");
    drop(server);
    let server = world.setup("", &sites).start();
    server.signal("HUP");
    world.wait_for_first(&server, "a.test");
    // The authority as a whole was left alone for as long as it asked.
    let seen = world.front.seen("/");
    let pause = seen[1].time.duration_since(seen[0].time).unwrap();
    assert!(pause >= Duration::from_secs(5), "{pause:?}");
    server.wait_for_log("two lines (urn:ietf:params:acme:error:rateLimited)");
    drop(server);

    // A limit on one name holds up that name alone.
    let server = world.setup("", &(sites + &site("last.test"))).start();
    world.wait_for_first(&server, "last.test");
    assert_eq!(world.front.seen(NEW_ORDER).len(), 3);
}

#[test]
fn nonsense_from_the_authority_is_reported_and_never_stored() {
    let pebble = Pebble::start();
    let other = Key::P256.cert_pem(&["a.test"]);
    let directory = r#"{"newNonce": "a b", "newAccount": "", "newOrder": ""}"#;
    for (path, body, complaint) in [
        ("/dir", directory.into(), "not an ACME directory"),
        ("/dir", "x".repeat(2 << 20), "length limit exceeded"),
        ("/certZ/", other, "the certificate is for another key"),
    ] {
        let world = World::new(&pebble);
        world
            .front
            .answer(move |request| match request.path.starts_with(path) {
                true => response(200, "", &body),
                false => request.forward(),
            });
        let server = world.setup("", &site("a.test")).start();
        server.wait_for_log(complaint);
        assert!(!world.file("names/a.test/certificate.pem").exists());
    }
}

#[test]
fn damaged_files_and_a_forgotten_account_are_set_aside() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let server = world.setup("", &site("a.test")).start();
    let first = world.wait_for_first(&server, "a.test");

    let files = [
        "account.json",
        "names/a.test/state.json",
        "names/a.test/certificate.pem",
    ];
    for file in files {
        fs::write(world.file(file), "damage").unwrap();
    }
    let second = world.wait_for_next(&server, "a.test", &first);
    for file in files {
        assert_contains(&server.log(), &format!("{file} is damaged"));
        let aside = world.file(&format!("{file}.aside-1"));
        assert_eq!(fs::read_to_string(aside).unwrap(), "damage");
    }
    assert_ne!(second, first);
    drop(server);

    let forgetful = Pebble::with("PEBBLE_VA_ALWAYS_VALID=1", serde_json::json!({}));
    world.front.turn_to(forgetful.api());
    world.make_due("a.test");
    let server = world.setup("", &site("a.test")).start();
    server.wait_for_log("got a certificate for a.test");
    assert_contains(&server.log(), "no longer knows this account");
    assert!(world.file("account.json.aside-2").exists());
}
