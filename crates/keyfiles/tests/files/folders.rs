use crate::support::*;

#[test]
fn haproxy() {
    let folder = Folder::new();
    let [a, b, c] = ["a.example", "b.example", "c.example"].map(Party::server);
    folder.put("c.pem", c.combined()).put("a.pem", a.combined());
    folder
        .put("b.crt", b.self_signed())
        .put("b.key", b.key_pem());
    folder.put(
        "b.csr",
        b.params.serialize_request(&b.key).unwrap().pem().unwrap(),
    );
    folder
        .put("a.pem.ocsp", [0x30, 3, 0x0a, 1, 0])
        .put(".a.pem.swp", &a.combined()[..200]);
    folder.put(
        "renew.sh",
        "sed -n '/-----BEGIN CERTIFICATE-----/,/-----END CERTIFICATE-----/p'\n",
    );
    folder.put("old/d.pem", Party::server("d.example").combined());
    let loaded = folder.load(&["."], &[]).unwrap();
    assert_eq!(names(&loaded), ["a.example", "b.example", "c.example"]);
    assert_eq!(loaded.warnings, [""; 0]);
    assert_eq!(loaded.identities[1].cert_file, folder.path("b.crt"));
    assert_eq!(loaded.identities[1].key_file, folder.path("b.key"));
}

#[test]
fn certbot() {
    let (site, folder) = (Site::new(), Folder::new());
    for (name, text) in [
        ("cert", certs(&[&site.leaf])),
        ("chain", certs(&[&site.intermediate])),
        ("fullchain", site.chain_pem()),
        ("privkey", site.server.key_pem()),
    ] {
        folder.put(&format!("archive/{name}1.pem"), text);
        folder.link(
            &format!("live/{name}.pem"),
            &format!("../archive/{name}1.pem"),
        );
    }
    folder.put("live/README", "Keys and certificates.\n");
    site.assert_is(folder.load(&["live"], &[]), "folder");
    site.assert_is(
        folder.load(&["live/cert.pem", "live/chain.pem"], &["live/privkey.pem"]),
        "files",
    );
    assert_says(
        &folder.load(&["."], &[]).unwrap_err(),
        &["folders inside it are not read"],
    );
}

#[test]
fn kubernetes() {
    let (site, folder) = (Site::new(), Folder::new());
    folder.link("..data", "..2030_06_01");
    for (name, text) in [
        ("tls.crt", site.chain_pem()),
        ("tls.key", site.server.key_pem()),
        ("ca.crt", certs(&[&site.root])),
    ] {
        folder.put(&format!("..2030_06_01/{name}"), text);
        folder.link(name, &format!("..data/{name}"));
    }
    site.assert_is(folder.load(&["."], &[]), "mount");
}

#[test]
fn an_authority_is_not_served_for_having_its_key_there() {
    let (authority, server) = (Party::authority("Root"), Party::server("example.com"));
    let folder = Folder::new();
    folder
        .put("ca.pem", authority.combined())
        .put("server.crt", server.signed_by(&authority));
    assert_says(
        &folder.load(&["."], &[]).unwrap_err(),
        &["server.crt", "does not match"],
    );
    folder.put("server.key", server.key_pem());
    assert_eq!(names(&folder.load(&["."], &[]).unwrap()), ["example.com"]);
}

#[test]
fn nothing_is_lost_in_silence() {
    let other = Party::server("other.example");
    let with = |files: &[(&str, &[u8])]| {
        let folder = Folder::new();
        folder.put("a.pem", Party::server("a.example").combined());
        for (name, bytes) in files {
            folder.put(name, bytes);
        }
        folder.load(&["."], &[])
    };
    let (leaf, text, locked) = (
        other.self_signed(),
        other.combined(),
        other.encrypted_key("x"),
    );
    assert_says(
        &with(&[("b", &text.as_bytes()[..300])]).unwrap_err(),
        &["/b,", "cut short"],
    );
    assert_says(
        &with(&[("b", &leaf[..300])]).unwrap_err(),
        &["/b:", "cut short"],
    );
    assert_says(
        &with(&[("b", &leaf)]).unwrap_err(),
        &["/b:", "other.example", "no private key"],
    );
    assert_says(
        &with(&[("b", &leaf), ("c", &locked)]).unwrap_err(),
        &["/c:", "needs a password"],
    );

    let warning = |name, bytes: &[u8]| with(&[(name, bytes)]).unwrap().warnings.concat();
    assert_says(&warning("b.pem", b""), &["b.pem", "empty"]);
    assert_says(&warning("b", &locked), &["/b:", "needs a password"]);
    assert_says(
        &warning("b", other.key_pem().as_bytes()),
        &["/b:", "does not match any"],
    );
    assert_says(
        &warning("old", &Party::server("a.example").self_signed()),
        &["/old:", "not served"],
    );
}

#[test]
fn a_link_to_nothing_is_an_error() {
    let folder = Folder::new();
    folder
        .put("a.pem", Party::server("a.example").combined())
        .link("b.pem", "gone");
    assert_says(&folder.load(&["."], &[]).unwrap_err(), &["b.pem", "link"]);
}
