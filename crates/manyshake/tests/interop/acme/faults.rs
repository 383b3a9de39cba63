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

/// Stands for the passing of time. No server may be running.
fn edit_state(world: &World, edit: impl FnOnce(&mut Value)) {
    let path = world.file("names/a.test/state.json");
    let mut state = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut state);
    fs::write(path, state.to_string()).unwrap();
}

#[test]
fn an_order_that_stays_processing_is_given_up() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    let front = world.front.clone();
    world.front.answer(move |request| {
        let answer = request.forward();
        let is_stuck = front.seen(NEW_ORDER).len() == 1 && !front.seen(FINALIZE).is_empty();
        match is_stuck && answer.contains(r#""finalize""#) {
            true => (answer.replace(r#""valid""#, r#""processing""#)).replacen(
                "\r\n",
                "\r\nRetry-After: 999999\r\n",
                1,
            ),
            false => answer,
        }
    });
    let start = || world.setup("", &site("a.test")).start();
    start().wait_for_log("has not finished with the order");
    edit_state(&world, |state| {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        assert!(state["schedule"]["retry_at"].as_u64().unwrap() < now + 2 * 3600);
        state["schedule"]["retry_at"] = 0.into();
        state["order"]["placed_at"] = (now - 3600).into();
    });
    world.wait_for_first(&start(), "a.test");
    assert_eq!(world.front.seen(NEW_ORDER).len(), 2);
}

#[test]
fn a_restart_ends_a_long_back_off_once_and_a_corrected_setting_always() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    world
        .front
        .answer(|request| match request.payload["contact"][0].as_str() {
            Some("mailto:a@wrong.test") => problem(400, "", "invalidContact"),
            _ => request.forward(),
        });
    let settings = format!("contact = 'a@wrong.test'\n{}", site("a.test"));
    let start = |more: &str| world.setup("", &(settings.clone() + more)).start();
    start("").wait_for_log("no new certificate for a.test");
    edit_state(&world, |state| {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        state["schedule"]["failures"] = 9.into();
        state["schedule"]["retry_at"] = (now + 6 * 3600).into();
    });
    start("").wait_for_log("no new certificate for a.test");

    // Names take turns, so the first has been passed over by the time the second fails.
    let server = start(&site("b.test"));
    server.wait_for_log("no new certificate for b.test");
    assert!(!server.log().contains("no new certificate for a.test"));
    server.edit("a@wrong.test", "a@right.test");
    server.reload();
    world.wait_for_first(&server, "a.test");
}

#[test]
fn a_name_on_its_made_up_certificate_shows_in_the_metrics() {
    let pebble = Pebble::start();
    let world = World::new(&pebble);
    world.front.answer(|_| problem(500, "", "serverInternal"));
    let server = world.setup("", &site("a.test")).start();
    assert_eq!(server.metric("made_up_names"), 1);
    assert_eq!(server.metric("certificate_made_up name=a.test"), 1);
    world.front.answer(Request::forward);
    server.wait_for_metric("made_up_names", 0);
    assert!(!server.admin_get("/metrics").contains("made_up{"));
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
