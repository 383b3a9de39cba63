//! Who gets into a site that asks for certificates.

mod files;
mod identity;
pub mod pki;
mod reuse;
mod under_way;
mod ways_round;

use crate::support::handshake::Answer::{self, Refused};
use crate::support::handshake::Handshake;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use pki::{Authority, DAY, Person, now};
use rustls::AlertDescription::*;

const GUARD: &str = "client_ca = 'clients.pem'";
const WITH_LIST: &str = "client_ca = 'clients.pem'\nclient_crl = 'revoked.crl'";

/// It answers with the subject that it is told of.
fn mirror() -> HttpBackend {
    HttpBackend::new(Protocol::Http).answer(|request| {
        Message::ok(
            request
                .fields
                .get("x-client-cert-subject")
                .unwrap_or("nobody"),
        )
    })
}

/// `authority` is in `clients.pem`, and revokes nobody in `revoked.crl`.
fn site(backend: &HttpBackend, authority: &Authority, global: &str, settings: &str) -> Setup {
    Setup::site(global, &format!("to = '{}'\n{settings}", backend.url()))
        .file("clients.pem", authority.pem())
        .file("revoked.crl", authority.list(&[]).der())
}

fn full(subject: &str) -> Answer {
    Answer::Full(subject.into())
}

fn resumed(subject: &str) -> Answer {
    Answer::Resumed(subject.into())
}

/// With no session.
fn first_request(handshake: Handshake, server: &Server, person: &Person) -> Answer {
    handshake.request(server, &person.on(handshake.client()))
}

#[test]
fn only_the_holder_of_a_valid_certificate_is_known_by_it() {
    let (backend, authority) = (mirror(), Authority::new("root"));
    let alice = authority.issue("alice");
    let thief = Person {
        chain: alice.chain.clone(),
        ..authority.issue("thief")
    };
    let for_servers = |params: &mut rcgen::CertificateParams| {
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    };
    let cases = [
        (
            authority.intermediate("middle").issue("bob"),
            full("CN=bob"),
        ),
        (Authority::new("other").issue("alice"), Refused(UnknownCA)),
        (Authority::new("root").issue("alice"), Refused(DecryptError)),
        (thief, Refused(DecryptError)),
        (
            authority.issue_until("late", now() - DAY),
            Refused(CertificateExpired),
        ),
        (
            authority.issue_with("web", for_servers),
            Refused(UnsupportedCertificate),
        ),
    ];
    for need in ["required", "optional"] {
        let settings = format!("{GUARD}\nclient_cert = '{need}'");
        let server = site(&backend, &authority, "", &settings).start();
        for handshake in Handshake::each() {
            let tls = alice.on(handshake.client());
            assert_eq!(handshake.request(&server, &tls), full("CN=alice"));
            assert_eq!(handshake.request(&server, &tls), resumed("CN=alice"));
            for (person, expected) in &cases {
                assert_eq!(first_request(handshake, &server, person), *expected);
            }
            let tls = handshake.client();
            let expected = match need {
                "optional" => [full("nobody"), resumed("nobody")],
                _ => [Refused(CertificateRequired), Refused(CertificateRequired)],
            };
            assert_eq!([(); 2].map(|()| handshake.request(&server, &tls)), expected);
        }
    }
}

#[test]
fn a_revoked_certificate_or_issuer_is_refused_and_so_is_one_with_no_list() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let [good, bad, unlisted] = ["good", "bad", "unlisted"].map(|name| root.intermediate(name));
    let below_bad = bad.intermediate("below");
    // The older list comes first, and must not count.
    let lists = [
        root.list_made(now() - DAY / 2, &[]),
        root.list(&["carol", "bad"]),
        good.list(&["dave"]),
        bad.list(&[]),
        below_bad.list(&[]),
    ];
    let lists: String = lists.iter().map(|list| list.pem().unwrap()).collect();
    let cases = [
        (root.issue("alice"), full("CN=alice")),
        (root.issue("carol"), Refused(CertificateRevoked)),
        (good.issue("carol"), full("CN=carol")),
        (good.issue("dave"), Refused(CertificateRevoked)),
        (bad.issue("erin"), Refused(CertificateRevoked)),
        (below_bad.issue("grace"), Refused(UnknownCA)),
        (unlisted.issue("frank"), Refused(UnknownCA)),
    ];
    for authorities in [
        root.pem(),
        root.pem() + &good.pem() + &bad.pem() + &below_bad.pem(),
    ] {
        let setup = site(&backend, &root, "", WITH_LIST).file("clients.pem", authorities);
        let server = setup.file("revoked.crl", &lists).start();
        for handshake in Handshake::each() {
            for (person, expected) in &cases {
                assert_eq!(first_request(handshake, &server, person), *expected);
            }
        }
    }
}

#[test]
fn a_certificate_that_is_itself_listed_is_accepted_within_its_dates() {
    let (backend, root, other) = (mirror(), Authority::new("root"), Authority::new("other"));
    let year = |year| rcgen::date_time_ymd(year, 1, 1);
    let listed = [
        (Person::self_signed("alice", |_| {}), full("CN=alice")),
        (other.issue("bob"), full("CN=bob")),
        (
            Person::self_signed("carol", |own| own.is_ca = rcgen::IsCa::ExplicitNoCa),
            full("CN=carol"),
        ),
        (
            Person::self_signed("late", |own| own.not_after = year(2000)),
            Refused(CertificateExpired),
        ),
        (
            Person::self_signed("early", |own| own.not_before = year(3000)),
            Refused(CertificateExpired),
        ),
        (root.issue("revoked"), Refused(CertificateRevoked)),
    ];
    let [alice, bob, carol] = [0, 1, 2].map(|position| &listed[position].0);
    let strangers = [
        Person {
            chain: alice.chain.clone(),
            ..root.issue("thief")
        },
        Person::self_signed("alice", |_| {}),
        other.issue("dave"),
        bob.certify("bob", "alice"),
        carol.certify("carol", "alice"),
    ];
    let file: String = listed.iter().map(|(person, _)| &*person.pem).collect();
    let server = site(&backend, &root, "", WITH_LIST)
        .file("clients.pem", root.pem() + &file)
        .file("revoked.crl", root.list(&["revoked"]).der())
        .start();
    for handshake in Handshake::each() {
        for (person, expected) in &listed {
            assert_eq!(first_request(handshake, &server, person), *expected);
        }
        let tls = alice.on(handshake.client());
        handshake.request(&server, &tls);
        assert_eq!(handshake.request(&server, &tls), resumed("CN=alice"));
    }
    // Now no stranger is refused merely because its issuer has no list.
    server.edit(WITH_LIST, GUARD);
    server.reload();
    for handshake in Handshake::each() {
        for stranger in &strangers {
            assert!(matches!(
                first_request(handshake, &server, stranger),
                Refused(_)
            ));
        }
    }
}
