//! Certificates that have expired, or are not yet valid.

use super::*;
use std::ops::Range;
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn past() -> Range<SystemTime> {
    SystemTime::now() - 2 * DAY..SystemTime::now() - DAY
}

fn starting_in(wait: Duration) -> Range<SystemTime> {
    SystemTime::now() + wait..SystemTime::now() + 2 * DAY
}

#[test]
fn a_pair_outside_its_dates_replaces_no_valid_one_and_holds_up_no_other() {
    for (dates, why) in [(past(), "expired on"), (starting_in(DAY), "starts on")] {
        let setup = Setup::new().config("[[site]]\ncert = 'certs'");
        let setup = setup.file("certs/a", pair(Key::P256, "localhost"));
        let server = setup.file("certs/b", pair(Key::P256, "b.test")).start();
        server.write("certs/a", Key::P384.dated_pem("localhost", dates));
        server.write("certs/b", pair(Key::P384, "b.test"));
        wait_until_shown(&server, "b.test", Key::P384);
        assert!(server.connect().was_shown(Key::P256));
        server.wait_for_metric("configuration_stale", 1);
        server.wait_for_line(&["its old contents stay", "certs/a", why]);
        assert!(!server.try_reload());

        server.edit("'certs'", "'certs/a'");
        assert!(!server.try_reload());
        assert!(server.connect().was_shown(Key::P256));

        server.write("certs/a", pair(Key::P384, "localhost"));
        server.reload();
        assert!(server.connect().was_shown(Key::P384));
        assert_eq!(server.metric("configuration_stale"), 0);
    }
}

#[test]
fn an_early_renewal_comes_into_use_when_it_starts() {
    let setup = Setup::new().config("[[site]]\ncert = 'over'\n[[site]]\ncert = 'beside'");
    let old = |name| Key::P256.dated_pem(name, past().start..starting_in(DAY).end);
    let setup = setup.file("over", old("over.test"));
    let server = setup.file("beside/old", old("beside.test")).start();
    // Clients refuse a certificate that has yet to start.
    let shown = |name| {
        Tls::new()
            .name(name)
            .connect(&server)
            .tls
            .peer_certificates()
            .unwrap()[0]
            .clone()
    };
    let names = ["over.test", "beside.test"];
    let before = names.map(shown);
    let dates = starting_in(Duration::from_secs(6));
    server.write("over", Key::P256.dated_pem(names[0], dates.clone()));
    server.write("beside/new", Key::P256.dated_pem(names[1], dates));
    wait_until("both are in use", || {
        std::thread::sleep(Duration::from_millis(100));
        (names.map(shown).iter().zip(&before)).all(|(now, before)| now != before)
    });
    server.wait_for_metric("configuration_stale", 0);
}

#[test]
fn a_valid_certificate_beats_one_that_is_more_exact_or_cheaper() {
    let soon = SystemTime::now() + Duration::from_secs(2);
    let server = Setup::new()
        .file("certs/a", Key::P256.dated_pem("a.w.test", past()))
        .file("certs/b", Key::P256.dated_pem("b.w.test", starting_in(DAY)))
        .file(
            "certs/c",
            Key::P256.dated_pem("c.w.test", past().start..soon),
        )
        .file("certs/d", pair(Key::P256, "d.w.test"))
        .file("certs/w", pair(Key::P384, "*.w.test"))
        .file("certs/ec", Key::P256.dated_pem("localhost", past()))
        .file("certs/rsa", pair(Key::Rsa2048, "localhost"))
        .args(["--cert", "certs"])
        .start();
    wait_until("the third has expired", || SystemTime::now() > soon);
    for (name, key) in [
        ("a.w.test", Key::P384),
        ("b.w.test", Key::P384),
        ("c.w.test", Key::P384),
        ("d.w.test", Key::P256),
        ("localhost", Key::Rsa2048),
    ] {
        assert!(
            Tls::new().name(name).connect(&server).was_shown(key),
            "{name}"
        );
    }
}
