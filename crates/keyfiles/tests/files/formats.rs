use std::io::Write;
use std::os::fd::AsRawFd;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair};
use base64ct::{Base64, Encoding};
use manyshake_keyfiles::{date, read_text};
use rcgen::KeyPair;

use crate::support::*;

#[test]
fn pem_as_editors_and_shells_save_it() {
    let (site, folder) = (Site::new(), Folder::new());
    let text = site.combined();
    let (key, chain) = (site.server.key_pem(), site.chain_pem());
    let commented: String = Site::new()
        .combined()
        .lines()
        .map(|line| format!("# {line}\n"))
        .collect();
    let json = text.replace('\n', "\\r\\n").replace('/', "\\/");
    let cases: [(&str, Vec<u8>); _] = [
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("indented", text.replace('\n', " \t\n  \u{a0}").into()),
        ("one line", text.replace('\n', " ").into()),
        ("no line ends", text.replace('\n', "").into()),
        ("no newline at cat", text.replace("-\n-", "--").into()),
        ("marks", format!("\u{feff}{key}\u{feff}{chain}").into()),
        ("UTF-16", utf16(&text)),
        ("mixed encodings", [key.as_bytes(), &utf16(&chain)].concat()),
        ("Latin-1", [b"# M\xfcller\n", text.as_bytes()].concat()),
        ("JSON", format!("{{\"pem\": \"{json}\"}}").into()),
        (
            "typeset dashes",
            text.replace("-----", "\u{2014}\u{2013}").into(),
        ),
        (
            "prose",
            format!("0 Paste from -----BEGIN CERTIFICATE----- on:\n{text}---\n").into(),
        ),
        ("commented out", format!("{commented}{text}").into()),
        (
            "other blocks",
            (pem("DH PARAMETERS", &[48, 0]) + &text).into(),
        ),
        (
            "base64 of PEM",
            Base64::encode_string(text.as_bytes()).into(),
        ),
    ];
    for (case, bytes) in cases {
        site.assert_is(folder.load_one(bytes), case);
    }
}

#[test]
fn der_alone_and_joined_to_pem() {
    let (site, folder) = (Site::new(), Folder::new());
    let der = [
        site.server.key.serialize_der(),
        site.leaf.clone(),
        site.intermediate.clone(),
    ];
    let text = [
        site.server.key_pem(),
        certs(&[&site.leaf]),
        certs(&[&site.intermediate]),
    ];
    for choice in 0..8 {
        let part = |n: usize| {
            if choice >> n & 1 == 0 {
                &der[n]
            } else {
                text[n].as_bytes()
            }
        };
        site.assert_is(
            folder.load_one([part(1), part(0), part(2)].concat()),
            &choice.to_string(),
        );
    }
}

#[test]
fn a_sec1_key_becomes_pkcs8_whatever_its_label() {
    let (site, folder) = (Site::new(), Folder::new());
    let pair = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_ASN1_SIGNING,
        &site.server.key.serialize_der(),
    );
    let sec1 = pair.unwrap().private_key().as_der().unwrap();
    for label in ["EC PRIVATE KEY", "RSA PRIVATE KEY", "PRIVATE KEY"] {
        site.assert_is(
            folder.load_one(pem(label, sec1.as_ref()) + &site.chain_pem()),
            label,
        );
    }
}

#[test]
fn key_types_are_served_side_by_side() {
    let folder = Folder::new();
    let algorithms = [
        &rcgen::PKCS_RSA_SHA256,
        &rcgen::PKCS_ECDSA_P384_SHA384,
        &rcgen::PKCS_ED25519,
    ];
    let parties = algorithms.map(|algorithm| Party {
        key: KeyPair::generate_for(algorithm).unwrap(),
        ..Party::server("Example.COM")
    });
    let [rsa, p384, ed25519] = parties.each_ref().map(Party::self_signed);
    let version_2 = Ed25519KeyPair::from_pkcs8(&parties[2].key.serialize_der())
        .unwrap()
        .to_pkcs8();
    folder.put("certs", certs(&[&rsa, &p384, &ed25519]));
    folder
        .put("a", parties[1].key_pem() + &parties[0].key_pem())
        .put("b", version_2.unwrap());
    let loaded = folder.load(&["certs"], &["b", "a"]).unwrap();
    assert_eq!(chains(&loaded), [[&rsa], [&p384], [&ed25519]]);
    assert_eq!(names(&loaded), ["example.com"; 3]);
    for (identity, party) in loaded.identities.iter().zip(&parties) {
        let key = KeyPair::try_from(crate::support::pkcs8(identity)).unwrap();
        assert_eq!(key.public_key_raw(), party.key.public_key_raw());
    }
    assert_eq!(loaded.identities[2].key_file, folder.path("b"));
}

#[test]
fn certificate_and_key_may_be_swapped() {
    let (site, folder) = (Site::new(), Folder::new());
    folder
        .put("cert", site.chain_pem())
        .put("key", site.server.key_pem());
    site.assert_is(folder.load(&["key"], &["cert"]), "swapped");
}

#[test]
fn the_common_name_stands_in_for_missing_dns_names() {
    let mut server = Party::server("Old.Example");
    server.params.subject_alt_names.clear();
    let loaded = Folder::new()
        .load_one(server.valid(2020, 2031).combined())
        .unwrap();
    assert_eq!(names(&loaded), ["old.example"]);
    assert_eq!(date(loaded.identities[0].not_after), "2031-01-31");
}

#[test]
fn password_files_as_editors_and_shells_save_them() {
    let (site, folder) = (Site::new(), Folder::new());
    folder
        .put("cert", site.chain_pem())
        .put("key", site.server.encrypted_key("sé same"));
    let files = [
        "sé same",
        "sé same\n",
        "\u{feff}sé same\r\n",
        "sé same \r\n",
        "other\nsé same\n",
    ];
    for bytes in files
        .map(Vec::from)
        .into_iter()
        .chain([utf16("sé same\r\n")])
    {
        folder.put("password", &bytes);
        site.assert_is(folder.load(&["cert"], &["key"]), &format!("{bytes:?}"));
    }
    folder
        .put("key", site.server.encrypted_key(" a "))
        .put("password", " a \n");
    site.assert_is(folder.load(&["cert"], &["key"]), "blanks that belong");
}

#[test]
fn a_pipe_is_read_once() {
    let site = Site::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(site.combined().as_bytes()).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    site.assert_is(Folder::new().load(&[&path], &[&path]), "pipe");
}

#[test]
fn text_keeps_its_lines_in_every_encoding() {
    let (text, folder) = ("a = \"é\\n\"\n\nb = 1\n", Folder::new());
    let marked = [0xfeff].into_iter().chain(text.encode_utf16());
    let big_endian = marked.flat_map(u16::to_be_bytes).collect();
    for bytes in [
        text.into(),
        format!("\u{feff}{text}").replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', "\r\r\n").into(),
        utf16(text),
        big_endian,
    ] {
        assert_eq!(
            *read_text(&folder.put("t", &bytes).path("t")).unwrap(),
            text,
            "{bytes:?}"
        );
    }
}
