//! curl with a client certificate.

use super::*;
use crate::support::http::{HttpBackend, Message, Protocol};

const SITE: &str = "client_ca = 'root.pem'\nclient_crl = 'root.crl'";

#[test]
fn a_backend_sees_a_subject_as_openssl_prints_it_until_it_is_revoked() {
    let backend = HttpBackend::new(Protocol::Http).answer(|request| {
        let field = |name| request.fields.get(name).unwrap();
        let (subject, issuer) = (
            field("x-client-cert-subject"),
            field("x-client-cert-issuer"),
        );
        Message::ok(format!("subject={subject}\nissuer={issuer}\n"))
    });
    let setup = with_authority(Setup::site(
        "",
        &format!("to = '{}'\n{SITE}", backend.url()),
    ));
    let folder = &setup.path("");
    let subject = r#"/DC=org/C=DE/ST=#1/L= Köln/street=a;b/postalCode=1/O=A, "B" <C>/OU=x+UID=7/title=t/GN=g/SN=s/serialNumber=9/CN=Zoë/emailAddress=z@a.test"#;
    issue(folder, "zoe", &format!("-subj '{subject}'"));
    let make_list = |form| {
        openssl(folder, "ca -config ca.cnf -gencrl -out list.pem");
        openssl(
            folder,
            &format!("crl -in list.pem -outform {form} -out root.crl"),
        );
    };
    make_list("PEM");
    let server = setup.start();
    let curl = |flags| {
        let url = format!("https://localhost:{}/", server.address.port());
        let line =
            format!("curl -sS -4 --cacert ca.pem --cert zoe.crt --key zoe.key {flags} {url}");
        Program::start(folder, &line).finish()
    };
    let expected = openssl(
        folder,
        "x509 -in zoe.crt -noout -subject -issuer -nameopt RFC2253",
    );
    assert_contains(&expected, r"CN=Zo\C3\AB");
    for flags in ["--tls-max 1.2", "--tlsv1.3"] {
        assert_eq!(curl(flags).succeeds(), expected);
    }
    openssl(folder, "ca -config ca.cnf -revoke zoe.crt");
    make_list("DER");
    server.reload();
    assert_contains(&curl("--tls-max 1.2").stderr, "certificate revoked");
}

#[test]
fn a_list_of_version_1_is_an_error_that_says_how_to_make_another() {
    let setup = with_authority(Setup::site("", SITE));
    let setup = setup.file("ca.cnf", CONFIGURATION.replace("crlnumber", "#"));
    openssl(&setup.path(""), "ca -config ca.cnf -gencrl -out root.crl");
    setup
        .run("check")
        .fails(1, &["root.crl", "version 1", "crlnumber"]);
}

#[test]
fn a_self_signed_certificate_in_client_ca_lets_its_holder_in() {
    let setup = Setup::site("", "client_ca = 'zoe.crt'\nreply = { body = 'in' }");
    let folder = &setup.path("");
    for name in ["zoe", "twin"] {
        let files = format!("-keyout {name}.key -out {name}.crt");
        openssl(
            folder,
            &format!("req -x509 {NEW_KEY} -subj /CN=zoe {files}"),
        );
    }
    let server = setup.start();
    let url = format!("https://localhost:{}/", server.address.port());
    for flags in ["--tls-max 1.2", "--tlsv1.3"] {
        let curl = |name| {
            let own = format!("--cert {name}.crt --key {name}.key");
            Program::start(
                folder,
                &format!("curl -sS -4 --cacert ca.pem {own} {flags} {url}"),
            )
            .finish()
        };
        assert_eq!(curl("zoe").succeeds(), "in");
        assert_eq!(curl("twin").stdout, "");
    }
    server.wait_for_metric("handshake_failures_total reason=tls", 2);
}
