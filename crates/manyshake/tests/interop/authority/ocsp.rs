//! Responses from `openssl ocsp`, stapled to `openssl s_client -status`.

use super::*;
use std::fs;
use std::time::SystemTime;

const BY_ROOT: &str = "-rsigner root.pem -rkey root.key";

/// A site with certificates for `a.test` and `b.test`, and a good response for each.
fn setup() -> Setup {
    let site = "[[site]]\ncert = ['a.crt', 'b.crt', 'middle.pem']\nkey = ['a.key', 'b.key']
                ocsp = ['b.ocsp', 'a.ocsp']";
    let setup = with_authority(Setup::new().config(site));
    let folder = &setup.path("");
    // An intermediate, as a chain leaves out a root.
    let top = "-CA top.pem -CAkey top.key";
    openssl(
        folder,
        &format!("req -x509 {NEW_KEY} -subj /CN=top -keyout top.key -out top.pem"),
    );
    openssl(
        folder,
        &format!("req -x509 -key root.key {top} -subj /CN=root -out root.pem"),
    );
    fs::copy(folder.join("root.pem"), folder.join("middle.pem")).unwrap();
    for name in ["a", "b"] {
        issue_for(folder, name);
        respond(folder, name, &format!("{BY_ROOT} -ndays 2"));
    }
    setup
}

fn issue_for(folder: &Path, name: &str) {
    let request = format!("-subj /CN={name}.test -addext subjectAltName=DNS:{name}.test");
    issue(folder, name, &request);
}

/// Writes `NAME.ocsp`.
fn respond(folder: &Path, name: &str, flags: &str) {
    // One has its certificate named by SHA-1, as is usual, and the other by SHA-256.
    let hash = if name == "a" { "-sha1" } else { "-sha256" };
    openssl(
        folder,
        &format!("ocsp {hash} -issuer root.pem -cert {name}.crt -no_nonce -reqout query"),
    );
    openssl(
        folder,
        &format!("ocsp -index index -CA root.pem -reqin query {flags} -respout new"),
    );
    fs::rename(folder.join("new"), folder.join(format!("{name}.ocsp"))).unwrap();
}

/// The lines that tell one response from another, if there is a staple.
fn stapled(server: &Server, name: &str) -> Option<String> {
    let [old, new] = ["-tls1_2", "-tls1_3"].map(|version| {
        let flags = format!("-status -servername {name}.test -CAfile top.pem -verify_return_error");
        let line = format!("s_client -connect {} {version} {flags}", server.address);
        let output = openssl(&server.path(""), &line);
        (!output.contains("no response sent") && !output.contains("no OCSP response"))
            .then(|| summary(&output))
    });
    assert_eq!(old, new);
    new
}

fn in_file(server: &Server, name: &str) -> Option<String> {
    let line = format!("ocsp -respin {name}.ocsp -resp_text -noverify");
    Some(summary(&openssl(&server.path(""), &line)))
}

fn summary(output: &str) -> String {
    let labels = [
        "Responder Id",
        "Serial Number",
        "Cert Status",
        "Next Update",
    ];
    let line = |label| {
        output
            .lines()
            .find(|line| line.contains(label))
            .expect(output)
    };
    labels.map(line).join("\n")
}

#[test]
fn each_certificate_gets_its_own_response_and_a_changed_one_is_picked_up() {
    let server = setup().start();
    let folder = &server.path("");
    assert_ne!(in_file(&server, "a"), in_file(&server, "b"));
    for name in ["a", "b"] {
        assert_eq!(stapled(&server, name), in_file(&server, name));
    }
    let last_good = in_file(&server, "a");
    fs::write(folder.join("a.ocsp"), "503 Service Unavailable").unwrap();
    issue(
        folder,
        "delegate",
        "-subj /CN=delegate -addext extendedKeyUsage=OCSPSigning",
    );
    respond(
        folder,
        "b",
        "-rsigner delegate.crt -rkey delegate.key -ndays 3",
    );
    wait_until("the bad file is logged", || {
        server.log().contains("a.ocsp: holds no OCSP")
    });
    wait_until("the new response is stapled", || {
        let line = format!(
            "s_client -connect {} -status -servername b.test",
            server.address
        );
        openssl(folder, &line).contains("delegate")
    });
    assert_eq!(stapled(&server, "b"), in_file(&server, "b"));
    assert_eq!(stapled(&server, "a"), last_good);
}

