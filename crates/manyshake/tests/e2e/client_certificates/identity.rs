//! What a backend is told of the client, and that the client has no say in it.

use super::*;
use crate::support::http::{Fields, Version};
use aws_lc_rs::digest::{SHA256, digest};
use std::io::Write;

const FORGED: [&str; 8] = [
    "client-cert",
    "client_cert",
    "client.cert",
    "client-cert-chain",
    "x-client-cert-subject",
    "x_client_cert_subject",
    "x-client-cert_issuer",
    "x-client-cert-fingerprint",
];

fn fingerprint(person: &Person) -> String {
    let hash = digest(&SHA256, &person.chain[0]);
    hash.as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The fields on the client's certificate that reach the backend with a request full of forgeries.
fn told(
    version: Version,
    server: &Server,
    tls: &Tls,
    backend: &HttpBackend,
    path: &str,
) -> Vec<String> {
    let forge =
        |request: Message, name: &&str| request.field(name, "forged").trailer(name, "forged");
    let request = Message::post(path).body("body").trailer("innocent", "1");
    let mut request = FORGED.iter().fold(request, forge);
    if version == Version::Http1 {
        request = request.field("X-CLIENT-CERT-SUBJECT", "forged");
        request = request.field("Connection", "x-client-cert-fingerprint");
    }
    let mut connection = version.connect_as(tls, server.address);
    let mut exchange = connection.send(&request);
    let mut seen = backend.accept();
    let Message {
        fields, trailers, ..
    } = seen.whole_request();
    seen.respond(&Message::ok(""));
    assert_eq!(exchange.response().status, 200);
    assert_eq!(trailers.get("innocent"), Some("1"));
    let lines = |fields: Fields| {
        let line = |(name, value): (String, Vec<u8>)| {
            format!("{}: {}", name.to_lowercase(), value.escape_ascii())
        };
        fields.0.into_iter().map(line)
    };
    lines(fields)
        .chain(lines(trailers))
        .filter(|line| line.contains("cert"))
        .collect()
}

#[test]
fn the_backend_gets_the_verified_identity_and_nothing_that_a_client_claims() {
    let authority = Authority::new("root");
    let alice = authority.issue("alice");
    let encoded: String = alice
        .pem
        .lines()
        .filter(|line| !line.starts_with('-'))
        .collect();
    let identity = [
        format!("client-cert: :{encoded}:"),
        "x-client-cert-subject: CN=alice".into(),
        "x-client-cert-issuer: CN=root".into(),
        format!("x-client-cert-fingerprint: {}", fingerprint(&alice)),
    ];
    let optional = format!("{GUARD}\nclient_cert = 'optional'");
    for (protocol, settings) in
        Protocol::each_plain().flat_map(|each| [(each, ""), (each, &optional)])
    {
        let backend = HttpBackend::new(protocol);
        let route = format!(
            "[[site.route]]\npath = '/bare'\nto = '{}'\nforwarding_headers = false",
            backend.url()
        );
        let global = "trusted_proxies = '127.0.0.1'";
        let server = site(
            &backend,
            &authority,
            global,
            &format!("{settings}\n{route}"),
        )
        .start();
        for (version, path) in Version::each().flat_map(|each| [(each, "/"), (each, "/bare")]) {
            let told = |tls| told(version, &server, &tls, &backend, path);
            assert_eq!(told(Tls::new()), [""; 0]);
            let expected = if settings.is_empty() {
                &[][..]
            } else {
                &identity
            };
            assert_eq!(told(alice.on(Tls::new())), expected);
        }
    }
}

#[test]
fn variables_describe_the_verified_certificate() {
    let authority = Authority::new("root");
    let alice = authority.issue("alice");
    let names = ["verify", "subject", "issuer", "fingerprint", "certificate"];
    let reply = names
        .map(|name| format!("${{tls.client.{name}}}"))
        .join("|");
    let site = format!("{GUARD}\nclient_cert = 'optional'\nreply = '{reply}'");
    let server = Setup::site("", &site)
        .file("clients.pem", authority.pem())
        .start();
    let encoded = String::from_iter(alice.pem.lines().filter(|line| !line.starts_with('-')));
    let known = format!("SUCCESS|CN=alice|CN=root|{}|{encoded}", fingerprint(&alice));
    for version in Version::each() {
        for (tls, wanted) in [(alice.on(Tls::new()), &*known), (Tls::new(), "NONE||||")] {
            let request = Message::get("/").field("x-client-cert-subject", "forged");
            assert_eq!(
                version
                    .connect_as(&tls, server.address)
                    .fetch(&request)
                    .text(),
                wanted
            );
        }
    }
}

#[test]
fn a_response_that_varies_by_certificate_is_not_cached_in_front() {
    let (backend, authority) = (HttpBackend::new(Protocol::Http), Authority::new("root"));
    let optional = format!("{GUARD}\nclient_cert = 'optional'");
    let server = site(&backend, &authority, "", &optional).start();
    for (second, expected) in [
        ("Origin, Client-Cert", &["*"][..]),
        ("x-client-cert-subject", &["*"]),
        ("Origin", &["Accept", "Origin"]),
    ] {
        let mut front = Version::Http1.connect(&server).send(&Message::get("/"));
        let response = Message::ok("")
            .field("vary", "Accept")
            .field("vary", second);
        backend.accept().respond(&response);
        assert_eq!(front.response().fields.all("vary"), expected);
    }
}

#[test]
fn a_subject_cannot_break_out_of_its_header_or_pass_for_another() {
    let (backend, authority) = (mirror(), Authority::new("root"));
    let server = site(&backend, &authority, "", GUARD).start();
    for (name, expected) in [
        ("a\r\nAdmin: 1", r"CN=a\0D\0AAdmin: 1"),
        ("a,OU=admins", r"CN=a\,OU=admins"),
        ("admin ", r"CN=admin\20"),
        ("admin\0", r"CN=admin\00"),
    ] {
        assert_eq!(
            first_request(Handshake::Tls13, &server, &authority.issue(name)),
            full(expected)
        );
    }
}

#[test]
fn a_tcp_backend_is_told_in_the_proxy_header() {
    let (backend, authority) = (Backend::tcp(), Authority::new("root"));
    let settings = format!(
        "to = '{}'\nsend_proxy = 2\n{GUARD}\nclient_cert = 'optional'",
        backend.url()
    );
    let server = Setup::site("", &settings)
        .file("clients.pem", authority.pem())
        .start();
    let alice = authority.issue("alice");
    let fields = |tls: &Tls| {
        let mut client = tls.connect(&server);
        client.write_all(b"data").unwrap();
        client.close_notify();
        let (bytes, _) = read_to_end(backend.accept());
        read_to_end(client);
        let header = ppp::v2::Header::try_from(&bytes[..]).unwrap();
        let fields = header
            .tlvs()
            .map(Result::unwrap)
            .filter(|field| field.kind >= 0x20);
        fields
            .map(|field| (field.kind, field.value.to_vec()))
            .collect::<Vec<_>>()
    };
    let version = b"\x21\0\x07TLSv1.3";
    assert_eq!(
        fields(&Tls::new()),
        [(0x20, [&b"\x01\0\0\0\x01"[..], version].concat())]
    );
    let tls = alice.on(Tls::new());
    // A full handshake, and then a resumed one.
    for flags in [7, 5] {
        let ssl = [&[flags, 0, 0, 0, 0][..], version, b"\x22\0\x05alice"].concat();
        let expected = [
            (0x20, ssl),
            (0xe0, b"CN=alice".into()),
            (0xe1, fingerprint(&alice).into()),
        ];
        assert_eq!(fields(&tls), expected);
    }
}
