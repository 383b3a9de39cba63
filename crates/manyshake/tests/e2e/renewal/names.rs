//! Sites that take their names from certificates, at the start and when those change.

use super::*;
use crate::support::http::{Message, Version};

const GUARDS: [&str; 3] = [
    "client_ca = 'ca.pem'",
    "deny = '127.0.0.1'",
    "to = 'tcp://127.0.0.1:1'\ndeny = '127.0.0.1'",
];

/// Each site has the names of its certificate, and more settings.
fn sites(first: (&[&str], &str), second: (&[&str], &str)) -> Setup {
    let config = format!(
        "[[site]]\ncert = '1.pem'\n{}\n[[site]]\ncert = '2.pem'\n{}",
        first.1, second.1
    );
    let setup = Setup::new()
        .config(config)
        .cert("1.pem", Key::P256, first.0);
    setup.cert("2.pem", Key::P256, second.0)
}

#[test]
fn a_site_that_would_lose_its_guard_or_all_its_names_is_an_error() {
    for guard in GUARDS {
        for names in [&["a.test"][..], &["b.test", "a.test"]] {
            let outcome = sites((&["a.test"], ""), (names, guard)).run("check");
            outcome.fails(
                1,
                &["config.toml:", "line 1 has the name a.test", "`names`"],
            );
        }
    }
    for first in ["", "names = 'a.test'"] {
        let outcome = sites((&["a.test"], first), (&["a.test"], "")).run("check");
        outcome.fails(1, &["config.toml:4", "no client can reach", "a.test"]);
    }
}

#[test]
fn names_may_overlap_where_no_guard_is_lost() {
    let (both, guard) = (&["a.test", "b.test"][..], GUARDS[0]);
    for setup in [
        sites((&["a.test"], ""), (both, "")),
        sites((&["a.test"], guard), (both, "")),
        sites((both, "names = 'a.test'"), (both, guard)),
        sites((both, ""), (both, &format!("names = 'b.test'\n{guard}"))),
        sites((&["a.w.test"], ""), (&["*.w.test"], guard)),
    ] {
        setup.run("check").succeeds();
    }
}

#[test]
fn a_changed_certificate_takes_no_name_from_a_guarded_site() {
    let open = ["localhost", "*.other.test"];
    for (file, names, why) in [
        ("2.pem", &["new.test"][..], "lacks *.w.test"),
        (
            "2.pem",
            &["*.w.test", "localhost"],
            "has the name localhost",
        ),
        ("1.pem", &["localhost", "*.w.test"], "has the name *.w.test"),
        ("1.pem", &["localhost", "a.w.test"], "would take a.w.test"),
    ] {
        let server = sites((&open, ""), (&["*.w.test"], GUARDS[1])).start();
        let assert_guarded = || {
            for version in Version::each() {
                let mut client = version.connect_as(&Tls::new().name("a.w.test"), server.address);
                assert_eq!(
                    client.fetch(&Message::get("/").host("a.w.test")).status,
                    403
                );
            }
        };
        server.write(file, Key::P384.cert_pem(names) + &Key::P384.key_pem());
        server.wait_for_metric("configuration_stale", 1);
        assert_contains(&server.logged("its old contents stay"), why);
        assert_guarded();
        assert!(!server.try_reload());
        assert_guarded();
    }
}

#[test]
fn a_guarded_site_may_gain_names_and_lose_those_that_stay_with_it() {
    let server = sites((&["a.test", "b.test"], GUARDS[1]), (&["c.test"], GUARDS[1])).start();
    server.write("1.pem", pair(Key::P384, "a.test"));
    server.write(
        "2.pem",
        Key::P384.cert_pem(&["c.test", "d.test"]) + &Key::P384.key_pem(),
    );
    server.reload();
    for name in ["a.test", "d.test"] {
        assert!(Tls::new().name(name).connect(&server).was_shown(Key::P384));
    }
}