#[test]
fn a_response_for_another_or_a_revoked_certificate_is_not_stapled() {
    let server = setup().start();
    let folder = &server.path("");
    let last_good = in_file(&server, "a");
    issue_for(folder, "c");
    respond(folder, "c", BY_ROOT);
    fs::rename(folder.join("c.ocsp"), folder.join("a.ocsp")).unwrap();
    openssl(folder, "ca -config ca.cnf -revoke b.crt");
    respond(folder, "b", BY_ROOT);
    server.reload();
    assert_eq!(
        [stapled(&server, "a"), stapled(&server, "b")],
        [last_good, None]
    );
    assert_contains(&server.log(), "a.ocsp: the OCSP response is for none of");
    assert_contains(
        &server.log(),
        "b.ocsp: the OCSP response says that the certificate is revoked",
    );

    issue_for(folder, "a");
    server.reload();
    assert_eq!(stapled(&server, "a"), None);
}

#[test]
fn a_response_that_is_damaged_or_signed_by_a_stranger_is_an_error() {
    let damage = |folder: &Path| {
        let bytes = fs::read(folder.join("a.ocsp")).unwrap();
        fs::write(folder.join("a.ocsp"), &bytes[..bytes.len() / 2]).unwrap();
    };
    // It has a certificate of the authority, but none for signing responses.
    let forge = |folder: &Path| respond(folder, "a", "-rsigner b.crt -rkey b.key");
    let try_later =
        |folder: &Path| fs::write(folder.join("a.ocsp"), b"\x30\x03\x0a\x01\x03").unwrap();
    let cases: [(fn(&Path), _); 3] = [
        (damage, "cut short"),
        (forge, "is not signed by"),
        (try_later, "refusal"),
    ];
    for (spoil, why) in cases {
        let setup = setup();
        spoil(&setup.path(""));
        setup.run("check").fails(1, &["a.ocsp", why]);
    }
}

#[test]
fn a_response_is_not_stapled_once_it_expires_though_nothing_is_reloaded() {
    // OpenSSL's shortest life is a minute, so the end is edited. With the issuer in neither the
    // chain nor the response, the server cannot tell.
    let site = "[[site]]\ncert = 'a.crt'\nkey = 'a.key'\nocsp = 'a.ocsp'";
    let setup = with_authority(Setup::new().config(site));
    let folder = &setup.path("");
    fs::copy(folder.join("root.pem"), folder.join("top.pem")).unwrap();
    issue_for(folder, "a");
    respond(folder, "a", &format!("{BY_ROOT} -resp_no_certs -ndays 1"));
    let mut response = fs::read(folder.join("a.ocsp")).unwrap();
    let server = setup.start();
    let next_update = response
        .windows(4)
        .position(|bytes| bytes == b"\xa0\x11\x18\x0f");
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    // On a slow machine it may expire before it has been seen. The next one lives longer.
    let attempt = |seconds: u64| {
        let end = now() + seconds;
        let date = Program::start(folder, &format!("date -u -d @{end} +%Y%m%d%H%M%S")).finish();
        response[next_update.unwrap() + 4..][..14]
            .copy_from_slice(date.succeeds().trim().as_bytes());
        fs::write(folder.join("a.ocsp"), &response).unwrap();
        server.reload();
        let line = format!("s_client -connect {} -status", server.address);
        openssl(folder, &line)
            .contains("Cert Status: good")
            .then_some(end)
    };
    let end = [3, 10, 40].into_iter().find_map(attempt).unwrap();
    wait_until("it has expired", || now() >= end);
    assert_eq!(stapled(&server, "a"), None);
    server.reload();
    assert_contains(&server.log(), "a.ocsp: the OCSP response expired on");
}
